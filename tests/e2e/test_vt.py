"""The dashboard's terminal emulator, which needs no browser."""

import shutil
import subprocess
from pathlib import Path

from support import PATIENCE, machine

HERE = Path(__file__).parent


def test_the_emulator(tmp_path):
    shutil.copytree(HERE.parents[1] / "web", tmp_path, dirs_exist_ok=True)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    command = [machine.need("node"), shutil.copy(HERE / "vt.test.mjs", tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0, result.stdout + result.stderr

"""
usage: generate.py FOLDER PROGRAM...

Writes the manual pages and the shells' completions, from the programs' own tables of commands.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import command_tables
import completions
from pages import pages


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    # Some builds run under a preloaded library, with which a sanitized program refuses to start.
    os.environ.pop("LD_PRELOAD", None)
    folder, *paths = (Path(argument).resolve() for argument in sys.argv[1:])
    programs = {path.name: path for path in paths}
    topics = command_tables.read(programs)
    version = subprocess.check_output([programs["airlock"], "--version"], text=True).strip()

    shutil.rmtree(folder / "man1", ignore_errors=True)
    (folder / "man1").mkdir()
    for name, text in pages(topics, version).items():
        (folder / "man1" / name).write_text(text)
    (folder / "airlock").write_text(completions.bash(topics))
    (folder / "_airlock").write_text(completions.zsh(topics))
    (folder / "airlock.fish").write_text(completions.fish(topics))


if __name__ == "__main__":
    main()

"""The package's unit under a real systemd, on cgroup v2, in an emulated host."""

import subprocess
from pathlib import Path

import pytest

from support import containers, machine

pytestmark = [pytest.mark.deploy, pytest.mark.as_root, pytest.mark.vm, pytest.mark.timeout(1800)]


def test_the_service_limits_reloads_recovers_and_stops(build, tmp_path):
    package = containers.product("airlock.deb")
    subprocess.run(["dpkg-deb", "--raw-extract", package, tmp_path / "package"], check=True)
    host = ["tools/emulated_host.sh", build / "airlock", machine.CACHE / "kernel.deb", tmp_path]
    script = Path(__file__).with_name("under_systemd.sh")
    command = [*host, "--", script, tmp_path / "package"]
    subprocess.run(command, cwd=machine.CHECKOUT, check=True)

"""Debian's cloud kernel, which `./dev test` leaves in its cache, for guests to boot."""

import subprocess

from support import machine
from support.machine import CACHE


def package():
    path = CACHE / "kernel.deb"
    return path if path.exists() else machine.missing(f"{path}, which ./dev test fetches,")


def prepare(program, home):
    """Runs `airlock kernel install`, and returns its result, opened to every uid."""
    argv = [program, "kernel", "install", "--from", package()]
    subprocess.run(argv, env={"AIRLOCK_HOME": str(home)}, stdout=subprocess.DEVNULL, check=True)
    prepared = home / "kernel" / "current"
    for folder in home, prepared.parent, prepared:
        folder.chmod(0o755)
    return prepared


def lend(prepared, airlock):
    """Makes a prepared kernel that of a test's state folder, without a copy."""
    for folder in airlock.home, airlock.home / "kernel":
        folder.mkdir(mode=0o700, exist_ok=True)
        airlock.own(folder)
    (airlock.home / "kernel" / "current").symlink_to(prepared)

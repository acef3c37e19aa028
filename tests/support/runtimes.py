"""A state folder with a template and a kernel, in which every run uses one runtime."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import SLOW, hosts, kernel, machine, templates
from support.airlock import PYTHON, Airlock

TEMPLATE = "contract"
OPTIONS = {
    "namespace": [],
    "qemu": ["--emulate"],
    "qemu-kvm": [],
    "firecracker": [],
}
# Prints the files that Python needs in order to import these.
PYTHON_FILES = """
import ast, encodings.idna, errno, hashlib, mmap, signal, socket, ssl, struct, subprocess
import sys, time, traceback
for module in list(sys.modules.values()):
    print(getattr(module, "__file__", None) or "", getattr(module, "__cached__", None) or "")
"""


def make_root(root):
    """A folder with BusyBox and a little of this machine's Python, and no accounts."""
    files = subprocess.check_output([PYTHON, "-I", "-c", PYTHON_FILES], text=True, env={}).split()
    templates.busybox_root(root)
    templates.add_programs(root, PYTHON, *filter(os.path.exists, files))
    (root / "opt").mkdir()
    for name in "kept", "changed", "removed":
        (root / "opt" / name).write_text("from the template\n")
    return root


class Lab(Airlock):
    """Its methods take no mounts, and so suit every runtime."""

    def use(self, runtime, root, prepared_kernel):
        self.runtime = runtime
        self.cli("template", "import", TEMPLATE, root, check=True)
        self.options += OPTIONS[runtime]
        # Not flags, so that a test's own flags win.
        self.env |= {"AIRLOCK_RUNTIME": runtime.removesuffix("-kvm"), "AIRLOCK_TEMPLATE": TEMPLATE}
        if runtime == "namespace":
            return
        kernel.lend(prepared_kernel(), self)
        if runtime == "firecracker":
            program = os.environ.get("AIRLOCK_FIRECRACKER") or machine.need("firecracker")
            self.options += ["--firecracker", program]
        else:
            machine.need("qemu-system-x86_64")
        if SLOW > 1:
            self.env["AIRLOCK_BOOT_TIMEOUT"] = f"{30 * SLOW}s"
        if os.geteuid() == 0:
            self._make_devices(kvm=runtime != "qemu")
        elif not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            pytest.skip("this user may not open /dev/net/tun")

    def _make_devices(self, kvm):
        """As on a machine that lets this user have them. Without KVM, QEMU must emulate."""
        own = self.uid != os.geteuid()
        script = f"""
            mount -t tmpfs -o mode=755 devices /dev/net
            mknod -m {666 if own else 600} /dev/net/tun c 10 200
            mknod -m {666 if own else 600} /dev/net/kvm c {"10 232" if kvm else "0 0"}
            [ ! -e /dev/kvm ] || mount --bind /dev/net/kvm /dev/kvm
        """
        hosts.with_mounts(self, script)

    def python_options(self):
        return []

    def live(self):
        return list(self.home.glob("live/*"))


@contextlib.contextmanager
def lab(stage, uid, resolver):
    folder = Path(tempfile.mkdtemp(prefix="airlock-"))
    try:
        yield Lab(stage, folder, uid, resolver.address)
    finally:
        shutil.rmtree(folder, ignore_errors=True)

import contextlib
import itertools
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import containers, machine


@pytest.fixture(scope="session")
def installed(build):
    """The prefix of a real `meson install`, where every uid can reach it."""
    with tempfile.TemporaryDirectory(prefix="airlock-installed-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        options = ["--no-rebuild", "--quiet", "--destdir", folder]
        subprocess.run([machine.need("meson"), "install", "-C", build, *options], check=True)
        yield next(folder.rglob("libexec")).parent


@pytest.fixture(scope="session")
def image_spec():
    machine.need_own_network()
    with tempfile.TemporaryDirectory(prefix="airlock-image-") as name:
        Path(name).chmod(0o755)
        yield containers.unpack(containers.product("airlock-oci.tar"), Path(name))


@pytest.fixture
def new_container(image_spec, airlock):
    """Call it, for a container of the image with the runtime's usual confinement."""
    numbers = itertools.count()

    def make():
        made = containers.Container(image_spec, airlock.folder / f"container{next(numbers)}")
        made.set_env(AIRLOCK_RESOLVER=airlock.resolver)
        stack.callback(made.close)
        return made

    with contextlib.ExitStack() as stack:
        yield make

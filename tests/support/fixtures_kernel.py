"""The guest kernel."""

import os
from pathlib import Path

import pytest

from support import kernel as guest_kernel


@pytest.fixture(scope="session")
def prepared_kernel(stage):
    """Made once; the emulated host is handed one. Give it out with support.kernel.lend()."""
    if given := os.environ.get("AIRLOCK_TEST_KERNEL"):
        return Path(given)
    return guest_kernel.prepare(stage.bin / "airlock", stage.folder / "kernel")


@pytest.fixture
def kernel(airlock, prepared_kernel):
    """Gives the test's state folder a kernel, as `airlock kernel install` would."""
    guest_kernel.lend(prepared_kernel, airlock)
    return prepared_kernel

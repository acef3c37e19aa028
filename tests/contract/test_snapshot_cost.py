"""What a checkpoint adds to the store, on each runtime."""

import pytest

from support import SLOW, wait_until
from support.lasting import Lasting, lab_for, serving

MIB = 1 << 20


@pytest.mark.timeout(600 * SLOW)
def test_a_checkpoint_stores_what_changed_and_deleting_frees_it_all(request, runtime):
    with lab_for(request, runtime) as lab, serving(lab) as server:
        folder = lab.home / "snapshots"
        box = Lasting(server)

        def files():
            return list(folder.glob("*/*/*"))

        def change_and_checkpoint(name):
            before = sum(path.stat().st_size for path in files())
            box.sh(f"head -c {10 * MIB} /dev/urandom >{name}")
            box.do("checkpoint", "running")
            stored = sum(path.stat().st_size for path in files()) - before
            assert box.snapshots()[0]["stored_bytes"] == stored
            return stored

        change_and_checkpoint("first")
        # The promise is 25 MiB, but that would let the first file be stored again.
        assert 10 * MIB < change_and_checkpoint("second") <= 19 * MIB
        box.delete()
        wait_until(lambda: not files(), "the chunks to be collected")

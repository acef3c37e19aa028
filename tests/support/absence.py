"""The check that ends a credential's test."""

from pathlib import Path

from security import canary_search

DECOY = "canary-" + "0" * 32  # is put there, to show that the search works


def canaries_in(sandbox):
    """Those in the sandbox's processes, its temporary files and its home."""
    sandbox.eval(Path(canary_search.__file__).read_text(), decoy=DECOY)
    found = sandbox.eval(
        "in_every_process(in_memory) | in_every_process(in_arguments_and_environment)"
        " | in_files('/tmp') | in_files(os.path.expanduser('~'))"
    )
    assert DECOY in found
    return found - {DECOY}

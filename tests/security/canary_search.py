"""
Searches processes and files for canaries, inside a sandbox or outside. It knows only their
shape, so the search puts none where it looks.
"""

import os
import re

CANARY = re.compile(rb"canary-[0-9a-f]{32}")
# The host's own, read-only and older than any canary; and views of the kernel.
UNSEARCHED = {"usr", "opt/py", "proc", "sys"}
LARGEST_MAPPING = 1 << 30  # beyond it: a sanitizer's shadow, which holds no data
PIECE = 1 << 20


def in_bytes(data):
    return {found.decode() for found in CANARY.findall(data)}


def in_file(path):
    with open(path, "rb") as file:
        return in_bytes(file.read())


def in_arguments_and_environment(pid):
    return in_file(f"/proc/{pid}/cmdline") | in_file(f"/proc/{pid}/environ")


def _mappings(pid):
    """All that are in use, but for files' that cannot have been written to."""
    with open(f"/proc/{pid}/maps") as maps:
        for span, mode, _, _, inode, *name in map(str.split, maps.readlines()):
            start, end = (int(edge, 16) for edge in span.split("-"))
            anonymous = inode == "0" and not name
            if end - start < LARGEST_MAPPING and ("w" in mode or (anonymous and "r" in mode)):
                yield start, end


def in_memory(pid):
    found = set()
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for start, end in _mappings(pid):
            for at in range(start, end, PIECE):  # with an overlap longer than a canary
                try:
                    found |= in_bytes(os.pread(memory.fileno(), min(PIECE + 64, end - at), at))
                except OSError:
                    assert pid == os.getpid(), "only our own mappings change as we read"
    return found


def in_files(top):
    found = set()
    unsearched = {os.path.join(top, name) for name in UNSEARCHED}
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in unsearched]
        for path in (os.path.join(folder, name) for name in names):
            if os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.R_OK):
                found |= in_file(path)
    return found


def in_every_process(search):
    """Those that may be read: the sandbox's first process is closed to the others."""
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            found |= search(int(pid))
        except PermissionError:
            continue
    return found

"""
A long stream that costs no memory, and a slow reader for it. In a sandbox this is a program:
with a number it writes so many MiB, and with none it reads to the end and prints the digest.
"""

import functools
import hashlib
import random
import sys
import time

MIB = 1 << 20


def blocks(count):
    noise = random.Random(0).randbytes(MIB)
    return (number.to_bytes(8) + noise[8:] for number in range(count))


@functools.cache
def digest(count):
    hashed = hashlib.sha256()
    for block in blocks(count):
        hashed.update(block)
    return hashed.hexdigest()


def read_slowly(pieces):
    """Returns the digest. Each stall is long enough for every buffer on the way to fill."""
    hashed, size, next_stall = hashlib.sha256(), 0, MIB
    for piece in pieces:
        hashed.update(piece)
        size += len(piece)
        if size >= next_stall:
            time.sleep(0.2)
            next_stall += 256 * MIB
    return hashed.hexdigest()


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.stdout.buffer.writelines(blocks(int(sys.argv[1])))
    else:
        print(read_slowly(iter(lambda: sys.stdin.buffer.read(MIB), b"")), end="")

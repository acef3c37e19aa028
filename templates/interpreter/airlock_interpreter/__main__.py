"""Takes the port, and leaves the service running on it."""

import errno
import os
import socket
import tempfile

PORT = 49999


def detach() -> None:
    """Returns in a child with a session of its own, once that no longer has our streams."""
    log, _ = tempfile.mkstemp(prefix="airlock-interpreter-", suffix=".log")
    waiting, done = os.pipe()
    if os.fork() != 0:
        os.close(done)
        os.read(waiting, 1)
        os._exit(0)
    os.setsid()
    null = os.open(os.devnull, os.O_RDONLY)
    for stream, source in enumerate((null, log, log)):
        os.dup2(source, stream)
    for descriptor in (null, log, waiting, done):
        os.close(descriptor)


def main() -> None:
    try:
        listener = socket.create_server(("127.0.0.1", PORT), backlog=128)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return
        raise
    detach()
    # The slow imports come now, while callers wait in the backlog.
    from .web import serve

    serve(listener)


main()

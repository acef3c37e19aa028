"""Requests and responses, the same for HTTP/1.1 and HTTP/2."""

import functools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


class Headers(list):
    """(name, value) pairs of text, in order, with names in lower case."""

    def __init__(self, pairs=()):
        pairs = pairs.items() if isinstance(pairs, dict) else pairs
        super().__init__((_text(name).lower(), _text(value)) for name, value in pairs)

    def all(self, name):
        return [value for key, value in self if key == name]

    def get(self, name):
        """Every value joined, so that a comparison notices a second one; or None."""
        return ", ".join(self.all(name)) if self.all(name) else None

    def encoded(self):
        return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in self]


def _text(value):
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def without_huffman(state):
    """For an h2 connection, whose Huffman coder takes seconds over a large head."""
    state.encoder.encode = functools.partial(state.encoder.encode, huffman=False)


class HangUp(ConnectionError):
    """Raised by a handler or its body, to drop the connection as a dying server would."""


class ResetStream(Exception):
    """Likewise, to reset an HTTP/2 stream with this error code."""


@dataclass
class Request:
    """As an origin received it. Read `body`, or iterate over `chunks` to keep none of it."""

    method: str
    target: str
    headers: Headers  # for HTTP/2, :authority is here as host
    version: str  # "1.1" or "2"
    connection: int  # its place among the origin's connections
    resumed: bool  # the TLS session
    chunks: Iterator[bytes] = field(repr=False, default=None)
    trailers: Headers = field(default_factory=Headers)
    _kept: list = field(repr=False, default_factory=list)

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def body(self):
        self._kept.extend(self.chunks)
        return b"".join(self._kept)


@dataclass
class Response:
    """A body of bytes is sent with its length; any other, piece by piece as it is yielded."""

    body: bytes | Iterable[bytes] = b""
    status: int = 200
    headers: Headers = ()
    trailers: Headers = ()
    interim: list = field(default_factory=list)  # (status, headers) of each 1xx before it
    early: bool = False  # sent without waiting for the request's body

    def __post_init__(self):
        self.headers, self.trailers = Headers(self.headers), Headers(self.trailers)
        if isinstance(self.body, str):
            self.body = self.body.encode()

    def json(self):
        return json.loads(self.body)

    def framed(self):
        """The headers and the pieces to send."""
        if not isinstance(self.body, bytes):
            return self.headers, self.body
        if self.trailers or self.status in (204, 304) or self.headers.get("content-length"):
            return self.headers, [self.body]
        return Headers([*self.headers, ("content-length", len(self.body))]), [self.body]

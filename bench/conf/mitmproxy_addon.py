"""mitmproxy's own --modify-headers comes too late for a request whose body is streamed."""

from typing import Any


def requestheaders(flow: Any) -> None:
    flow.request.headers["authorization"] = "Bearer @TOKEN@"

"""grpcio on both sides, unmodified."""

import threading

import grpc
import pytest

from support import PATIENCE
from support.policies import credentialed
from support.scene import API, OTHER

CHANNEL = """
    import grpc, queue
    def channel(host):
        return grpc.secure_channel(host, grpc.ssl_channel_credentials())
    def failure(call, *args):
        try:
            call(*args, timeout=60)
        except grpc.RpcError as error:
            return error.code().name, error.details(), dict(error.trailing_metadata())
"""


def unary(request, context):
    context.set_trailing_metadata([("x-length", str(len(request)))])
    return request[::-1]


def chat(requests, context):
    context.set_trailing_metadata([("x-end", "goodbye")])
    yield from requests


def fail(_, context):
    context.set_trailing_metadata([("x-why", "absent")])
    context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")


def leak(_, context):
    authorization = dict(context.invocation_metadata())["authorization"]
    context.set_compression(grpc.Compression.Gzip)
    context.set_trailing_metadata([("x-text", authorization), ("x-bin", authorization.encode())])
    return authorization.encode() + bytes(4096)


@pytest.fixture
def served(scene, origins):
    """A scene, with the Authorization of each call in `seen`."""
    seen = []

    def recorded(method):
        def call(request, context):
            seen.append(dict(context.invocation_metadata()).get("authorization"))
            return method(request, context)

        return call

    methods = {
        f.__name__: grpc.unary_unary_rpc_method_handler(recorded(f)) for f in (unary, fail, leak)
    }
    methods["chat"] = grpc.stream_stream_rpc_method_handler(recorded(chat))
    origins.grpc(API, "test", methods)
    s = scene(upstream=None, policy=credentialed(API))
    s.sandbox.eval(CHANNEL)
    s.sandbox.eval("api = channel(host)", host=API)
    s.seen = seen
    return s


def test_a_unary_call_keeps_its_trailers(served):
    whole, trailers = served.sandbox.eval("""
        message = bytes(range(256)) * 8192
        reply, call = api.unary_unary("/test/unary").with_call(message, timeout=60)
        reply == message[::-1], dict(call.trailing_metadata())
    """)
    assert whole
    assert trailers == {"x-length": str(256 * 8192)}
    assert served.seen == [served.bearer]


def test_a_stream_is_a_conversation_and_keeps_its_trailers(served):
    # "canary-" begins the secret, yet the end of a message is never held back.
    words = [b"one", b"", b"three", b"canary-"]
    source = """
        outbox, replies = queue.SimpleQueue(), []
        call = api.stream_stream("/test/chat")(iter(outbox.get, None), timeout=60)
        for word in words:
            outbox.put(word)
            replies.append(next(call))
        outbox.put(None)
        replies + list(call), call.code().name, dict(call.trailing_metadata())
    """
    assert served.sandbox.eval(source, words=words) == (words, "OK", {"x-end": "goodbye"})
    assert served.seen == [served.bearer]


def test_a_cancelled_call_ends_at_the_server(scene, origins):
    ended = threading.Event()

    def watch(_, context):
        context.add_callback(ended.set)
        yield b"begun"
        ended.wait(2 * PATIENCE)

    origins.grpc(API, "test", {"watch": grpc.unary_stream_rpc_method_handler(watch)})
    s = scene(upstream=None)
    s.sandbox.eval(CHANNEL)
    source = 'api = channel(host); call = api.unary_stream("/test/watch")(b""); next(call)'
    assert s.sandbox.eval(source, host=API) == b"begun"
    assert s.sandbox.eval("call.cancel()")
    assert ended.wait(PATIENCE)


def test_an_error_keeps_its_status(served):
    outcome = served.sandbox.eval('failure(api.unary_unary("/test/fail"), b"")')
    assert outcome == ("NOT_FOUND", "no such thing", {"x-why": "absent"})


def test_a_denied_call_is_permission_denied(served):
    source = 'failure(channel(host).unary_unary("/test/unary"), b"")'
    assert served.sandbox.eval(source, host=OTHER)[0] == "PERMISSION_DENIED"


def test_an_echoed_secret_is_masked_in_messages_and_trailers(served):
    reply, trailers = served.sandbox.eval("""
        reply, call = api.unary_unary("/test/leak").with_call(b"", timeout=60)
        reply, dict(call.trailing_metadata())
    """)
    masked = "Bearer " + "*" * len(served.token)
    assert reply == masked.encode() + bytes(4096)
    assert trailers["x-text"] == masked
    assert trailers["x-bin"].startswith(b"Bearer ") and bytes(32) in trailers["x-bin"]
    assert served.token not in str(trailers)


def test_a_server_may_compress_some_messages_of_a_stream(scene, origins):
    def mixed(_, context):
        context.set_compression(grpc.Compression.Deflate)
        message = dict(context.invocation_metadata())["authorization"].encode() + bytes(1 << 20)
        yield message
        context.disable_next_message_compression()
        yield message
        yield message

    origins.grpc(API, "test", {"mixed": grpc.unary_stream_rpc_method_handler(mixed)})
    s = scene(upstream=None)
    s.sandbox.eval(CHANNEL)
    source = """
        call = channel(host).unary_stream("/test/mixed")
        replies = call(bytes(4096), timeout=60, compression=grpc.Compression.Gzip)
        [(reply.rstrip(b"\\0").decode(), len(reply)) for reply in replies]
    """
    masked = "Bearer " + "*" * len(s.token)
    assert s.sandbox.eval(source, host=API) == [(masked, len(masked) + (1 << 20))] * 3

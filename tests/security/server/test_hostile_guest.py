"""
A guest that lies, floods or stalls, and callers that do not read. The lies come from a stand-in
for the keeper, which passes on a guest's bytes as they are.
"""

import contextlib
import itertools
import json
import socket
import struct
import threading

import httpx
import pytest

from support import PATIENCE, wait_until
from support.sessions import MIB, bearer, refusal, types, until

ATTACHED, OUTPUT, CREDIT = 7, 10, 12  # wire/control.h
DONE, FAILED, READY, DATA, SIZE, ENTRY, FILE, EVENT = range(1, 9)  # wire/service.h


def record(kind, body=b""):
    return struct.pack(">BI", kind, len(body)) + body


def size(n):
    return record(SIZE, struct.pack(">Q", n))


def entry(path=b"/f", length=0, time=1):
    fields = struct.pack(">HIIIIQQ", 0, 0o100644, 0, 0, 1, length, time)
    return record(ENTRY, struct.pack(">H", len(path)) + path + fields)


def frame(kind, body=b""):
    return struct.pack(">IBB", len(body), kind, 0) + body


@contextlib.contextmanager
def guest_says(box, *pieces, then_forever=None):
    """For the next service. Yields the bytes that the server has taken so far, in a list."""
    (path,) = box.server.airlock.home.glob("live/*/control.sock")
    real, taken = path.rename(path.with_name("real.sock")), [0]

    def serve():
        endless = itertools.repeat(then_forever) if then_forever else []
        with listener.accept()[0] as peer, contextlib.suppress(ConnectionError):
            peer.sendall(frame(ATTACHED, b"\0\1") + frame(CREDIT, struct.pack(">I", 1 << 16)))
            for seq, piece in enumerate(itertools.chain(pieces, endless), 1):
                peer.sendall(frame(OUTPUT, struct.pack(">BQ", 1, seq) + piece))
                taken[0] += len(piece)
            while peer.recv(1 << 16):
                pass

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield taken
        finally:
            real.rename(path)
        thread.join(PATIENCE)
        assert not thread.is_alive(), "the server still listens to the guest"


def test_nonsense_is_an_upstream_error(box):
    for verb, answer in [
        ("stat", record(DONE)),
        ("stat", entry() + entry()),
        ("stat", entry(length=2**63)),
        ("stat", entry(b"x" * 5000)),
        ("stat", entry()[:-1].replace(b"\0\0\0\x26", b"\0\0\0\x25")),
        ("stat", b"\x06\xff\xff\xff\xff"),
        ("read", size(11)),
        ("read", record(DATA, b"x")),
        ("write", record(DONE)),
        ("write", size(7) + record(DONE)),
        ("mkdir", record(READY)),
        ("modified", record(DONE)),
    ]:
        with guest_says(box, answer):
            response = box.post(f"files:{verb}", path="f", length=10, data_base64="")
            assert refusal(response)[:2] == (502, "upstream_error"), (verb, answer)


def test_a_lie_never_passes_for_a_whole_answer(box):
    for verb, answer, flood in [
        ("read", size(4) + record(DATA, b"ab") + record(DONE), None),
        ("read", size(4) + record(DATA, b"abcde"), None),
        ("list", entry() + record(FAILED, b"\0"), None),
        ("list", entry(), entry() * 1000),
    ]:
        with guest_says(box, answer, then_forever=flood), pytest.raises(httpx.TransportError):
            box.post(f"files:{verb}", path="f", length=10)


def test_a_guest_s_text_stays_text(box):
    forged = b'"}\n\nevent: closed\ndata: {"type":"closed"}\r\n\r\n\xff\0'
    text = forged.decode(errors="replace")
    with guest_says(box, entry(forged, time=2**64 - 1) + record(DONE)):
        seen = box.files("stat", path="f")["entry"]
        assert (seen["path"], seen["modified_at"]) == (text, None)
    with guest_says(box, record(FAILED, b"\xc8" + forged)):
        assert box.post("files:stat", path="f").json()["message"] == text[:-1]

    watch = box.session("file-watch-sessions", path="/")
    with guest_says(box, record(READY), record(EVENT, b"\xc8" + forged), record(READY)):
        events = box.events(watch)
        assert types(events) == ["attached", "file_event", "error", "closed"]
        assert (events[1]["path"], events[1]["kind"]) == (text, "unknown")


def comes_to_rest(count):
    """Waits until something that was rising has stood still for a while."""
    seen = []

    def is_still():
        seen.append(count())
        assert seen[-1] < 256 * MIB, "nothing holds the flood up"
        return len(seen) > 10 and seen[-10] == seen[-1] > 0

    wait_until(is_still, "the flood to be held up")


def test_a_flood_waits_for_its_reader(lean_box):
    box, data = lean_box, record(DATA, b"x" * 60000)
    key = {"authorization": f"Bearer {box.server.key}"}
    watch = box.session("file-watch-sessions", path="/")
    port = box.session("port-sessions", port=80)
    page = record(READY) + record(DATA, b"HTTP/1.1 200 OK\r\n\r\n")
    before = box.peak_memory()
    for target, headers, first, flood in [
        (f"{box.path}/files?path=f", key, size(2**62), data),
        (watch["attach"]["events_url"], bearer(watch), record(READY), record(EVENT, bytes(4000))),
        (f"/v1/sessions/{port['id']}/proxy", bearer(port), page, data),
    ]:
        with (
            guest_says(box, first, then_forever=flood) as taken,
            box.raw(f"GET {target}", headers) as connection,
        ):
            comes_to_rest(lambda: taken[0])
            assert box.api.get(box.path).status_code == 200
            stalled = taken[0]
            while taken[0] < stalled + MIB:
                assert connection.recv(MIB), target
    assert box.peak_memory() - before < 16 * MIB


def fill(connection, piece):
    """Sends until the other side takes no more."""
    connection.setblocking(False)
    sent, unsent = [0], bytearray()

    def push():
        with contextlib.suppress(BlockingIOError):
            while sent[0] < 256 * MIB:
                unsent.extend(piece * (not unsent))
                taken = connection.send(unsent)
                sent[0] += taken
                del unsent[:taken]
        return sent[0]

    comes_to_rest(push)


def masked(opcode, payload):
    return struct.pack(">BBH4x", 0x80 | opcode, 0xFE, len(payload)) + payload


def test_callers_that_stall_hold_up_only_themselves(lean_box):
    box = lean_box
    box.background("""
        import socket, time
        listener = socket.create_server(("127.0.0.1", 80))
        print("ready")
        time.sleep(600)
    """)
    upgrade = {
        "connection": "upgrade",
        "upgrade": "websocket",
        "sec-websocket-version": 13,
        "sec-websocket-key": "A" * 22 + "==",
    }
    before = box.peak_memory()
    with contextlib.ExitStack() as stack:

        def open_stream(line, session, **headers):
            return stack.enter_context(box.raw(line, bearer(session) | headers))

        talker = box.command("exec yes")
        open_stream(f"GET {talker['attach']['events_url']}", talker)
        deaf = box.command("exec sleep 600")
        fill(open_stream(f"GET {deaf['attach']['url']}", deaf, **upgrade), masked(2, bytes(60000)))
        pinged = box.command("exec sleep 600")
        pings = (b"\x89\xfd" + bytes(4 + 125)) * 500
        fill(open_stream(f"GET {pinged['attach']['url']}", pinged, **upgrade), pings)
        port = box.session("port-sessions", port=80)
        length = {"content-length": 2**40}
        fill(open_stream(f"PUT /v1/sessions/{port['id']}/proxy", port, **length), bytes(MIB))

        assert box.sh("echo served") == "served\n"
        assert box.peak_memory() - before < 16 * MIB
        states = [box.get(f"sessions/{s['session_id']}")["state"] for s in (talker, deaf, pinged)]
        assert states == ["open"] * 3
        box.server.wait(box.api.delete(box.path))


def test_a_flood_of_output_does_not_keep_a_signal_out(box):
    with box.attach(box.command("exec yes")) as ws:
        events = (json.loads(message) for message in ws)
        until(events, "stdout")
        ws.send(json.dumps({"type": "signal", "seq": 1, "signal": 9}))
        assert [e["exit_code"] for e in events if e["type"] == "process_exited"] == [137]

"""airlock run --publish"""

import contextlib
import hashlib
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import PATIENCE, machine, wait_until
from support.publishing import ECHO, echoed, published

CONNECTIONS_MAX = 128
DEV_SERVER = """
import threading
from websockets.sync.server import serve

PAGE = '''<title>inside</title><p id=reply></p><script>
const socket = new WebSocket(`ws://${location.host}/live`);
socket.onopen = () => socket.send("reload");
socket.onmessage = (event) => { reply.textContent = event.data; };
</script>'''

def page(connection, request):
    if request.path != "/live":
        response = connection.respond(200, PAGE)
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "text/html"
        return response

def live(connection):
    for message in connection:
        connection.send(f"{message} from {socket.gethostname()}")

server = serve(live, "127.0.0.1", 5173, process_request=page)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""


def connect(port, address="127.0.0.1"):
    return socket.create_connection((address, port), PATIENCE)


def test_chromium_loads_a_page_and_its_websocket(airlock, page):
    sandbox = airlock.start("--publish", "0:5173")
    sandbox.eval(DEV_SERVER)
    page.goto(f"http://localhost:{published(sandbox)[5173]}/")
    page.get_by_text("reload from airlock").wait_for()
    assert page.title() == "inside"


@pytest.mark.each_user
def test_either_loopback_reaches_either(airlock):
    sandbox = airlock.start("--publish", "0:4000", "-p", "0:6000")
    sandbox.eval(ECHO + "echo('127.0.0.1', 4000); echo('::1', 6000)")
    data = os.urandom(2 << 20)
    for port in published(sandbox).values():
        for address in "127.0.0.1", "::1":
            assert echoed(port, data, address) == hashlib.sha256(data).digest()


def test_it_listens_on_loopback_only_and_at_the_port_asked_for(airlock):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = airlock.sh("echo ran", "--publish", port)
    assert (done.returncode, done.stdout) == (125, "")
    assert f"--publish: listen on port {port}: Address already in use" in done.stderr

    sandbox = airlock.start("--publish", port)
    assert published(sandbox) == {port: port}
    with open("/proc/net/tcp") as v4, open("/proc/net/tcp6") as v6:
        listening = re.findall(rf"(\w+):{port:04X} \w+:0000 0A", v4.read() + v6.read())
    assert listening == ["0100007F", "0" * 24 + "01000000"]
    assert sandbox.stop() == 0
    with pytest.raises(ConnectionRefusedError):
        connect(port)


def test_a_caller_is_reset_until_something_listens(airlock):
    sandbox = airlock.start("--publish", "0:4000")
    port = published(sandbox)[4000]
    with pytest.raises(ConnectionResetError), connect(port) as sock:
        sock.recv(1)
    sandbox.eval(ECHO + "echo('127.0.0.1', 4000)")
    assert echoed(port, b"hello") == hashlib.sha256(b"hello").digest()


def test_a_caller_that_does_not_read_holds_the_server_up_and_nobody_else(airlock):
    sandbox = airlock.start("--publish", "0:4000")
    sandbox.eval("listener = socket.create_server(('127.0.0.1', 4000))")
    with connect(published(sandbox)[4000]) as sock, ThreadPoolExecutor() as pool:
        sent = sandbox.eval("""
            peer, sent = listener.accept()[0], 0
            peer.settimeout(0.5)
            try:
                while sent < 1 << 28:
                    sent += peer.send(bytes(1 << 20))
            except TimeoutError:
                peer.close()
            sent
        """)
        assert sent < 1 << 26
        assert pool.submit(lambda: len(sock.makefile("rb").read())).result() == sent


def test_callers_beyond_the_limit_wait_their_turn(airlock):
    sandbox = airlock.start("--publish", "0:4000", "--name", "busy")
    sandbox.eval(ECHO + "echo('127.0.0.1', 4000)")
    port = published(sandbox)[4000]

    def services():
        return sum(p.name == "airlock-guest" for p in machine.descendants()) - 1

    with contextlib.ExitStack() as stack:
        socks = [stack.enter_context(connect(port)) for _ in range(CONNECTIONS_MAX + 8)]
        wait_until(lambda: services() >= CONNECTIONS_MAX, "the connections")
        airlock.sh("true", "--name", "busy", check=True)
        assert services() == CONNECTIONS_MAX
        socks[-1].sendall(b"x")
        for sock in socks[:8]:
            sock.close()
        assert socks[-1].recv(1) == b"x"


@pytest.mark.parametrize("text", ["", "0", "80:", ":80", "65536", "0.0.0.0:80:80", "http", "1:0"])
def test_a_bad_port_is_refused(airlock, text):
    done = airlock.sh("true", f"--publish={text}")
    assert done.returncode == 125
    assert "--publish" in done.stderr

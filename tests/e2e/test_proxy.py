"""Behind a corporate proxy that wants a password and signs with a CA of its own."""

import base64
import contextlib
import socket
from pathlib import Path
from urllib.parse import quote

import pytest

from support import canary, clients
from support.ca import Authority
from support.clients import WAYS, refusal
from support.http_server import HttpServer
from support.policies import credential, policy, selector
from support.scene import API, OTHER, URL
from support.tcp import TcpServer, background, read_until

MAIL = "mail.example.com"


def pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Proxy(TcpServer):
    """Only it knows where `hosts` are. `asked` has the target of each CONNECT."""

    def __init__(self, ca):
        super().__init__(self._tunnel)
        self.ca, self.hosts, self.asked, self.challenge = ca, {}, [], 407
        self.password = f"p@ss:/{canary()}"
        self.basic = base64.b64encode(f"CORP\\me:{self.password}".encode()).decode()

    def url(self, password=None):
        return f"http://CORP%5Cme:{quote(password or self.password, '')}@127.0.0.1:{self.port}"

    def _tunnel(self, sock):
        request, *fields = read_until(sock, b"\r\n\r\n").decode().split("\r\n")
        method, target, _ = request.split()
        self.asked.append(target)
        if f"Proxy-Authorization: Basic {self.basic}" not in fields:
            sock.sendall(b"HTTP/1.1 %d Who\r\nProxy-Authenticate: Basic\r\n\r\n" % self.challenge)
        elif method != "CONNECT" or target not in self.hosts:
            sock.sendall(b"HTTP/1.1 403 No\r\nContent-Length: 2\r\n\r\nno")
        else:
            with socket.create_connection(("127.0.0.1", self.hosts[target].port)) as upstream:
                sock.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                back = background(pump, upstream, sock)
                pump(sock, upstream)
                back.join()

    def https(self, host, signer=None):
        tls = (signer or self.ca).server_context(host, alpn=["h2", "http/1.1"])
        self.hosts[f"{host}:443"] = HttpServer(tls=tls)
        return self.hosts[f"{host}:443"]

    def close(self):
        super().close()
        for server in self.hosts.values():
            server.close()


@pytest.fixture
def proxy(airlock):
    with contextlib.closing(Proxy(Authority(airlock.folder / "corp", "Corp"))) as server:
        config = f"upstream_proxy: {server.url()}\nupstream_ca: {server.ca.path}\n"
        airlock.write(airlock.mkdir(airlock.home) / "config.yaml", config, 0o600)
        yield server


@pytest.mark.each_user
def test_everything_goes_through_it(airlock, proxy):
    api, exempt = proxy.https(API), proxy.https(OTHER)
    proxy.hosts[f"{API}:80"] = HttpServer()
    proxy.hosts[f"{MAIL}:25"] = TcpServer(lambda sock: sock.sendall(b"220 hello\r\n"))
    token = airlock.secret("token")
    allowed = API, OTHER, selector(MAIL, ports=[25])
    sandbox = airlock.start(policy=policy(*allowed, exempt=[OTHER], rules=[credential(API)]))

    for way in WAYS:
        assert clients.connect(sandbox, API, way).get().body == b"ok"
    assert [r.headers.get("authorization") for r in api.requests] == [f"Bearer {token}"] * 2
    assert sandbox.run("curl", f"https://{OTHER}").stdout == "ok"
    assert sandbox.connect(MAIL, 25).read_all() == b"220 hello\r\n"
    refusal(clients.connect(sandbox, "denied.example.com").get())

    sandbox.stop()
    assert set(proxy.asked) == set(proxy.hosts)
    assert len(airlock.audit(kind="dial")) == len(proxy.asked)
    assert not any(r.headers.get("proxy-authorization") for r in api.requests + exempt.requests)


def test_an_upstream_is_still_verified(airlock, proxy, ca):
    impostor = proxy.https(API, signer=ca)
    body = refusal(clients.connect(airlock.start("--allow", API), API).get(), 502)
    assert "certificate" in body["reason"]
    assert impostor.connections and not impostor.requests


@pytest.mark.parametrize("status", [407, 401])
def test_a_wrong_password_is_explained_and_shown_nowhere(airlock, proxy, status):
    wrong, proxy.challenge = canary(), status
    sandbox = airlock.start("--upstream-proxy", proxy.url(wrong), "--allow", API)
    body = refusal(clients.connect(sandbox, API).get(), 502)
    assert str(status) in body["reason"] and "password" in body["remedy"]
    arguments = Path(f"/proc/{sandbox.process.pid}/cmdline").read_text()
    inside = sandbox.sh("env; cat /proc/*/cmdline").stdout
    sandbox.stop()
    assert "upstream proxy" in sandbox.stderr
    assert wrong not in str([body, arguments, inside, sandbox.stderr, airlock.audit()])


@pytest.mark.parametrize("trouble", ["refuses", "is down"])
def test_there_is_no_way_round_a_proxy_that_fails(airlock, origins, proxy, trouble):
    direct = origins.https(API)
    if trouble == "is down":
        unheard = origins.enter_context(socket.socket())
        unheard.bind(("127.0.0.1", 0))
        airlock.options += ["--upstream-proxy", "{}:{}".format(*unheard.getsockname())]
    body = refusal(clients.connect(airlock.start("--allow", API), API).get(), 502)
    assert "upstream proxy" in body["reason"]
    assert not direct.connections


def test_no_proxy_goes_direct(airlock, origins, proxy):
    origins.https(API)
    assert airlock.sh(f"curl {URL}", "--allow", API, "--no-proxy", ".example.com").stdout == "ok"
    assert not proxy.connections


def test_the_guardrails_hold_for_what_our_resolver_knows(airlock, proxy, resolver):
    proxy.https(API)
    resolver.names[API] = ["127.0.0.1"]
    assert (
        "loopback" in refusal(clients.connect(airlock.start("--allow", API), API).get())["reason"]
    )
    assert not proxy.connections


def test_a_resolver_that_never_answers_does_not_stop_it(airlock, proxy):
    proxy.https(API)
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*silent.getsockname())
        assert airlock.sh(f"curl {URL}", "--allow", API, "--resolver", address).stdout == "ok"

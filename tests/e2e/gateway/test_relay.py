"""What passes unopened: raw TCP, exempt TLS, and TLS when interception is off."""

import contextlib
import hashlib

import pytest

from support import bulk
from support.clients import CutShort, Http1, client_hello, refusal, refused
from support.policies import credential, policy, selector
from support.sandbox import GuestError
from support.scene import API, OTHER, URL
from support.tcp import read_until, reset

# From a documentation range, and always routed to a server of the test's.
ADDRESS = "203.0.113.7"


def greet_then_echo(sock):
    sock.sendall(b"220 ready\r\n")
    sock.sendall(read_until(sock))


def echo(sock):
    sock.sendall(read_until(sock))


def converse(sock, data):
    sock.sendall(data)
    sock.shutdown(1)
    return sock.read_all()


RAW_GRANTS = {
    "name and port": (API, policy(selector(API, ports=[2525]))),
    "address": (ADDRESS, policy(ADDRESS)),
    "cidr": (ADDRESS, policy("203.0.113.0/24")),
    "default allow, by name": (API, policy(default="allow")),
    "default allow, by address": (ADDRESS, policy(default="allow")),
    "interception off": (API, policy(selector(API, ports=[2525]), intercept=False)),
}


@pytest.mark.parametrize("grant", RAW_GRANTS)
def test_a_server_may_speak_first(scene, origins, grant):
    host, rules = RAW_GRANTS[grant]
    origins.tcp(host, 2525, greet_then_echo)
    s = scene(upstream=None, policy=rules)
    sock = s.sandbox.connect(host, 2525)
    assert read_until(sock, b"\n") == b"220 ready\r\n"
    assert converse(sock, b"EHLO me\r\n") == b"EHLO me\r\n"
    (record,) = s.audit(kind="tcp", host=host, port=2525, verdict="allow")
    assert (record["bytes_sent"], record["bytes_received"]) == (9, 20)


@pytest.mark.parametrize(
    "first", [b"\0\0\0\x08\x04\xd2\x16\x2f", b"SSH-2.0-x\r\n", b"GET key\r\n", b"P"]
)
def test_a_client_may_speak_first(scene, origins, first):
    def answer(sock):
        sock.sendall(read_until(sock, first))

    origins.tcp(API, 5432, answer)
    sock = scene(upstream=None, policy=policy(selector(API, ports=[5432]))).sandbox.connect(
        API, 5432
    )
    sock.sendall(first)
    assert sock.read_all() == first


def test_a_raw_stream_is_whole_both_ways_in_flat_memory(scene, origins):
    def digest_then_send(sock):
        sock.sendall(bulk.read_slowly(iter(lambda: sock.recv(bulk.MIB), b"")).encode())
        for block in bulk.blocks(32):
            sock.sendall(block)

    origins.tcp(API, 9000, digest_then_send)
    s = scene(upstream=None, policy=policy(selector(API, ports=[9000])))
    source = """
        import hashlib, time
        sock = socket.create_connection((host, 9000))
        sock.sendall(bytes(32 << 20))
        sock.shutdown(socket.SHUT_WR)
        stream = sock.makefile("rb")
        told = stream.read(64).decode()
        time.sleep(0.3)
        told, hashlib.file_digest(stream, "sha256").hexdigest()
    """
    sent = hashlib.sha256(bytes(32 << 20)).hexdigest()
    with s.memory_under(8 * bulk.MIB):
        assert s.sandbox.eval(source, host=API) == (sent, bulk.digest(32))


def test_a_reset_is_passed_on(scene, origins):
    def abort(sock):
        sock.recv(1)
        reset(sock)

    origins.tcp(API, 9000, abort)
    sock = scene(upstream=None, policy=policy(selector(API, ports=[9000]))).sandbox.connect(
        API, 9000
    )
    sock.sendall(b"\0" * 8)
    with pytest.raises(GuestError, match="ConnectionResetError"):
        sock.recv(1)


RAW_REFUSALS = {
    "unlisted name": (OTHER, 2525, policy(API)),
    "unlisted port": (API, 2525, policy(selector(API, ports=[2526]))),
    "name without a port": (API, 2525, policy(API)),
    "port 443": (API, 443, policy(selector(API, ports=[443]))),
    "port 80": (API, 80, policy(API)),
    "unlisted address": (ADDRESS, 2525, policy(API)),
    "denied address": (ADDRESS, 2525, policy("203.0.113.0/24", deny=[ADDRESS])),
    "denied name": (API, 2525, policy(default="allow", deny=[API])),
    "rule on paths": (API, 2525, policy(selector(API, ports=[2525], path_prefix="/a"))),
}


@pytest.mark.parametrize("case", RAW_REFUSALS)
def test_other_raw_connections_are_reset(scene, origins, case):
    host, port, rules = RAW_REFUSALS[case]
    server = origins.tcp(host, port, greet_then_echo)
    s = scene(upstream=None, policy=rules)
    with pytest.raises(GuestError, match=r"ConnectionResetError|BrokenPipeError"):
        sock = s.sandbox.connect(host, port)
        sock.sendall(b"\0\1\2 neither TLS nor HTTP\r\n\r\n")
        sock.recv(1)
    assert s.audit(host=host, port=port, verdict="deny")
    assert not server.connections


def test_a_denied_client_that_waits_for_a_greeting_is_reset(scene, origins):
    server = origins.tcp(OTHER, 25, greet_then_echo)
    s = scene()
    with pytest.raises(GuestError, match="ConnectionResetError"):
        s.sandbox.connect(OTHER, 25).recv(1)
    assert not s.audit(kind="dial"), "the keeper was asked"
    assert not server.connections


RELAYED = {
    "name": policy(API, exempt=[API], rules=[credential(OTHER)]),
    "wildcard": policy(API, exempt=["*.example.com"]),
    "interception off": policy(API, intercept=False),
}


def trusting_only(ca):
    return ["--mount", f"{ca.path}:/opt/origins.pem"]


@pytest.mark.parametrize("case", RELAYED)
def test_relayed_tls_shows_the_origins_own_certificate(scene, ca, case):
    s = scene(upstream="http2", policy=RELAYED[case], options=trusting_only(ca))
    done = s.curl(
        "--cacert", "/opt/origins.pem", "--capath", "/none", "-w", " %{http_version}", URL
    )
    assert done.stdout == "ok 2", done.stderr
    assert s.origin.last.headers.get("authorization") is None
    assert s.audit(kind="tls", host=API, verdict="allow")
    assert not s.audit(kind="http")


def test_an_exemption_grants_no_access(scene, origins):
    server = origins.https(OTHER)
    s = scene(policy=policy(API, exempt=[OTHER]))
    refusal(s.connect(host=OTHER).get())
    assert not server.connections


def test_an_exemption_covers_only_its_own_hosts(scene, origins, ca):
    origins.https(OTHER)
    s = scene(policy=policy(API, OTHER, exempt=[OTHER]), options=trusting_only(ca))
    assert s.curl("--cacert", "/opt/origins.pem", "--capath", "/none", URL).returncode == 60


@pytest.mark.parametrize("case", RELAYED)
@pytest.mark.parametrize("sni", ["evil.example.net", None])
def test_relayed_tls_needs_the_name_that_was_looked_up(scene, case, sni):
    s = scene(policy=RELAYED[case])
    with contextlib.suppress(GuestError, CutShort):
        refusal(Http1(s.sandbox.connect(API, 443).start_tls(sni, verify=False), API).get())
    assert s.audit(verdict="deny")
    assert not s.origin.connections


@pytest.mark.parametrize("name", [API, OTHER])
def test_a_hello_is_judged_though_it_is_split_into_many_records(scene, origins, name):
    hello = client_hello(name)
    pieces = [hello[start : start + 50] for start in range(5, len(hello), 50)]
    records = b"".join(hello[:3] + len(piece).to_bytes(2) + piece for piece in pieces)
    server = origins.tcp(API, 443, echo)
    s = scene(upstream=None, policy=RELAYED["name"])
    sock = s.sandbox.connect(API, 443)
    assert (converse(sock, records) == records) == (name == API)
    assert len(server.connections) == (name == API)


def test_an_exempt_address_needs_no_sni(scene, origins, ca):
    origins.https(ADDRESS)
    s = scene(upstream=None, policy=policy(ADDRESS, exempt=[ADDRESS]), options=trusting_only(ca))
    assert s.curl("--cacert", "/opt/origins.pem", f"https://{ADDRESS}/").stdout == "ok"


def test_a_client_that_rejects_our_ca_is_audited_with_a_remedy(scene, ca):
    s = scene(options=trusting_only(ca))
    assert s.curl("--cacert", "/opt/origins.pem", "--capath", "/none", URL).returncode == 60
    (record,) = s.audit(kind="tls", host=API)
    assert "certificate" in record["reason"]
    assert "exempt" in record["remedy"]


@pytest.mark.parametrize("way", ["plain", "h2c"])
def test_http_is_judged_even_where_anything_may_pass(scene, origins, way):
    server = origins.serve(ADDRESS, way)
    s = scene(upstream=None, policy=policy(default="allow", deny=[OTHER]))
    refusal(s.connect(way, ADDRESS).get(host=OTHER))
    assert not server.requests


def test_a_malformed_hello_is_not_passed_as_raw_bytes(scene, origins):
    server = origins.tcp(ADDRESS, 443, lambda sock: sock.recv(1))
    s = scene(upstream=None, policy=policy(default="allow", deny=[OTHER], intercept=False))
    sock = s.sandbox.connect(ADDRESS, 443)
    sock.sendall(client_hello(f"{OTHER}-x").replace(b".com-x", b".com\0x"))
    assert sock.read() == b""
    assert not server.connections


def test_tls_without_sni_cannot_dodge_a_rule_on_requests(scene, origins):
    server = origins.https(ADDRESS)
    rules = policy(selector(ADDRESS, path_prefix="/public"))
    sock = scene(policy=rules).sandbox.connect(ADDRESS, 443)
    refusal(Http1(sock.start_tls(None, verify=False), ADDRESS).get("/private"))
    assert not server.connections


def test_port_0_is_never_dialled(scene, resolver):
    s = scene(policy=policy(default="allow"))
    gateway = s.sandbox.pid("airlock-gateway")
    assert refused(lambda: Http1(s.sandbox.connect(API, 0), API).get(), 403)
    assert s.connect().get().body == b"ok"
    assert s.sandbox.pid("airlock-gateway") == gateway
    assert s.audit(kind="tcp", host=API, verdict="deny")
    assert not resolver.queries

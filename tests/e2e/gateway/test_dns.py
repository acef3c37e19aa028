"""The gateway's DNS, and what fails at once so that clients fall back."""

import contextlib
import errno
import ipaddress
import struct

import pytest
from dnslib import QTYPE, RCODE, DNSRecord

from support.clients import CutShort, Http1, each_way, refusal
from support.http_server import HttpServer
from support.policies import policy
from support.sandbox import GuestError
from support.scene import API, OTHER

# From the documentation ranges. What is sent there stays in the sandbox's own network.
ANY_RESOLVER = "192.0.2.53"
ANY_IPV6 = "2001:db8::1"


def lookup(sandbox, name):
    return sandbox.eval("socket.gethostbyname(name)", name=name)


def exchange(sandbox, *packets):
    """Sends each, and returns the first reply."""
    source = """
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.connect((resolver, 53))
        for packet in packets:
            udp.send(packet)
        udp.recv(4096)
    """
    return DNSRecord.parse(sandbox.eval(source, resolver=ANY_RESOLVER, packets=packets))


def question(name, kind="A"):
    return bytes(DNSRecord.question(name, kind).pack())


def ask(sandbox, name, kind="A"):
    return exchange(sandbox, question(name, kind))


@pytest.mark.each_user
def test_each_name_keeps_one_address_that_looks_public(scene):
    s = scene()
    names = [API, OTHER, "third.example.org"]
    addresses = [lookup(s.sandbox, name) for name in names]
    assert len(set(addresses)) == len(names)
    assert all(ipaddress.ip_address(address).is_global for address in addresses)
    assert [lookup(s.sandbox, name) for name in names] == addresses
    assert lookup(s.sandbox, API.upper() + ".") == addresses[0]


def test_a_client_that_refuses_non_global_answers_works(scene):
    source = """
        import ipaddress, urllib.request
        answers = [ipaddress.ip_address(a[4][0]) for a in socket.getaddrinfo(host, 443)]
        assert all(a.is_global and not a.is_reserved and not a.is_multicast for a in answers)
        urllib.request.urlopen(f"https://{host}/").read()
    """
    assert scene().sandbox.eval(source, host=API) == b"ok"


def test_a_cached_address_keeps_working(scene):
    s = scene()
    address = lookup(s.sandbox, API)
    s.sandbox.eval("[socket.gethostbyname(f'n{n}.example.org') for n in range(500)] and None")
    assert Http1(s.sandbox.connect(address, 443).start_tls(API), API).get().body == b"ok"
    assert s.origin.last.headers.get("authorization") == s.bearer


@each_way
def test_of_two_names_on_one_real_address_only_the_allowed_is_served(
    scene, origins, ca, resolver, way
):
    tls = None if way == "plain" else ca.server_context(API, OTHER)
    shared = origins.enter_context(contextlib.closing(HttpServer(tls=tls)))
    resolver.names = {API: ["127.0.0.1"], OTHER: ["127.0.0.1"]}
    s = scene(
        upstream=None,
        policy=policy({"domain": API, "ports": [shared.port]}),
        options=["--allow-private", f"127.0.0.1:{shared.port}"],
    )
    assert s.connect(way, API, shared.port).get().body == b"ok"
    refusal(s.connect(way, OTHER, shared.port).get())
    refusal(s.connect(way, API, shared.port).get(host=f"{OTHER}:{shared.port}"))
    assert len(shared.requests) == 1


def test_no_lookup_reaches_a_resolver(scene, resolver):
    s = scene(policy=policy(API, "*.example.org", deny=["no.example.org"]))
    for name in (API, OTHER, "yes.example.org", "no.example.org", "stolen-data.example.net"):
        for kind in ("A", "AAAA", "TXT", "MX", "NS", "SRV", "CNAME", "HTTPS", "ANY"):
            reply = ask(s.sandbox, name, kind)
            assert {QTYPE[record.rtype] for record in reply.rr} <= {"A"}
    refusal(s.connect(host=OTHER).get())
    assert s.audit(kind="dns", host="stolen-data.example.net", verdict="deny")
    assert resolver.queries == []


def test_any_resolver_answers_over_udp_and_tcp(scene):
    s = scene()
    address = lookup(s.sandbox, API)
    mixed_case = DNSRecord.question("aPi.ExAmPlE.cOm")
    reply = exchange(s.sandbox, bytes(mixed_case.pack()))
    assert (reply.header.id, str(reply.q.qname)) == (mixed_case.header.id, "aPi.ExAmPlE.cOm.")
    assert str(reply.a.rdata) == address

    sock = s.sandbox.connect(ANY_RESOLVER, 53)
    framed = struct.pack("!H", len(question(API))) + question(API)
    sock.sendall(framed * 2)
    for _ in range(2):
        assert (
            str(DNSRecord.parse(read_exactly(sock, int.from_bytes(read_exactly(sock, 2)))).a.rdata)
            == address
        )


def read_exactly(sock, size):
    data = b""
    while len(data) < size:
        data += (more := sock.read(size - len(data)))
        assert more, "the stream ended"
    return data


def test_there_is_no_ipv6_address_but_the_name_exists(scene):
    reply = ask(scene().sandbox, API, "AAAA")
    assert (reply.header.rcode, reply.rr) == (RCODE.NOERROR, [])


def raw_question(*labels):
    name = b"".join(bytes([len(label)]) + label for label in labels)
    return struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + name + b"\0" + struct.pack("!2H", 1, 1)


def test_an_invalid_name_does_not_exist(scene):
    s = scene(policy=policy("*.example.com"))
    for first in (b"api\0", b"api\n", b"a\r\nb", b"a b", b"a.b", b"a/b", b"*", b"\xc3\xa9", b"-a"):
        reply = exchange(s.sandbox, raw_question(first, b"example", b"com"))
        assert (reply.header.rcode, reply.rr) == (RCODE.NXDOMAIN, []), first
    assert ask(s.sandbox, "intranet").header.rcode == RCODE.NXDOMAIN
    assert exchange(s.sandbox, raw_question(b"fine", b"example", b"com")).rr


def test_malformed_packets_get_no_address_and_do_no_harm(scene):
    s = scene()
    whole = raw_question(b"api", b"example", b"com")
    pointer_loop = whole[:12] + b"\xc0\x0c\0\1\0\1"
    too_long = raw_question(*[b"x" * 63] * 5)
    a_reply = whole[:2] + b"\x81" + whole[3:]
    bad = [whole[:size] for size in range(len(whole))] + [pointer_loop, too_long, a_reply]
    good = DNSRecord.question(API)
    good.header.id = 2
    reply = exchange(s.sandbox, *bad, bytes(good.pack()))
    while reply.header.id != good.header.id:
        assert not reply.rr
        reply = DNSRecord.parse(s.sandbox.eval("udp.recv(4096)"))
    assert reply.rr


def test_the_pool_is_a_setting(scene, airlock):
    airlock.env["AIRLOCK_DNS_POOL"] = "198.51.100.0/24"
    s = scene()
    assert lookup(s.sandbox, API).startswith("198.51.100.")
    assert s.connect().get().body == b"ok"


def test_a_pool_address_that_was_never_given_out_leads_nowhere(scene, airlock, origins):
    airlock.env["AIRLOCK_DNS_POOL"], unused = "198.51.100.0/24", "198.51.100.200"
    server = origins.http(unused)
    s = scene(policy=policy(default="allow"))
    with contextlib.suppress(GuestError, CutShort):
        refusal(Http1(s.sandbox.connect(unused, 80), API).get())
    assert not server.connections
    assert not s.audit(kind="dial")


@pytest.mark.each_user
def test_other_udp_fails_at_once(scene):
    source = """
        try:
            socket.socket(type=socket.SOCK_DGRAM).sendto(b"quic", (host, 443))
        except OSError as error:
            code = error.errno
        code
    """
    assert scene().sandbox.eval(source, host=API) == errno.EPERM


@pytest.mark.each_user
def test_ipv6_fails_at_once(scene):
    source = "socket.socket(socket.AF_INET6).connect_ex((address, 443))"
    unreachable = (errno.ENETUNREACH, errno.EADDRNOTAVAIL)
    assert scene().sandbox.eval(source, address=ANY_IPV6) in unreachable


def test_a_short_name_is_explained(scene):
    s = scene()
    assert s.curl("http://intranet/").returncode == 6
    assert s.audit(kind="dns", host="intranet", verdict="deny")
    assert "full name" in s.sandbox.stderr


def test_the_gateways_own_port_leads_nowhere(scene):
    s = scene(policy=policy(default="allow"))
    own = s.sandbox.eval('open("/etc/resolv.conf").read().split()[1]')
    with contextlib.suppress(GuestError):
        assert s.sandbox.connect(own, 1).read() == b""
    assert not s.audit(kind="dial")

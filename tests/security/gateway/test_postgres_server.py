"""Servers that do not keep to the protocol get no password, and a sandbox gets no session."""

import base64
import hashlib
import hmac
import struct

import pytest

from support import canary
from support import postgres as pg
from support.postgres import HOST, logging_in
from support.tcp import read_until

SALT = b"salt"
READY = pg.message(b"Z", b"I")


def request(code, body=b""):
    return pg.message(b"R", struct.pack("!I", code) + body)


def scram(sock, password, iterations=4096):
    """Up to the client's proof. Returns the server's last message."""
    sock.sendall(request(10, b"SCRAM-SHA-256\0\0"))
    first = pg.read_message(sock)[1].partition(b",,")[2]
    challenge = b"r=%smore,s=%s,i=%d" % (
        first.partition(b"r=")[2],
        base64.b64encode(SALT),
        iterations,
    )
    sock.sendall(request(11, challenge))
    said = b",".join([first, challenge, pg.read_message(sock)[1].partition(b",p=")[0]])
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), SALT, 4096)
    signature = hmac.digest(hmac.digest(salted, b"Server Key", "sha256"), said, "sha256")
    return request(12, b"v=" + base64.b64encode(signature))


def honest(sock, password):
    sock.sendall(scram(sock, password) + request(0) + READY)


def ignorant(sock, _):
    sock.sendall(scram(sock, "a guess") + request(0) + READY)


def skips_its_proof(sock, password):
    scram(sock, password)
    sock.sendall(request(0) + READY)


def falls_back(sock, password):
    scram(sock, password)
    sock.sendall(request(3))


def ready_at_once(sock, _):
    sock.sendall(READY)


def too_few(sock, password):
    scram(sock, password, 1)


def too_many(sock, password):
    scram(sock, password, 2_000_000_000)


def quotes_it(sock, password):
    sock.sendall(pg.message(b"E", f"SFATAL\0C{password}\0Mnot {password}\0\0".encode()))


def breaks_a_row(sock, password):
    honest(sock, password)
    sock.sendall(pg.message(b"D", struct.pack("!HI", 1, 99) + password.encode()))


SERVERS = {
    honest: None,
    ignorant: "did not prove that it knows the password",
    skips_its_proof: "broke off SCRAM",
    falls_back: "broke off SCRAM",
    ready_at_once: "out of turn",
    too_few: "asks for 1 SCRAM iterations",
    too_many: "asks for 2000000000 SCRAM iterations",
    quotes_it: "the server refused the login",
    breaks_a_row: "framing is broken",
}


def test_a_server_must_prove_itself(airlock, origins, ca):
    password, context = airlock.secret("db"), ca.server_context(HOST)
    scripts, heard = iter(SERVERS), []

    def serve(sock):
        assert sock.recv(8) == pg.TLS_REQUEST
        sock.sendall(b"S")
        with context.wrap_socket(sock, True) as secure:
            pg.read_message(secure, typed=False)
            next(scripts)(secure, password)
            heard.append(read_until(secure))

    origins.tcp(HOST, 5432, serve)
    sandbox = airlock.start(policy=logging_in())
    for script in SERVERS:
        sock = sandbox.connect(HOST, 5432)
        sock.sendall(pg.startup("user", "app"))
        if script is honest:
            assert b"Z" in pg.read_until_ready(sock)
            sock.shutdown(1)
        answer = sock.read_all()
        assert password.encode() not in answer
        assert (request(0) in answer) == (script is breaks_a_row), script.__name__
    sandbox.stop()
    assert not any(heard)
    for record, reason in zip(airlock.audit(kind="postgres"), SERVERS.values(), strict=True):
        assert reason in record["reason"] if reason else record["verdict"] == "allow"
        assert password not in str(record)


@pytest.mark.parametrize("answer", [b"N", b"S" + request(0), pg.message(b"E", b"Mforged\0\0")])
def test_nothing_is_said_or_believed_before_tls(airlock, origins, answer):
    heard = []

    def serve(sock):
        heard.append(sock.recv(8))
        sock.sendall(answer)
        heard.append(read_until(sock))

    airlock.secret("db")
    origins.tcp(HOST, 5432, serve)
    done = airlock.run(pg.program("psql"), options=["--waive-tls", HOST], policy=logging_in())
    assert "FATAL:  airlock: the server does not agree to TLS" in done.stderr
    assert "forged" not in done.stderr and b"".join(heard) == pg.TLS_REQUEST


def test_a_certificate_for_another_name_is_refused(airlock, origins, ca):
    context = ca.server_context("other.example.com")

    def serve(sock):
        sock.recv(8)
        sock.sendall(b"S")
        context.wrap_socket(sock, True).close()

    airlock.secret("db")
    origins.tcp(HOST, 5432, serve)
    assert "hostname mismatch" in airlock.run(pg.program("psql"), policy=logging_in()).stderr
    (record,) = airlock.audit(kind="postgres")
    assert "secret" not in record


@pytest.mark.parametrize(
    ("words", "url", "complaint"),
    [
        ("postgres://u:{}@h.example/d", "", "never goes on the command line"),
        ("db postgres://u:{}@h.example/d", "", "never goes on the command line"),
        ("../db", "postgres://u:{}@h.example/d", "NAME is a short word"),
        ("github", "postgres://u:{}@h.example/d", "a preset has that name"),
        ("db", "{}", "expected one line"),
        ("db", "postgres://u:1/{}@h.example/d", "%2F"),
        ("db", "postgres://u:{}/d", "one port"),
        ("db", "postgres://u:{}@a.example,b.example/d", "one host"),
        ("db", "postgres://u:{}@10.0.0.1/d", "--host"),
        ("db", "postgres://{}@h.example/d", "no password"),
    ],
)
def test_a_bad_url_is_neither_stored_nor_repeated(airlock, words, url, complaint):
    password = canary()
    done = airlock.cli(
        "postgres", "add", *words.format(password).split(), input=url.format(password)
    )
    assert done.returncode != 0 and complaint in done.stderr
    assert password not in done.stdout + done.stderr
    assert not (airlock.home / "databases").exists() and not (airlock.home / "store.db").exists()

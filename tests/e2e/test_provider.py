"""airlock-provider alone, against each kind of source."""

import base64
import contextlib
import json
import os
import re
import threading
import time
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from e2e.test_proxy import Proxy
from support import canary, machine, wait_until
from support.ca import Authority
from support.http_server import HttpServer
from support.messages import HangUp, Response
from support.providers import (
    GitHub,
    Provider,
    SecretsManager,
    TokenServer,
    ask,
    pem,
    reply,
    rsa_key,
    source,
)

HOST = "login.example.com"


def failure(answer, code, words):
    assert (answer.value, answer.code) == ("", code), answer
    assert words in answer.error


def grant(url=f"https://{HOST}/token", **parts):
    return source("oauth2", url, **{"client_id": "me", "client_secret": canary()} | parts)


def grant_of(server, **parts):
    client = {"client_id": server.client_id, "client_secret": server.client_secret}
    return grant(server.URL, **client | parts)


# OAuth 2


@pytest.mark.each_user
@pytest.mark.parametrize("auth", ["", "post"])
def test_client_credentials(airlock, origins, auth):
    server, before = TokenServer(origins), int(time.time())
    extras = {"scope": "read write", "audience": "https://a/?b=c", "resource": "urn:d"}
    answer = ask(airlock, grant_of(server, client_auth=auth, **extras))
    assert [answer.value] == server.issued
    assert before <= answer.expires - 3600 <= time.time()
    assert answer.refresh_token == "", "or the source would turn into another grant"
    assert extras.items() <= server.form.items()
    assert ("client_secret" in server.form) == (auth == "post")


@pytest.mark.parametrize("public", [False, True])
def test_a_refresh_token_is_rotated(airlock, origins, public):
    server = TokenServer(origins)
    server.client_secret = None if public else server.client_secret
    first = server.refresh_token
    answer = ask(airlock, grant_of(server, refresh_token=first))
    assert (answer.value, answer.refresh_token) == (server.issued[0], server.refresh_token)
    answer = ask(airlock, grant_of(server, refresh_token=answer.refresh_token))
    assert answer.value == server.issued[1]
    failure(ask(airlock, grant_of(server, refresh_token=first)), "denied", "invalid_grant")


def test_a_rotated_token_survives_a_bad_answer(airlock, origins):
    origins.https(HOST, lambda _: reply(refresh_token="next", access_token="a\r\nX: y"))
    answer = ask(airlock, grant(refresh_token="first"))
    failure(answer, "invalid", "not visible ASCII")
    assert answer.refresh_token == "next"


def test_a_wrong_client_secret(airlock, origins):
    answer = ask(airlock, grant_of(TokenServer(origins), client_secret=canary()))
    failure(answer, "denied", f"oauth2:{TokenServer.URL}: invalid_client: check client_id")


# GitHub


def app(key, url="https://api.github.com", **parts):
    usual = {"app_id": "7", "installation_id": "42", "private_key": key}
    return source("github-app", url, **usual | parts)


def test_an_installation_token(airlock, origins, app_key):
    github = GitHub(origins, app_key)
    answer = ask(airlock, app(pem(app_key)))
    assert ([answer.value], answer.expires, github.asked) == (github.issued, github.expires, {})
    failure(ask(airlock, app(pem(rsa_key()))), "denied", "check app_id, private_key")
    failure(ask(airlock, app(pem(app_key), installation_id="43")), "not found", "installation_id")


@pytest.mark.parametrize("names", [["repositories"], ["permissions", "repositories"]])
def test_a_narrowed_token_of_an_enterprise_server(airlock, origins, app_key, names):
    github = GitHub(origins, app_key, "git.example.com", "/api/v3")
    narrow = {"repositories": ["a", 'b"'], "permissions": {"contents": "read"}}
    parts = {name: json.dumps(narrow[name]) for name in names}
    key = pem(app_key, serialization.PrivateFormat.PKCS8)
    answer = ask(airlock, app(key, "https://git.example.com/api/v3/", app_id="Iv1.seven", **parts))
    assert [answer.value] == github.issued
    assert github.asked == {name: narrow[name] for name in names}


def test_a_key_that_cannot_sign(airlock, origins, app_key):
    """A tenant may have written it, so it is read only in the jail, which follows the dialling."""
    github = GitHub(origins, app_key)
    curve = ec.generate_private_key(ec.SECP256R1())
    for key in [pem(curve), pem(rsa_key(1024)), pem(app_key, passphrase=b"x"), pem(app_key)[:900]]:
        failure(ask(airlock, app(key)), "invalid", "private_key is not an RSA key")
    assert not github.origin.requests
    github.origin.close()
    failure(ask(airlock, app(pem(curve))), "unavailable", "refused")


# AWS Secrets Manager


@pytest.mark.parametrize("token", [None, "session/token+=="])
def test_secrets_manager(airlock, origins, token):
    aws, value = SecretsManager(origins, token), canary() + ' "é😀\\\n'

    def get(arn, field="", login=aws.login):
        return ask(airlock, source("aws-secrets-manager", arn, field=field), login=login)

    text = aws.put("team/text", SecretString=value)
    fields = aws.put("db", SecretString=json.dumps({"port": 5432, "pass word": value}))
    binary = aws.put("binary", SecretBinary=base64.b64encode(value.encode()).decode())
    assert get(text).value == get(fields, "pass word").value == get(binary).value == value
    assert get(fields, "port")[:2] == ("5432", 0)
    failure(get(fields, "user"), "not found", "the secret has no field user")
    failure(get(text, "user"), "invalid", "not a JSON object")
    failure(get(text + "x"), "not found", "ResourceNotFoundException")
    failure(get(text, login=aws.login.replace("canary", "wrong")), "denied", "InvalidSignature")
    failure(get(text, login=canary()), "invalid", "the login: ")


# HashiCorp Vault


def read(airlock, server, path, field="", token=None):
    encoded = source("hashicorp-vault", server.url(path), field=field)
    return ask(airlock, encoded, login=token or server.token)


def test_kv_version_2(airlock, hashicorp):
    old, new = canary(), canary() + "<&>"
    hashicorp.call("secret/data/team/a", data={"key": old})
    hashicorp.call("secret/data/team/a", data={"key": new, "other": "x"})
    assert read(airlock, hashicorp, "secret/data/team/a", "key")[:2] == (new, 0)
    assert read(airlock, hashicorp, "secret/data/team/a?version=1").value == old
    failure(read(airlock, hashicorp, "secret/data/team/a"), "invalid", "#FIELD")
    failure(read(airlock, hashicorp, "secret/data/team/a", "no"), "not found", "has no field no")
    failure(read(airlock, hashicorp, "secret/team/a"), "not found", "/v1/MOUNT/data/NAME")
    hashicorp.call("secret/delete/team/a", versions=[2])
    failure(read(airlock, hashicorp, "secret/data/team/a", "key"), "not found", "no such secret")


def test_kv_version_1(airlock, hashicorp):
    value = canary()
    hashicorp.call("old/a", data=value, metadata={"version": 1})
    assert read(airlock, hashicorp, "old/a", "data")[:2] == (value, 0)


def test_a_token_that_may_not_read(airlock, hashicorp):
    hashicorp.call("old/b", key=canary())
    weak = hashicorp.call("auth/token/create", policies=["default"])["auth"]["client_token"]
    failure(read(airlock, hashicorp, "old/b", token=weak), "denied", "may not read this path")
    failure(read(airlock, hashicorp, "old/b", token="a\r\nX: y"), "invalid", "not a token")


def test_the_login_is_never_the_value(airlock, hashicorp):
    """A prefix such as a namespace's takes in this path, and any token may read it."""
    failure(read(airlock, hashicorp, "auth/token/lookup-self", "id"), "denied", "the login itself")


# Any server


def test_a_private_address_takes_the_operators_grant(airlock, ca):
    server = HttpServer(lambda _: reply(access_token="t"), ca.server_context("127.0.0.1"))
    try:
        airlock.options += ["--upstream-ca", ca.path]
        encoded = grant(f"https://127.0.0.1:{server.port}/")
        failure(ask(airlock, encoded), "denied", "--allow-private")
        assert not server.connections
        airlock.options += ["--allow-private", f"127.0.0.1:{server.port}"]
        assert ask(airlock, encoded)[:2] == ("t", 0)
    finally:
        server.close()


def test_behind_a_proxy_with_its_own_ca(airlock, ca):
    with contextlib.closing(Proxy(ca)) as proxy:
        proxy.https(HOST).handler = lambda _: reply(access_token="t")
        airlock.options += ["--upstream-ca", ca.path, "--upstream-proxy", proxy.url()]
        assert (ask(airlock, grant()).value, proxy.asked) == ("t", [f"{HOST}:443"])
        airlock.options[-1] = proxy.url(canary())
        assert "proxy" in ask(airlock, grant()).error


@pytest.mark.parametrize("fault", ["name", "expired", "signer"])
def test_nothing_is_sent_to_an_unverified_server(airlock, origins, ca, tmp_path, fault):
    signer = Authority(tmp_path / "ca", "Another") if fault == "signer" else ca
    name = "other.example.com" if fault == "name" else HOST
    server = origins.https(HOST, tls=signer.server_context(name, expired=fault == "expired"))
    failure(ask(airlock, grant()), "failed", "certificate")
    assert not server.requests


def test_a_redirect_is_not_followed(airlock, origins):
    location = {"location": "https://other.example.com/"}
    origins.https(HOST, lambda _: Response(status=307, headers=location))
    other = origins.https("other.example.com")
    failure(ask(airlock, grant()), "invalid", "status 307: a redirect")
    assert not other.connections


def cut_short():
    yield b'{"access_token": "t"}'
    raise HangUp


@pytest.mark.parametrize(
    ("respond", "code", "words"),
    [
        (lambda sent: Response(sent, 503), "unavailable", "status 503"),
        (lambda sent: Response(sent), "invalid", "not a JSON object"),
        (lambda sent: reply(400, error=sent[-39:]), "failed", "status 400"),
        (lambda _: reply(error="bad_refresh_token"), "denied", "set the secret again"),
        (lambda _: reply(access_token="t", expires_in="soon"), "invalid", "expires_in"),
        (lambda _: reply(access_token="t" * 16385), "limit", "over 16384 bytes"),
        (lambda _: Response(b" " * (9 << 20)), "limit", "its answer is over"),
        (lambda _: Response(cut_short()), "unavailable", "no whole answer"),
    ],
)
def test_a_bad_answer_is_named_and_not_quoted(airlock, origins, respond, code, words):
    origins.https(HOST, lambda request: respond(request.body.decode()))
    failure(ask(airlock, grant(client_auth="post")), code, words)


def test_nor_is_an_answer_that_is_not_http(airlock, origins):
    def echo(sock):
        sock.recv(4096)
        sock.sendall(f"HTTP/1.1 200 OK\r\n{canary()} : {canary()}\r\n\r\n".encode())

    origins.tcp(HOST, 443, echo, tls=True)
    failure(ask(airlock, grant()), "unavailable", "no whole answer")


def test_a_server_that_is_down(airlock, origins):
    origins.https(HOST).close()
    failure(ask(airlock, grant()), "unavailable", "refused")


def test_a_server_that_is_silent(airlock, origins):
    done = threading.Event()
    origins.tcp(HOST, 443, lambda _: done.wait())
    failure(ask(airlock, grant(), limit_ms=300), "timeout", "no answer within 300ms")
    done.set()


@pytest.mark.each_user
def test_it_is_jailed_before_a_server_speaks(airlock, origins):
    started, seen = threading.Event(), []

    def look(_):
        started.wait()
        seen.append(Path(f"/proc/{provider.process.pid}/status").read_text())

    def filters(status):
        return int(re.search(r"Seccomp_filters:\t(\d+)", status)[1])

    origins.tcp(HOST, 443, lambda sock: look(sock.recv(1)))
    provider = Provider(airlock, grant())
    started.set()
    provider.answer()
    assert filters(seen[0]) == filters(Path("/proc/self/status").read_text()) + 1
    assert "Uid:\t0" not in seen[0]
    assert "CapEff:\t0000000000000000" in seen[0]


# Files and commands


@pytest.mark.each_user
def test_a_file(airlock):
    def holding(content):
        return ask(airlock, source("file", airlock.write("token", content, 0o600)))

    assert holding("one\ntwo\n\r\n")[:2] == ("one\ntwo\n", 0)
    assert holding("x" * 16384 + "\n").value == "x" * 16384
    failure(holding("x" * 16385), "limit", "over 16384 bytes")
    failure(holding(canary() * 1000), "limit", "bytes")
    failure(holding("\n"), "invalid", "the value is empty")
    os.mkfifo(pipe := airlock.work / "pipe")
    failure(ask(airlock, source("file", pipe)), "invalid", "not a regular file")
    failure(ask(airlock, source("file", airlock.work / "none")), "not found", "No such file")


def command(airlock, line, **request):
    return ask(airlock, source("command", line), **request)


@pytest.mark.each_user
def test_a_command_inherits_nothing(airlock):
    airlock.env["LEAK"] = "1"
    names = command(airlock, "env | cut -d= -f1").value.split()
    assert {"HOME", "PATH"} <= set(names) <= {"HOME", "PATH", "USER", "PWD", "SHLVL", "_"}
    assert command(airlock, "cat; pwd; ls /proc/self/fd").value.split() == ["/", "0", "1", "2", "3"]


def test_a_command_that_fails_is_not_quoted(airlock):
    secret = canary()
    answer = command(airlock, f"echo {secret}; echo {secret} >&2; exit 3")
    failure(answer, "unavailable", "command:echo: it ended with status 3")
    failure(command(airlock, f"TOKEN={secret} no-such-program"), "not found", "its full path")
    failure(command(airlock, "yes"), "limit", "it printed over 16384 bytes")
    assert (airlock.folder / "provider.log").read_text() == ""


@pytest.mark.parametrize("ending", ["exit", "deadline", "vault"])
def test_a_command_leaves_no_process(airlock, ending):
    note = airlock.work / "pid"
    line = f"sleep 600 & echo $! > {note}; echo value" + "; wait" * (ending != "exit")
    provider = Provider(airlock, source("command", line), limit_ms=2000 * (ending == "deadline"))
    pid = int(wait_until(lambda: note.exists() and note.read_text()))
    if ending == "exit":
        assert provider.answer().value == "value"
    elif ending == "deadline":
        failure(provider.answer(), "timeout", "no answer within 2s")
    else:
        provider.sock.close()
    wait_until(lambda: not machine.alive(pid), "the command's child to end")
    machine.reap(pid)


def test_the_expiry_of_a_credential_process(airlock):
    def printing(expiration):
        text = json.dumps({"Version": 1, "SecretAccessKey": canary(), "Expiration": expiration})
        answer = command(airlock, f"echo '{text}'")
        assert answer.value in ("", text)
        return answer

    assert printing("2100-01-01T00:00:00Z").expires == 4102444800
    assert printing("2100-01-01T01:30:00.123+01:30").expires == 4102444800
    assert printing(None)[1:4] == (0, "", None)
    failure(printing("2001-01-01T00:00:00Z"), "unavailable", "already expired")
    failure(printing("2100-01-01"), "invalid", "Expiration is not a time")

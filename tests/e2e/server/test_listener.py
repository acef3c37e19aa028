"""The server's port: who may call, and what a bad or hostile caller gets."""

import contextlib
import json
import resource
import socket
import ssl
import subprocess

import httpx
import pytest

from support import PATIENCE, machine, wait_until

SANDBOXES = "/v1/sandboxes"
JSON = {"content-type": "application/json"}


def connect(server):
    host, port = server.address.split(":")
    return socket.create_connection((host, int(port)), PATIENCE)


def head(server, *fields, key=True):
    fields = ["Host: localhost", "Idempotency-Key: k", *fields]
    fields += [f"Authorization: Bearer {server.key}"] * key
    return "\r\n".join([f"POST {SANDBOXES} HTTP/1.1", *fields, "", ""]).encode()


def status_of(sock):
    return int(sock.recv(65536).split()[1])


def test_a_caller_with_no_key_is_told_the_remedy(server):
    assert server.client(None).get("/healthz").json()["status"] == "ok"
    for key in None, "wrong", server.key[:-1], server.key + "0":
        for refused in (
            server.client(key).get(SANDBOXES),
            server.client(key).post(SANDBOXES, content="{", headers=JSON),
        ):
            assert (refused.status_code, refused.json()["code"]) == (401, "unauthorized")
            assert "airlock key create" in refused.json()["message"]
            assert refused.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("options", [(), ("--no-auth",)])
def test_a_web_page_cannot_drive_the_api(serve, options):
    server = serve(*options)
    for fields in (
        {"origin": "https://example.com"},
        {"origin": "null"},
        {"origin": server.url},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-origin"},
    ):
        assert server.api.post(SANDBOXES, headers=fields).status_code == 403
        assert server.api.get(SANDBOXES, headers=fields).status_code == 403
    asking = {"origin": "https://example.com", "access-control-request-method": "POST"}
    preflight = server.api.options(SANDBOXES, headers=asking)
    assert preflight.is_error and "access-control-allow-origin" not in preflight.headers
    assert server.api.get(SANDBOXES, headers={"sec-fetch-site": "none"}).json()["data"] == []


@pytest.mark.parametrize("options", [("--no-auth",), ("--server-name", "API.example.com")])
def test_a_name_that_was_pointed_at_us_is_refused(serve, options):
    server = serve(*options)
    for host, status in [
        ("rebound.example.com:8080", 403),
        ("localhost.example.com", 403),
        ("localhost:8080", 200),
        ("[::1]:8080", 200),
        ("api.example.com", 403 if server.key is None else 200),
    ]:
        assert server.api.get(SANDBOXES, headers={"host": host}).status_code == status


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--listen 0.0.0.0:0 --no-auth", "only for a loopback address"),
        ("--listen 8080", "give HOST:PORT"),
        ("--tls-cert missing.pem", "go together"),
        ("--tls-cert missing.pem --tls-key missing.key", "No such file"),
        ("--template-alias seed", "NAME=TARGET"),
        ("--runtime-alias fc=docker", "must lead to"),
        ("--runtime docker", "give auto"),
        ("--min-runtime auto", "give firecracker"),
        ("--min-runtime qemu", "no microVM can run here"),
    ],
)
def test_a_bad_option_is_named(airlock, options, message):
    result = airlock.cli("serve", *options.split())
    assert result.returncode == 1 and message in result.stderr


def test_one_server_has_a_state_folder(server, airlock):
    result = airlock.cli("serve", "--listen", "127.0.0.1:0")
    assert f"process {server.process.pid} already serves" in result.stderr


def test_the_listener_speaks_tls(serve, ca, airlock):
    certificate, key = ca.issue("127.0.0.1")
    trust = ssl.create_default_context(cafile=ca.path)
    server = serve("--tls-cert", certificate, "--tls-key", key, verify=trust)
    assert server.url.startswith("https://")
    for http2 in False, True:
        api = server.client(server.key, http2=http2)
        assert api.get("/healthz").http_version == ("HTTP/2" if http2 else "HTTP/1.1")
        padded = {"name": "n", "padding": "x" * 1_500_000}
        assert server.run(server.create(api, **padded), "echo", "hi", api=api).stdout == "hi\n"
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://{server.address}/healthz", trust_env=False)
    wrong = airlock.cli("serve", "--tls-cert", certificate, "--tls-key", ca.issue("x.example")[1])
    assert wrong.returncode == 1


def test_a_bad_request_gets_the_contracts_error(server):
    for keywords, status in [
        ({"content": "{", "headers": JSON}, 400),
        ({"content": '{"name":"a","name":"b"}', "headers": JSON}, 400),
        ({"content": b'{"name":"\xff"}', "headers": JSON}, 400),
        ({"content": "[" * 100_000, "headers": JSON}, 400),
        ({"json": {"ignored": [{}] * 300_000}}, 413),
        ({"json": []}, 422),
        ({"data": {"name": "a"}}, 415),
        ({"content": b" " * (2 << 20) + b"{}", "headers": JSON}, 413),
        ({"content": iter([b" " * (1 << 20)] * 3), "headers": JSON}, 413),
        ({"json": {}, "headers": {"x-long": "x" * 70_000}}, 431),
        ({"json": {}, "params": {"a": "\0"}}, 400),
    ]:
        refused = server.api.post(SANDBOXES, **keywords)
        assert (refused.status_code, refused.json()["code"]) == (status, "invalid_request")
    assert server.api.get(SANDBOXES).json()["data"] == []
    assert server.api.get("/v1/nothing").json()["code"] == "not_found"
    assert server.api.put(SANDBOXES).headers["allow"] == "GET, POST"


def test_a_strangers_body_is_not_waited_for(server):
    for field in "Content-Length: 9", "Expect: 100-continue\r\nContent-Length: 2":
        with connect(server) as sock:
            sock.sendall(head(server, field, key=False))
            assert status_of(sock) == 401
    with connect(server) as sock:
        sock.sendall(head(server, "Expect: 100-continue", "Content-Length: 2"))
        assert status_of(sock) == 100
        sock.sendall(b"{}")
        assert status_of(sock) == 202


def test_one_tenants_uploads_leave_room_for_anothers(server):
    other = server.client(server.new_key("other", "--tenant", "other"))
    with contextlib.ExitStack() as stack:
        statuses = []
        while 429 not in statuses and len(statuses) < 100:
            sock = stack.enter_context(connect(server))
            sock.sendall(head(server, "Expect: 100-continue", f"Content-Length: {2 << 20}"))
            statuses.append(status_of(sock))
        assert statuses == [100] * 64 + [429]
        assert server.api.get(SANDBOXES).status_code == 200
        assert other.post(SANDBOXES, json={"padding": "x" * 100_000}).status_code == 202
    large = {"padding": "x" * 100_000}
    wait_until(lambda: server.api.post(SANDBOXES, json=large).status_code == 202, "room")


def test_what_a_body_weighs_once_parsed_is_its_tenants(server):
    path = f"{SANDBOXES}/{server.create()}/commands"
    heavy = {"command": ["sleep", "1000"], "ignored": [{}] * 120_000}
    call = {"json": heavy, "headers": {"accept": "text/event-stream"}}
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(server.api.stream("POST", path, **call)) for _ in range(4)]
        assert [stream.status_code for stream in streams] == [201, 201, 201, 429]


def test_strangers_cannot_use_up_the_connections(server):
    server.stop()
    server.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    path = f"{SANDBOXES}/{server.create()}"
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(server.api.stream("GET", f"{path}/lifecycle-events"))
        for number in range(300):
            sock = stack.enter_context(connect(server))
            sock.sendall(head(server, "Content-Length: 9", key=False)[: 9 if number % 2 else None])
        assert server.client(server.key).delete(path).status_code == 202
        assert b"delete_sandbox" in stream.read()


def test_one_tenant_cannot_use_up_the_connections(server):
    server.stop()
    server.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    path = f"{SANDBOXES}/{server.create()}/lifecycle-events"
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(server.api.stream("GET", path)) for _ in range(40)]
        assert [stream.status_code for stream in streams] == [200] * 16 + [429] * 24
        assert server.create(server.client(server.new_key("other", "--tenant", "other")))


def test_the_log_is_json_and_holds_no_key(server):
    server.api.get(f"{SANDBOXES}/\x1b[2J?token={server.key}".replace("\x1b", "%1b"))
    sandbox = server.create(env={"SECRET": "canary"})
    server.stop()
    text = server.process.log.read_text()
    assert server.key not in text and "canary" not in text and "[2J" not in text
    assert all({"time", "level", "event"} <= json.loads(line).keys() for line in text.splitlines())
    created = next(r for r in server.log("request") if r["method"] == "POST")
    assert (created["route"], created["status"], created["sandbox_id"]) == (SANDBOXES, 202, sandbox)


def test_a_log_that_nobody_reads_holds_nobody_up(airlock):
    process = airlock.popen("serve", "--listen", "127.0.0.1:0", stderr=subprocess.PIPE)
    url = json.loads(process.stderr.readline())["url"]
    argv = [machine.need("curl"), "-sf", f"{url}/healthz?[1-1500]"]
    assert subprocess.run(argv, capture_output=True, check=True).stdout.count(b'"ok"') == 1500


@pytest.mark.soak
def test_slow_requests_are_given_up(server):
    with connect(server) as no_head, connect(server) as no_body:
        no_head.sendall(b"GET /healthz HT")
        no_body.sendall(head(server, "Content-Length: 9") + b"{")
        assert no_head.recv(1) == b"" and status_of(no_body) == 408

"""Host actions, from the code in a sandbox to the application and back."""

import contextlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from support import PATIENCE, canary, machine, tasks, wait_until
from support.http_server import HttpServer
from support.messages import HangUp, Response
from support.tasks import TRY_EACH
from support.vault import Channel, frame, sized

ECHO = {"action": "echo"}


def audit(airlock, sandbox_id):
    return airlock.audit(sandbox_id, kind="action")


def attempt(api, **fields):
    return tasks.output(api, TRY_EACH, args=[ECHO], **fields)[0]


@pytest.mark.each_user
def test_a_signed_webhook_answers_and_the_log_has_no_payload(airlock, app):
    request = {"action": "echo", "big": 10**30, "text": canary()}
    result = tasks.run(
        app.api,
        "output = host_request(args | {'big': 10**30})",
        args=request | {"big": 0},
        metadata={"user": 7},
    )
    assert result["output"] == request
    (event,) = app.events
    assert event.pop("timestamp") and event.pop("id") == app.last.headers.get("webhook-id")
    assert event == {
        "type": "host_action",
        "sandbox_id": result["sandbox_id"],
        "metadata": {"user": 7},
        "action": "echo",
        "data": request,
    }
    assert app.last.target == "/hook?token=in-the-url"
    (record,) = audit(airlock, result["sandbox_id"])
    assert (record["action"], record["verdict"], record["status"]) == ("echo", "allow", 200)
    assert record["bytes_sent"] == record["bytes_received"] == len(json.dumps(request))
    stored = b"".join(p.read_bytes() for p in airlock.home.rglob("*") if p.is_file())
    assert request["text"].encode() not in stored and app.secret[6:].encode() not in stored


def test_each_key_signs_with_its_own_secret(airlock, app):
    attempt(app.api)
    airlock.cli("key", "create", "other", check=True)
    other = airlock.cli("key", "webhook-secret", "other", check=True).stdout.strip()
    with pytest.raises(WebhookVerificationError):
        Webhook(other).verify(app.last.body, dict(app.last.headers))


def test_every_language_has_host_request(app):
    machine.need("node")
    assert (
        tasks.output(app.api, "output = await host_request(args)", language="javascript", args=ECHO)
        == ECHO
    )
    assert (
        json.loads(tasks.output(app.api, 'host_request "$args"', language="shell", args=ECHO))
        == ECHO
    )
    code = "try { await host_request({action: 'x'}) } catch (e) { output = [e.name, e.status] }"
    assert tasks.output(app.api, code, language="javascript") == ["HostRequestError", 403]


def test_only_listed_actions_pass(airlock, app):
    result = tasks.run(app.api, TRY_EACH, args=[{"action": a} for a in ("echo2", "ech", "ECHO")])
    assert result["output"] == [[403, "the action is not listed for this sandbox"]] * 3
    assert [r["verdict"] for r in audit(airlock, result["sandbox_id"])] == ["deny"] * 3
    assert attempt(app.api, actions=[])[0] == 403
    assert tasks.post(app.api, "1", actions=["echo", "refund"]).status_code == 403
    assert tasks.post(app.api, "1", webhook_url="https://example.com").status_code == 403
    assert not app.requests


def test_an_ordinary_sandbox_has_actions_too(server, app):
    accepted = app.api.post("/v1/sandboxes", json={}).json()
    server.wait(accepted["operation_id"])
    command = ["curl", "-s", "-d", '{\r\n"action":\n\n"echo"}', "https://airlock.internal"]
    url = f"/v1/sandboxes/{accepted['sandbox_id']}/commands"
    for count in (1, 2):
        app.api.post(url, json={"command": command}, headers=tasks.EVENTS).raise_for_status()
        assert [event["data"] for event in app.events] == [ECHO] * count
        server.kill()
        server.start()


def test_a_bad_answer_is_an_exception_and_is_not_tried_again(airlock, app):
    secret, elsewhere = canary(), f"http://127.0.0.1:{app.port}/elsewhere"

    def hang_up():
        raise HangUp

    answers = [
        (lambda: Response(status=204), None),
        (lambda: Response(json.dumps({"error": "no funds"}), 402), [502, "no funds"]),
        (lambda: Response(f"Traceback: {secret}", 500), [502, "the application answered 500"]),
        (lambda: Response(status=429), [502, "the application answered 429"]),
        (lambda: Response(status=307, headers={"location": elsewhere}), [502, "answered 307"]),
        (lambda: Response(f"<p>{secret}"), [502, "malformed JSON"]),
        (lambda: "x" * (1 << 20), [502, "over 1048576 bytes"]),
        (hang_up, [502, "the webhook was sent, but failed"]),
    ]
    app.act = lambda event: answers[event["data"]["n"]][0]()
    result = tasks.run(app.api, TRY_EACH, args=[ECHO | {"n": n} for n in range(len(answers))])
    for got, (_, expected) in zip(result["output"], answers, strict=True):
        assert got == expected or (got[0] == expected[0] and expected[1] in got[1])
    assert len(app.requests) == len(answers)
    log = json.dumps(audit(airlock, result["sandbox_id"]))
    assert secret not in json.dumps(result) + log and "no funds" not in log


def test_the_largest_request_and_result_pass(app):
    app.act = lambda event: "r" * ((1 << 20) - 2)
    code = "output = len(host_request({'action': 'echo', 'x': 'q' * ((256 << 10) - 27)}))"
    assert tasks.output(app.api, code) == (1 << 20) - 2


def test_sixteen_are_under_way_at_once_and_the_rest_wait(app):
    together, lock, counts = threading.Barrier(16, timeout=PATIENCE), threading.Lock(), [0]

    def act(event):
        with lock:
            counts.append(counts[-1] + 1)
        together.wait()
        with lock:
            counts.append(counts[-1] - 1)
        return event["data"]["n"]

    app.act = act
    code = """
        from concurrent.futures import ThreadPoolExecutor
        ask = lambda n: host_request({"action": "echo", "n": n})
        output = list(ThreadPoolExecutor(48).map(ask, range(48)))
    """
    assert tasks.output(app.api, code) == list(range(48))
    assert max(counts) == 16


def test_a_callers_url_is_guarded(server):
    with contextlib.closing(HttpServer()) as listener:
        for host in ("127.0.0.1", "localhost"):
            url = f"http://{host}:{listener.port}/"
            status, reason = attempt(server.api, actions=["echo"], webhook_url=url)
            assert status == 403 and "loopback" in reason
        assert not listener.connections


def test_a_webhooks_certificate_is_verified(airlock, origins, ca, serve):
    good = origins.https("good.example.com", lambda _: Response("1"))
    wrong = origins.https("wrong.example.com", tls=ca.server_context("good.example.com"))
    api = serve().api
    assert attempt(api, actions=["echo"], webhook_url="https://good.example.com") == 1
    assert (good.last.target, good.last.headers.get("host")) == ("/", "good.example.com")
    status, reason = attempt(api, actions=["echo"], webhook_url="https://wrong.example.com")
    assert (
        status == 502 and "was not sent" in reason and "mismatch" in reason and not wrong.requests
    )


def test_a_webhook_of_an_unknown_issuer_is_refused(airlock, origins, serve):
    stranger = origins.https("app.example.com")
    del airlock.options[:2]  # --upstream-ca
    api = serve().api
    status, reason = attempt(api, actions=["echo"], webhook_url="https://app.example.com")
    assert (
        status == 502
        and "was not sent" in reason
        and "certificate" in reason
        and not stranger.requests
    )


def test_a_stream_carries_actions_that_only_its_tenant_answers_once(airlock, server):
    key = airlock.cli("key", "create", "other", "--tenant", "other", check=True).stdout.strip()
    with tasks.stream(server.api, TRY_EACH, args=[ECHO] * 3, actions=["echo"]) as events:
        sandbox = next(events)["sandbox_id"]
        for answer in ({"result": {"a": 1}}, {"result": None}, {"error": "not today"}):
            event = next(events)
            assert (event["sandbox_id"], event["action"], event["data"]) == (sandbox, "echo", ECHO)
            url = f"/api/actions/{event['id']}"
            assert server.client(key).post(url, json={"result": "forged"}).status_code == 404
            assert server.api.post(url, json={}).status_code == 400
            assert server.api.post(url, json={"result": 1, "error": "x"}).status_code == 400
            assert server.api.post(url, json={"result": "x" * (1 << 20)}).status_code == 413
            assert server.api.post(url, json=answer).json() == {"ok": True}
            assert server.api.post(url, json=answer).status_code == 404
        assert next(events)["output"] == [{"a": 1}, None, [502, "not today"]]


def test_with_no_webhook_and_no_stream_the_error_says_so(server):
    status, reason = attempt(server.api, actions=["echo"])
    assert status == 503 and "webhook_url" in reason


def test_an_action_whose_server_dies_fails_and_is_never_sent_again(airlock, server, app):
    sandbox = app.api.post("/v1/sandboxes", json={}).json()
    server.wait(sandbox["operation_id"])
    release = threading.Event()
    app.act = lambda _: release.wait(PATIENCE)
    ask = f"curl -s -d '{json.dumps(ECHO)}' airlock.internal"
    url = f"/v1/sandboxes/{sandbox['sandbox_id']}/commands"
    with ThreadPoolExecutor() as pool:
        body = {"command": ["sh", "-c", f"{ask}; {ask}"]}
        pool.submit(app.api.post, url, json=body, headers=tasks.EVENTS)
        wait_until(lambda: app.events, "the webhook")
        server.kill()
    wait_until(lambda: len(audit(airlock, sandbox["sandbox_id"])) == 2, "both to fail")
    lost, refused = audit(airlock, sandbox["sandbox_id"])
    assert (lost["status"], refused["status"]) == (502, 503)
    assert "may or may not" in lost["reason"] and "was not delivered" in refused["reason"]
    release.set()
    server.start()
    assert attempt(app.api) is True
    assert [e["sandbox_id"] for e in app.events].count(sandbox["sandbox_id"]) == 1


def test_a_task_that_ends_takes_its_actions_with_it(airlock, server):
    with tasks.stream(server.api, TRY_EACH, args=[ECHO], actions=["echo"]) as events:
        _, event = next(events), next(events)
    wait_until(lambda: not airlock.pids("airlock-keeper"), "the sandbox to end")
    assert server.api.post(f"/api/actions/{event['id']}", json={"result": 1}).status_code == 404
    assert [r["verdict"] for r in audit(airlock, event["sandbox_id"])] == ["error"]


def test_code_that_asks_too_fast_is_slowed_and_never_refused(server):
    """Nobody takes these, so each is a quick 503. tests/unit has the rate itself."""
    outcomes = tasks.output(server.api, TRY_EACH, args=[ECHO] * 200, actions=["echo"])
    assert [status for status, _ in outcomes] == [503] * 200


def test_the_server_checks_the_name_in_the_json_that_it_forwards(airlock, server, app):
    """The test plays a keeper whose gateway has lied about the name."""
    sandbox = server.create(app.api)

    def ask(request, version=1, tenant="default"):
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(str(airlock.home / "server.sock"))
            keeper = Channel(sock)
            fields = version.to_bytes(4) + sized(tenant) + sized(sandbox) + sized("echo")
            keeper.send(frame(1, fields + request))
            return keeper.receive()[1]

    assert b"for another action" in ask(b'{"action": "refund"}')
    assert b"repeats a key" in ask(b'{"action": "refund", "action": "echo"}')
    assert b"two cases" in ask(b'{"action": "echo", "ACTION": "refund"}')
    assert b"malformed" in ask(b'{"action": "echo"}, "action": "refund"')
    assert b"does not know" in ask(b'{"action": "echo"}', tenant="other")
    assert b"another version" in ask(b'{"action": "echo"}', version=2)
    assert not app.requests
    assert json.loads(ask(b'{"action": "echo"}')) == ECHO


def test_a_server_that_drains_lets_a_task_finish(server):
    with tasks.stream(server.api, TRY_EACH, args=[ECHO], actions=["echo"]) as events:
        _, event = next(events), next(events)
        application = server.client(server.key)
        application.get("/healthz")
        server.process.terminate()
        wait_until(lambda: server.log("draining"), "the server to drain")
        application.post(f"/api/actions/{event['id']}", json={"result": 1}).raise_for_status()
        assert next(events)["output"] == [1]
    assert server.process.wait(PATIENCE) == 0


def test_a_server_without_keys_signs_too(airlock, serve):
    secret = airlock.cli("key", "webhook-secret", "--no-auth", check=True).stdout.strip()
    with contextlib.closing(HttpServer(lambda _: Response("1"))) as listener:
        api = serve("--no-auth", "--allow-private", f"127.0.0.1:{listener.port}").api
        url = f"http://127.0.0.1:{listener.port}"
        assert attempt(api, actions=["echo"], webhook_url=url) == 1
        assert (
            Webhook(secret).verify(listener.last.body, dict(listener.last.headers))["data"] == ECHO
        )


@pytest.mark.soak
def test_an_action_that_nobody_answers_runs_out_of_time(server):
    with tasks.stream(server.api, TRY_EACH, args=[ECHO], actions=["echo"]) as events:
        *_, last = events
    assert last["output"][0][0] == 504

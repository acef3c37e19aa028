"""What the gateway itself answers at airlock.internal. Under `airlock run` no action is listed."""

import json

import pytest

from support.policies import credentialed, policy

URL = "http://airlock.internal/actions"
PING = '{"action": "ping", "card": "4242-payload"}'


def curl(airlock, *args, **keywords):
    result = airlock.run("curl", "-sS", "-w", "%{http_code}", *args, check=True, **keywords)
    return int(result.stdout[-3:]), json.loads(result.stdout[:-3])


@pytest.mark.parametrize(
    "way",
    [
        [URL],
        ["http://airlock.internal/"],
        ["https://airlock.internal/actions"],
        ["--http2-prior-knowledge", URL],
        ["-H", "Expect: 100-continue", "--expect100-timeout", "600", URL],
    ],
    ids=" ".join,
)
def test_without_a_server_the_error_says_what_is_missing(airlock, way):
    status, body = curl(airlock, "-d", PING, *way)
    assert (status, body["reason"]) == (403, "this sandbox has no host actions")
    assert "airlock serve" in body["remedy"]
    (record,) = airlock.audit(verdict="deny")
    assert (record["v"], record["kind"], record["action"]) == (2, "action", "ping")
    assert record["bytes_sent"] == len(PING)
    assert "deny  action airlock.internal ping 403" in airlock.cli("audit").stdout
    assert "4242-payload" not in json.dumps(airlock.audit())


def test_malformed_requests_never_reach_the_keeper(airlock):
    cases = [
        ("GET", "/actions", "", 405, "POST"),
        ("POST", "/other", PING, 404, "/actions"),
        ("POST", "/", "", 400, "malformed JSON"),
        ("POST", "/", '{"action": "4242-payload', 400, "malformed JSON"),
        ("POST", "/", '["action"]', 400, '{"action": NAME'),
        ("POST", "/", '{"action": "a", "action": "b"}', 400, "repeats a key"),
        ("POST", "/", '{"action": "a", "\\u0061ction": "b"}', 400, "repeats a key"),
        ("POST", "/", '{"action": "a", "Action": "b"}', 400, "two cases"),
        ("POST", "/", '{"action": "a\\u0000b"}', 400, "an action's name"),
        ("POST", "/", json.dumps({"action": "a" * 129}), 400, "an action's name"),
        ("POST", "/", json.dumps({"action": "a", "x": "x" * (4 << 20)}), 413, "262144 bytes"),
    ]
    code = """
        import http.client, json, sys
        for method, path, body, *_ in json.load(sys.stdin):
            c = http.client.HTTPConnection("airlock.internal")
            c.request(method, path, body)
            r = c.getresponse()
            print(r.status, json.load(r)["reason"])
    """
    lines = airlock.python(code, input=json.dumps(cases), check=True).stdout.splitlines()
    for line, (*_, status, words) in zip(lines, cases, strict=True):
        assert line.startswith(f"{status} ") and words in line
    assert not airlock.audit(kind="action")
    assert len(airlock.audit(kind="http", verdict="deny")) == len(cases)
    assert "4242-payload" not in json.dumps(airlock.audit())


def test_the_name_leads_to_no_upstream_even_where_all_is_allowed(airlock, origins):
    web = origins.http("airlock.internal")
    secure = origins.https("airlock.internal")
    raw = origins.tcp("airlock.internal", 25, lambda sock: sock.sendall(b"220 hello\r\n"))
    script = f"""
        curl -s -d '{PING}' {URL} https://airlock.internal/
        echo EHLO | curl -s telnet://airlock.internal:25
    """
    result = airlock.sh(script, policy=policy(default="allow", intercept=False))
    assert result.stdout.count("no host actions") == 2 and "hello" not in result.stdout
    assert not (web.requests or secure.requests or raw.connections or airlock.audit(kind="dial"))


@pytest.mark.parametrize(
    "document",
    [
        policy("airlock.internal"),
        policy(deny=["AIRLOCK.internal."]),
        policy(exempt=["airlock.internal"]),
        credentialed("airlock.internal") | {"egress": {"default_action": "allow"}},
    ],
)
def test_no_policy_can_name_it(airlock, document):
    result = airlock.cli("policy", "check", airlock.policy_file(document))
    assert result.returncode != 0 and "reserved for host actions" in result.stderr

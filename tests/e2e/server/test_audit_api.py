"""Audit records through the API: filters, sums and streams. Allowing a host; secrets' last use."""

import contextlib
import itertools
import json

import pytest

from support import wait_until
from support.audit_log import BAD_TERMS, FILTERS, SAMPLE, SUMMARY, append, folder_of, line
from support.policies import credentialed, policy
from support.scene import API, OTHER
from support.tenants import good, key_for, refusal, status_of


@contextlib.contextmanager
def stream(client, path, headers=None, **params):
    headers = {"accept": "text/event-stream"} | (headers or {})
    with client.stream("GET", path, params=params, headers=headers) as response:
        assert response.status_code == 200, response.read()
        yield (json.loads(text[6:]) for text in response.iter_lines() if text.startswith("data: "))


def with_log(server, lines, api=None, **body):
    """The id and folder of an ended sandbox, whose log is replaced."""
    sandbox = server.create(api, **body)
    server.do(sandbox, "kill", api)
    wait_until(lambda: not any(server.airlock.home.glob(f"live/*{sandbox[-12:]}")), "its end")
    folder = folder_of(server.airlock, sandbox)
    (folder / "audit.jsonl").write_text("".join(lines))
    return sandbox, folder


def numbers(records, count=None):
    return [record["seq"] for record in itertools.islice(records, count)]


def test_filters_and_the_summary_are_those_of_the_command(server):
    sandbox, _ = with_log(server, SAMPLE)
    path = f"/v1/sandboxes/{sandbox}/audit"

    def page(**params):
        return good(server.api.get(path, params=params))

    for terms, wanted in FILTERS:
        assert numbers(page(**terms)["data"]) == wanted, terms
    for name, value, hint in [*BAD_TERMS, ("tail", "-1", "whole number")]:
        for route in (path, f"{path}/summary", "/v1/audit"):
            answer = server.api.get(route, params={name: value})
            assert hint in refusal(answer, 400, "invalid_request", name)
    first = page(verdict="deny", tail=4, limit=2)
    assert numbers(first["data"]) == [6, 7]
    assert numbers(page(verdict="deny", tail=4, cursor=first["next_cursor"])["data"]) == [9]
    assert numbers(page(tail=2)["data"]) == [8, 9]
    assert good(server.api.get(f"{path}/summary")) == SUMMARY
    assert good(server.api.get(f"{path}/summary?verdict=error"))["records"] == 1
    refusal(server.api.get("/v1/audit"), 400, "invalid_request", "Accept")


def test_a_stream_gives_each_record_once_resumes_and_ends_with_the_sandbox(server):
    many = 3000  # several batches
    sandbox, folder = with_log(server, [line(n, path="/" + "a" * 300) for n in range(1, many + 1)])
    path = f"/v1/sandboxes/{sandbox}/audit"
    with stream(server.api, path) as records:
        assert numbers(records, many) == list(range(1, many + 1))
    with stream(server.api, path, {"last-event-id": str(many - 2)}, tail=0) as records:
        assert numbers(records, 2) == [many - 1, many]
    with stream(server.api, path, tail=0, verdict="deny") as records:
        append(folder, line(many + 1), line(many + 2, "deny"))
        assert numbers(records, 1) == [many + 2]
        append(folder, line(many + 3, "deny"))
        server.wait(server.api.delete(f"/v1/sandboxes/{sandbox}"))
        assert numbers(records) == [many + 3]


def test_the_stream_of_all_has_only_what_the_key_may_use(server):
    stranger, narrow = key_for(server, "other"), key_for(server, "default", "--allow", API)
    wide, wide_log = with_log(server, [line(1)], network_policy=policy(OTHER))
    _, strange_log = with_log(server, [line(1)], stranger)
    with (
        stream(server.api, "/v1/audit", kind="http") as everything,
        stream(narrow, "/v1/audit", kind="http") as within,
    ):
        append(strange_log, line(2))
        append(wide_log, line(2))
        record = next(everything)
        assert (record["sandbox_id"], record["seq"]) == (wide, 2)

        later = server.create(narrow)
        status_of(server, narrow, later, "http://denied.example.com/")
        for records in (everything, within):
            record = next(records)
            assert (record["sandbox_id"], record["verdict"]) == (later, "deny")


def test_a_stream_follows_its_keys_ceiling_and_ends_with_the_key(airlock, server):
    client = key_for(server, "default")
    _, wide_log = with_log(server, [line(1)], network_policy=policy(OTHER))
    closed, closed_log = with_log(server, [line(1)])
    with stream(client, "/v1/audit") as records:
        airlock.cli("key", "set", "app", "--allow", API, check=True)
        append(wide_log, line(2))
        for seq in (2, 3):  # the second comes a round later
            append(closed_log, line(seq))
            assert next(records)["sandbox_id"] == closed
        airlock.cli("key", "revoke", "app", check=True)
        append(closed_log, line(4))
        assert list(records) == []


def test_a_sandbox_that_came_and_went_between_two_looks_is_reported(server):
    """A reader that lags keeps the stream from looking, as a busy server would."""
    stranger, narrow = key_for(server, "other"), key_for(server, "default", "--allow", API)
    many = 6000  # more than the sockets hold
    flood, log = with_log(server, [line(n, path="/" + "a" * 1000) for n in range(1, many + 1)])

    def come_and_go(api, **body):
        sandbox = server.create(api, **body)
        server.wait(api.delete(f"/v1/sandboxes/{sandbox}"), api)
        return sandbox

    def others(records):
        """Once the flood has been read, each line that is added takes a round."""
        seen = set()
        for record in records:
            seen.add(record["sandbox_id"])
            if record["seq"] == many + 2:
                return seen - {flood}
            if record["seq"] >= many and record["seq"] == written[-1]:
                written.append(record["seq"] + 1)
                append(log, line(written[-1]))
        pytest.fail("the stream has ended")

    written = [many]
    with (
        stream(server.api, "/v1/audit", tail=many) as everything,
        stream(narrow, "/v1/audit", tail=many) as within,
    ):
        come_and_go(stranger)
        wide, own = come_and_go(server.api, network_policy=policy(OTHER)), come_and_go(narrow)
        assert others(everything) == {wide, own}
        assert others(within) == {own}


def test_a_flood_in_one_sandbox_does_not_hold_up_another(server):
    many = 5000
    quiet, _ = with_log(server, [line(1)])
    with_log(server, [line(n, path="/" + "a" * 300) for n in range(1, many + 1)])
    with stream(server.api, "/v1/audit", tail=many) as records:
        place = next(n for n, record in enumerate(records) if record["sandbox_id"] == quiet)
    assert place < many / 2


def test_allowing_a_host_keeps_the_rest_of_the_policy(airlock, origins, serve):
    api = origins.https(API)
    origins.https(OTHER)
    token, server = airlock.secret("token"), serve()
    document = credentialed(API)
    document["egress"]["deny"] = [{"domain": "never.example.com"}]
    sandbox = server.create(network_policy=document)
    path = f"/v1/sandboxes/{sandbox}"

    def allow(*hosts, client=server.api, path=path):
        return client.post(f"{path}:allow", json={"hosts": hosts})

    assert status_of(server, server.api, path, f"https://{OTHER}") == 403
    for accepted in [allow(OTHER), allow("db.example.com:5432"), allow(OTHER)]:
        assert server.wait(accepted)["state"] == "succeeded"
    assert status_of(server, server.api, path, f"https://{OTHER}") == 200
    assert status_of(server, server.api, path, f"https://{API}") == 200
    assert api.last.headers.get("authorization") == f"Bearer {token}"

    assert "a denial wins" in refusal(allow("never.example.com"), 409, "conflict", "hosts")
    refusal(allow("good.example.com", "<b>"), 400, "invalid_request", "hosts")
    assert "at most 8" in refusal(allow(*[OTHER] * 9), 400, "invalid_request", "hosts")
    allowed = good(server.api.get(f"{path}/network-policy"))["egress"]["allow"]
    assert [entry["domain"] for entry in allowed] == [API, OTHER, "db.example.com"]

    narrow = key_for(server, "default", "--allow", API)
    own = f"/v1/sandboxes/{server.create(narrow)}"
    assert "ceiling" in refusal(allow(OTHER, client=narrow, path=own), 403, "forbidden")


def test_a_secret_tells_when_it_was_last_sent(airlock, origins, serve):
    origins.https(API)
    server = serve()
    stranger = key_for(server, "other")
    for client in (server.api, stranger):
        made = good(client.post("/v1/secrets", json={"name": "token", "value": "a canary"}))
        assert made["last_used_at"] is None

    def last_use(client=server.api):
        return good(client.get("/v1/secrets/token"))["last_used_at"]

    sandbox = server.create(network_policy=credentialed(API, path_prefix="/v1"))
    status_of(server, server.api, sandbox, f"https://{API}/elsewhere")
    wait_until(lambda: airlock.audit(sandbox, kind="http"), "its record")
    assert last_use() is None
    status_of(server, server.api, sandbox, f"https://{API}/v1")
    first = wait_until(last_use, "the use")
    server.wait(server.api.delete(f"/v1/sandboxes/{sandbox}"))

    by_id = credentialed(API, secret=good(server.api.get("/v1/secrets/token"))["id"])
    airlock.run("curl", f"https://{API}", policy=by_id, check=True)
    assert last_use() > first and last_use(stranger) is None
    airlock.cli("secret", "rm", "token", check=True)
    airlock.secret("token")
    assert last_use() is None


def test_a_secret_that_went_out_was_used_though_the_request_failed(airlock, origins, serve):
    origins.tcp(API, 443, lambda sock: sock.recv(4096), tls=True)
    airlock.secret("token")
    server = serve()
    sandbox = server.create(network_policy=credentialed(API))
    assert status_of(server, server.api, sandbox, f"https://{API}") == 502
    wait_until(lambda: airlock.audit(sandbox, kind="http", verdict="error"), "its record")
    (host,) = good(server.api.get(f"/v1/sandboxes/{sandbox}/audit/summary"))["hosts"]
    last_use = good(server.api.get("/v1/secrets/token"))["last_used_at"]
    assert (host["secrets"], last_use is not None) == (["token"], True)

"""Secrets, egress profiles, templates, audit records and metrics, through the API."""

import uuid
from unittest.mock import ANY

from prometheus_client.parser import text_string_to_metric_families

from support import canary, wait_until
from support.policies import credential, policy, selector
from support.scene import API, OTHER, URL
from support.tenants import (
    create,
    every_item,
    good,
    import_template,
    key_for,
    refusal,
    set_policy,
    status_of,
)

SECRETS, PROFILES, TEMPLATES = "/v1/secrets", "/v1/egress-profiles", "/v1/templates"
CHOICE = "X-Space-Egress-Profiles"


def test_a_secret_is_used_rotated_and_deleted_under_a_running_sandbox(origins, serve):
    origins_of = {host: origins.https(host) for host in (API, OTHER)}
    server = serve()
    client, value = key_for(server, "acme"), canary()
    good(server.api.post(SECRETS, json={"name": "token", "value": "another tenant's"}))
    made = client.post(SECRETS, json={"name": "token", "value": value})
    assert made.status_code == 201
    secret = made.json() | {"last_used_at": ANY}
    rules = [credential(API, "token"), credential(OTHER, secret["id"], rule_id="by-id")]
    sandbox = create(server, client, network_policy=policy(API, OTHER, rules=rules))

    for reference in (secret["id"], "token", None):
        for host, origin in origins_of.items():
            assert status_of(server, client, sandbox, f"https://{host}") == 200
            assert origin.last.headers.get("authorization") == f"Bearer {value}"
        if reference:
            value = canary()
            assert good(client.put(f"{SECRETS}/{reference}", json={"value": value})) == secret

    assert client.delete(f"/v1/credential-references/{secret['id']}").status_code == 204
    assert status_of(server, client, sandbox, URL) == 403
    refusal(client.get(f"{SECRETS}/token"), 404, "not_found")


def test_a_secret_stays_with_its_hosts(server):
    api = server.api
    good(api.post(SECRETS, json={"name": "token", "value": "a", "hosts": [API.upper()]}))
    assert good(api.put(f"{SECRETS}/token", json={"value": "b"}))["hosts"] == [API]
    elsewhere = policy(OTHER, rules=[credential(OTHER)])
    operation = server.wait(api.post("/v1/sandboxes", json={"network_policy": elsewhere}), api)
    assert f"is bound to {API}" in operation["terminal_error"]
    assert good(api.put(f"{SECRETS}/token", json={"value": "c", "hosts": [OTHER]}))["hosts"] == [
        OTHER
    ]
    create(server, api, network_policy=elsewhere)


def test_secrets_are_listed_counted_and_shared_with_the_command_line(server, airlock):
    airlock.cli("tenant", "set", "acme", "--secrets", "3", check=True)
    airlock.secret("b", None, "--tenant", "acme")
    client, given = key_for(server, "acme"), str(uuid.uuid4())
    good(client.post(SECRETS, json={"name": "c", "value": "x", "id": given}))
    refusal(client.post(SECRETS, json={"name": "c", "value": "x"}), 409, "conflict")
    refusal(client.post(SECRETS, json={"name": "d", "value": "x", "id": given}), 409, "conflict")
    good(client.post(SECRETS, json={"name": "a", "value": "x"}))
    refusal(client.post(SECRETS, json={"name": "d", "value": "x"}), 429, "quota_exceeded")
    refusal(client.put(f"{SECRETS}/d", json={"value": "x"}), 404, "not_found")

    assert [secret["name"] for secret in every_item(client, SECRETS)] == ["a", "b", "c"]
    assert good(client.get(f"{SECRETS}/{given.upper()}"))["name"] == "c"
    assert given in airlock.cli("secret", "list", "--tenant", "acme").stdout
    assert airlock.cli("secret", "list").stdout == ""
    airlock.cli("secret", "rm", "a", "--tenant", "acme", check=True)
    good(client.delete(f"{SECRETS}/b"))
    assert [secret["id"] for secret in every_item(client, SECRETS)] == [given]


def test_a_bad_secret_is_refused_by_field(server):
    for status, field, change in [
        (400, "name", {"name": "a b"}),
        (400, "name", {"name": str(uuid.uuid4())}),
        (400, "id", {"id": "7"}),
        (400, "value", {"value": ""}),
        (400, "value", {"value": "x" * 16385}),
        (422, "value", {"value": 7}),
        (400, "hosts", {"hosts": ["*.com"]}),
        (422, None, {"host": API}),
    ]:
        response = server.api.post(SECRETS, json={"name": "a", "value": "x"} | change)
        refusal(response, status, "invalid_request", field)
    assert good(server.api.get(SECRETS))["data"] == []
    reference = {"provider": "raw", "request_id": "1", "secret_arn": "arn:aws:x"}
    response = server.api.post("/v1/credential-references", json=reference)
    assert "POST /v1/secrets" in refusal(response, 422, "invalid_request", "provider")


def test_profiles_add_to_a_policy_and_are_read_again_when_it_changes(origins, serve):
    third = "third.example.com"
    for host in (API, OTHER, third):
        origins.https(host)
    server = serve()
    api = server.api

    def reachable(sandbox):
        return {
            h for h in (API, OTHER, third) if status_of(server, api, sandbox, f"https://{h}") == 200
        }

    good(api.put(f"{PROFILES}/usual", json={"default": True, "allow": [selector(API)]}))
    good(api.put(f"{PROFILES}/extra", json={"allow": [selector(OTHER)]}))
    assert reachable(create(server, api)) == {API}
    assert reachable(
        create(server, api, {CHOICE: "+extra"}, network_policy=policy(deny=[API]))
    ) == {OTHER}
    sandbox = create(server, api, {CHOICE: "+extra -usual"})
    assert reachable(sandbox) == {OTHER}

    assert api.put(f"{PROFILES}/extra", json={"allow": [selector(third)]}).status_code == 200
    server.wait(set_policy(api, sandbox, policy(API)), api)
    assert reachable(sandbox) == {API, third}
    good(api.delete(f"{PROFILES}/extra"))
    assert "extra" in refusal(set_policy(api, sandbox, policy()), 503, "service_unavailable")


def test_profiles_are_checked_and_counted(server, airlock):
    airlock.cli("tenant", "set", "default", "--profiles", "3", check=True)
    api, body = server.api, {"allow": [selector(API.upper())]}
    made = [good(api.put(f"{PROFILES}/{name}", json=body)) for name in "abc"]
    assert made[0]["allow"] == [selector(API)]
    refusal(api.put(f"{PROFILES}/d", json=body), 429, "quota_exceeded")
    refusal(api.put(f"{PROFILES}/A", json=body), 400, "invalid_request", "name")
    refusal(api.put(f"{PROFILES}/a", json={"allow": []}), 400, "invalid_request", "allow")
    refusal(api.put(f"{PROFILES}/a", json={"allow": [{"url": 1}]}), 422, "invalid_request", "allow")
    assert every_item(api, PROFILES) == made
    assert good(api.get(f"{PROFILES}/b")) == made[1]
    for choice in ("a", "+", "+a -a", "+d", "-d", "+a,+b"):
        response = api.post("/v1/sandboxes", json={}, headers={CHOICE: choice})
        refusal(response, 400, "invalid_request", CHOICE)


def test_a_profile_is_no_way_around_a_ceiling(server):
    body = {"allow": [selector(OTHER)]}
    good(server.api.put(f"{PROFILES}/wide", json=body))
    narrow = key_for(server, "default", "--allow", API)
    response = narrow.post("/v1/sandboxes", json={}, headers={CHOICE: "+wide"})
    assert OTHER in refusal(response, 403, "forbidden", "network_policy")
    refusal(narrow.put(f"{PROFILES}/own", json=body), 403, "forbidden")
    refusal(narrow.delete(f"{PROFILES}/wide"), 403, "forbidden")


def test_a_tenant_sees_its_templates_host_and_the_aliases(serve, airlock):
    for tenant, name in [("default", "base"), ("acme", "tools"), ("acme", "tools:v2")]:
        import_template(airlock, name, tenant, name)
    server = serve("--template-alias", "seed=base")
    client = key_for(server, "acme")
    templates = every_item(client, TEMPLATES)
    assert [(v["reference"], v["source"]) for t in templates for v in t["variants"]] == [
        ("host:latest", "builtin"),
        ("seed:latest", "operator"),
        ("tools:latest", "tenant"),
        ("tools:v2", "tenant"),
    ]
    assert good(client.get(f"{TEMPLATES}/tools")) == templates[2]
    sandbox = create(server, client, template="seed:latest")
    assert (
        good(client.get(sandbox))["template_digest"] == templates[1]["variants"][0]["content_hash"]
    )

    for name in ("base", "seed"):
        refusal(client.delete(f"{TEMPLATES}/{name}"), 404, "not_found")
    assert client.delete(f"{TEMPLATES}/tools:v2").status_code == 204
    assert len(good(client.get(f"{TEMPLATES}/tools"))["variants"]) == 1
    good(client.delete(f"{TEMPLATES}/tools"))
    refusal(client.get(f"{TEMPLATES}/tools"), 404, "not_found")


def test_the_audit_log_comes_in_pages(origins, serve):
    origins.https(API)
    server = serve()
    api = server.api
    sandbox = create(server, api, network_policy=policy(API))
    assert [status_of(server, api, sandbox, f"https://{host}/x") for host in (API, OTHER)] == [
        200,
        403,
    ]

    def requests():
        records = every_item(api, f"{sandbox}/audit")
        assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
        found = [record for record in records if record["kind"] == "http"]
        return len(found) == 2 and found

    first, second = wait_until(requests)
    assert (first["host"], first["verdict"], second["verdict"]) == (API, "allow", "deny")
    later = good(api.get(f"{sandbox}/audit", params={"after": second["seq"] - 1}))
    assert later["data"][0] == second


def test_metrics_parse_and_show_one_tenant_unless_the_operator_says(server, airlock):
    def samples(client):
        families = text_string_to_metric_families(client.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def value(name, **labels):
        (found,) = [s for s in seen if s.name == name and labels.items() <= s.labels.items()]
        return found.value

    airlock.cli("tenant", "set", "acme", "--sandboxes", "5", check=True)
    client = key_for(server, "acme")
    create(server, client)
    create(server, server.api)
    for _ in range(3):
        client.get(f"{PROFILES}/absent")
    refusal(server.client("wrong").get("/metrics"), 401, "unauthorized")

    seen, route = samples(client), PROFILES + "/{name}"
    assert {s.labels.get("tenant") for s in seen} == {"acme", None}
    assert value("airlock_http_requests_total", route=route, status="404") == 3
    assert value("airlock_http_request_duration_seconds_bucket", route=route, le="+Inf") == 3
    assert value("airlock_http_request_duration_seconds_sum", route=route) > 0
    assert value("airlock_usage", resource="sandboxes") == 1
    assert value("airlock_quota", resource="sandboxes") == 5

    seen = samples(key_for(server, "default", "--all-metrics"))
    assert value("airlock_usage", tenant="acme", resource="sandboxes") == 1
    assert value("airlock_http_requests_total", tenant="", status="401") == 1

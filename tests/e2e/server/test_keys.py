"""API keys: making and revoking them, their defaults and ceilings, and tenants' quotas."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.policies import credential, credentialed, policy, selector
from support.scene import API, OTHER, URL
from support.tenants import (
    create,
    good,
    import_template,
    key_for,
    refusal,
    set_policy,
    status_of,
)

SANDBOXES = "/v1/sandboxes"
HOOK = "https://hooks.example.com/airlock"


def listed(airlock, what):
    return list(
        map(json.loads, airlock.cli(what, "list", "--json", check=True).stdout.splitlines())
    )


def test_a_key_needs_no_server_and_is_stored_only_as_a_hash(airlock):
    made = airlock.cli("key", "create", "app", "--tenant", "acme", "--action", "ping", check=True)
    assert re.fullmatch(r"e2b_[0-9a-f]{64}\n", made.stdout)
    digits = made.stdout.strip().removeprefix("e2b_")
    stored = b"".join(file.read_bytes() for file in airlock.home.rglob("*") if file.is_file())
    assert digits.encode() not in stored
    assert bytes.fromhex(digits) not in stored

    (key,) = listed(airlock, "key")
    assert (key["name"], key["tenant"], key["terms"]) == ("app", "acme", {"action": ["ping"]})
    row = airlock.cli("key", "list", check=True).stdout.splitlines()[1]
    assert row.split() == [key["id"], "app", "acme", key["created_at"], "-", "action"]


def test_terms_are_replaced_one_by_one(airlock):
    airlock.cli("key", "create", "app", "--template", "a", "--action", "x", check=True)
    airlock.cli("key", "set", "app", "--webhook-url", HOOK, "--unset", "action", check=True)
    assert listed(airlock, "key")[0]["terms"] == {"template": ["a"], "webhook-url": HOOK}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["key", "create", "a b"], "key"),
        (["key", "create", "b", "--tenant", "../x"], "tenant"),
        (["key", "create", "b", "--action", "a b"], "--action"),
        (["key", "create", "b", "--template", "a/b"], "--template"),
        (["key", "create", "b", "--webhook-url", "ftp://example.com"], "--webhook-url"),
        (["key", "set", "app", "--ceiling", "closed.json"], "exceeds the ceiling"),
        (["key", "set", "app", "--unset", "policies"], "--unset takes"),
        (["key", "revoke", "nobody"], "no key in use"),
        (["key", "revoke", "app", "--tenant", "other"], "no key in use"),
        (["tenant", "set", "default", "--vcpu", "1", "--secrets", "many"], "--secrets"),
        (["tenant", "set", "default", "--memory", "512"], "give a unit"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(airlock, args, cause):
    airlock.write("closed.json", json.dumps(policy()))
    airlock.cli("key", "create", "app", "--allow", API, check=True)
    before = listed(airlock, "key"), listed(airlock, "tenant")
    result = airlock.cli(*args)
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert cause in result.stderr
    assert (listed(airlock, "key"), listed(airlock, "tenant")) == before


def test_revocation_holds_at_the_next_request(server, airlock):
    old, new = key_for(server, "acme"), key_for(server, "acme")
    good(old.get(SANDBOXES))
    assert "several keys" in airlock.cli("key", "revoke", "app").stderr
    first = next(key for key in listed(airlock, "key") if key["tenant"] == "acme")
    airlock.cli("key", "revoke", first["id"], check=True)
    assert "revoked" in refusal(old.get(SANDBOXES), 401, "unauthorized")
    good(new.get(SANDBOXES))


def test_a_401_names_the_remedy(server):
    login = {"email": "someone@example.com", "password": "x"}
    for response in (
        server.client("e2b_" + "0" * 64).get(SANDBOXES),
        server.client(server.key[:-1]).get(SANDBOXES),
        server.api.get(SANDBOXES, headers={"Authorization": ""}),
        server.api.post("/auth/v1/sessions", json=login),
    ):
        assert "airlock key create" in refusal(response, 401, "unauthorized")


def test_each_key_has_a_webhook_secret_of_its_own(airlock):
    for name in "ab":
        airlock.cli("key", "create", name, check=True)
    a, again, b, keyless = (
        airlock.cli("key", "webhook-secret", which, check=True).stdout
        for which in ("a", "a", "b", "--no-auth")
    )
    assert re.fullmatch(r"whsec_[A-Za-z0-9+/]{43}=\n", a)
    assert a == again
    assert len({a, b, keyless}) == 3


def test_a_bare_request_gets_the_keys_defaults(origins, serve, airlock):
    origin = origins.https(API)
    token = airlock.secret("token", None, "--tenant", "acme")
    server = serve()
    client = key_for(server, "acme", "--policy", airlock.policy_file(credentialed(API)))
    sandbox = create(server, client)
    assert status_of(server, client, sandbox, URL) == 200
    assert origin.last.headers.get("authorization") == f"Bearer {token}"

    server.wait(set_policy(client, sandbox, policy()), client)
    assert status_of(server, client, sandbox, URL) == 403
    server.wait(set_policy(client, sandbox, None), client)
    assert status_of(server, client, sandbox, URL) == 200


def test_a_caller_cannot_go_beyond_the_ceiling(server, airlock):
    def limited(*allow, deny=None, rules=None, **more):
        deny = [selector(API, path_prefix="/v1/keys")] if deny is None else deny
        rules = [credential(API, path_prefix="/v1")] if rules is None else rules
        return policy(API, *allow, deny=deny, rules=rules, **more)

    airlock.secret("token", None, "--tenant", "acme")
    terms = ["--template", "host", "--action", "ping", "--webhook-url", HOOK]
    client = key_for(server, "acme", "--ceiling", airlock.policy_file(limited("*.a.com")), *terms)
    sandbox = create(
        server, client, network_policy=limited("x.a.com"), template="host:latest", actions=[]
    )
    before = good(client.get(f"{sandbox}/network-policy"))

    for cause, document in {
        OTHER: limited(OTHER),
        "default_action": limited(default="allow"),
        "/v1/keys": limited(deny=[]),
        "sends secret token": limited(rules=[credential(API)]),
        "sends secret admin": limited(rules=[credential(API, "admin", path_prefix="/v1")]),
        "own credentials": limited(rules=[]),
        "unopened": limited("x.a.com", exempt=["x.a.com"]),
    }.items():
        created = client.post(SANDBOXES, json={"network_policy": document})
        for response in (created, set_policy(client, sandbox, document)):
            assert cause in refusal(response, 403, "forbidden", "network_policy")
    beyond = {"template": "other", "actions": ["ping", "pay"], "webhook_url": HOOK + "2"}
    for field, value in beyond.items():
        assert HOOK not in refusal(
            client.post(SANDBOXES, json={field: value}), 403, "forbidden", field
        )
    assert len(good(client.get(SANDBOXES))["data"]) == 1
    assert good(client.get(f"{sandbox}/network-policy")) == before


@pytest.mark.parametrize("term", ["--policy", "--ceiling"])
def test_a_webhook_is_no_way_around_a_ceiling(server, airlock, term):
    client = key_for(server, "acme", term, airlock.policy_file(policy(API)))
    body = {"actions": ["ping"], "webhook_url": HOOK}
    for path in (SANDBOXES, "/api/tasks"):
        response = client.post(path, json=body | {"code": "pass"})
        assert "--webhook-url" in refusal(response, 403, "forbidden", "webhook_url")
    create(server, client, actions=["ping"])
    create(server, key_for(server, "acme", name="free"), **body)
    airlock.cli("key", "set", "app", "--webhook-url", HOOK, check=True)
    create(server, client, **body)


def test_a_ceiling_holds_for_the_sandboxes_of_the_tenants_other_keys(server, airlock):
    narrow, wide = key_for(server, "acme", "--allow", API, name="narrow"), key_for(server, "acme")
    good(narrow.get(create(server, wide)))
    sandbox = create(server, wide, network_policy=policy(OTHER))
    command = {"command": ["true"]}
    refusal(narrow.post(f"{sandbox}/commands", json=command), 403, "forbidden", "network_policy")

    airlock.cli("key", "set", "narrow", "--defaults-only", check=True)
    good(narrow.post(f"{sandbox}/commands", json=command))
    create(server, narrow, network_policy=policy(OTHER))


def test_a_keys_template_is_the_tenants_or_else_the_operators(server, airlock):
    import_template(airlock, "tools", "default", "the operator's")
    import_template(airlock, "tools", "owner", "the tenant's")
    digests = set()
    for tenant in ("owner", "guest"):
        client = key_for(server, tenant, "--template", "tools")
        sandbox = good(client.get(create(server, client)))
        assert sandbox["template"] == "tools"
        digests.add(sandbox["template_digest"])
    assert len(digests) == 2
    assert not key_for(server, "guest").post(SANDBOXES, json={"template": "tools"}).is_success


def test_the_quota_on_sandboxes_holds_under_a_race_and_frees_up(server, airlock):
    airlock.cli("tenant", "set", "acme", "--sandboxes", "3", check=True)
    client = key_for(server, "acme")
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda _: client.post(SANDBOXES, json={}), range(8)))
    responses.sort(key=lambda response: response.status_code)
    assert [response.status_code for response in responses] == [202] * 3 + [429] * 5
    assert "quota on sandboxes, which is 3" in refusal(responses[-1], 429, "quota_exceeded")
    assert responses[-1].json()["retryable"] is False
    assert listed(airlock, "tenant")[0]["running"] == 3
    create(server, server.api)

    server.wait(client.delete(f"{SANDBOXES}/{responses[0].json()['sandbox_id']}"), client)
    create(server, client)
    airlock.cli("tenant", "set", "acme", "--sandboxes", "none", check=True)
    create(server, client)


@pytest.mark.parametrize(
    ("option", "quota", "resource", "over"),
    [
        ("--memory", "1G", "memory_mib", 1025),
        ("--vcpu", 2, "vcpu", 3),
        ("--disk", "1G", "disk_mib", 1025),
    ],
)
def test_a_quota_on_size_also_counts_sandboxes_that_name_none(
    server, airlock, option, quota, resource, over
):
    client = key_for(server, "acme")
    airlock.cli("tenant", "set", "acme", option, quota, check=True)
    large = client.post(SANDBOXES, json={"resources": {resource: over}})
    assert resource in refusal(large, 429, "quota_exceeded")
    airlock.cli("tenant", "set", "acme", option, "0", check=True)
    assert resource in refusal(client.post(SANDBOXES, json={}), 429, "quota_exceeded")

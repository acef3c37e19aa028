"""
One tenant tries each row of the route table on another's objects. A new row is tried by itself,
and a new kind of id in a path fails the test until Belongings has one.
"""

import re
import uuid

from support.fixtures_routes import Belongings
from support.policies import credential, policy
from support.scene import API
from support.tenants import good

# Parameters that name nothing of a tenant's. A live action is tried with the tests of tasks.
NEUTRAL = {"port": "8000", "path": "x", "action_id": f"act_{uuid.uuid4()}"}
LISTS = ["/v1/sandboxes", "/v1/secrets", "/v1/templates", "/v1/egress-profiles"]
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def absent(ids):
    """Ids of the same forms, which name nothing."""
    return {
        name: re.sub(UUID, str(uuid.uuid4()), value).replace("victim", "nobody")
        for name, value in ids.items()
    }


def attempt(client, method, path, ids, request):
    """The answer, less what differs between any two, and the ids that it was told."""
    response = client.request(method, path.format(**NEUTRAL, **ids), **request)
    text = response.text
    for name in re.findall(r"{(\w+)}", path):
        text = text.replace(ids.get(name, "\0"), name)
    return response.status_code, re.sub(rf'req_{UUID}|"\d{{4}}-\d\d-\d\dT[^"]*"', "", text)


def all_of(owner):
    inside = ["", "/network-policy", "/processes", "/sessions", "/ports"]
    paths = LISTS + [owner.sandbox + path for path in inside]
    return {path: good(owner.client.get(path)) for path in paths}


def test_no_route_shows_or_changes_what_is_anothers(server, routes, document):
    victim, other = Belongings(server, "victim"), Belongings(server, "other")
    before = all_of(victim)
    # The victim's objects, and then those inside a sandbox as if they were in the caller's own.
    in_own = {"sandbox_id": other.ids["sandbox_id"]}
    nobodys, with_token, tried = absent(victim.ids), server.client(other.token), set()

    for route in routes:
        clients = [other.client] + [with_token] * (route.access == "attach")
        for method, path, operation in document.describing(route):
            tried.add(route)
            request = document.example(operation)
            names = set(re.findall(r"{(\w+)}", path)) - set(NEUTRAL)
            for client in clients:
                for mine in [{}] + [in_own] * ("sandbox_id" in names and len(names) > 1):
                    seen = attempt(client, method, path, victim.ids | mine, request)
                    assert not any(word in seen[1] for word in ["victim", *victim.ids.values()])
                    if not names:
                        continue
                    nothing = attempt(client, method, path, nobodys | mine, request)
                    assert seen == nothing, (method, path)
                    # Anything else would mean that the request never got as far as the lookup.
                    if route.access == "key":
                        makes = (method, path) == ("PUT", "/v1/egress-profiles/{profile}")
                        assert seen[0] == (201 if makes else 404), (method, path, seen)
                    else:
                        assert seen[0] in (400, 401, 403), (method, path, seen)
                    if seen[0] == 201:
                        for ids in (victim.ids, nobodys):
                            good(client.delete(path.format(**ids)))

    assert tried == set(routes)
    assert all_of(victim) == before


def test_every_route_but_the_public_ones_needs_a_credential(server, routes, document):
    ids, stranger = Belongings(server, "victim").ids, server.client(None)
    for route in routes:
        for method, path, operation in document.describing(route):
            status, _ = attempt(stranger, method, path, ids, document.example(operation))
            assert route.access == "public" or status in (400, 401), route
            assert route.access != "key" or status == 401, route
    public = {route.path for route in routes if route.access == "public"}
    assert public == {"/healthz", "/auth/v1/sessions"} | {
        f"/openapi{suffix}.json" for suffix in ("", "-m1", "-full")
    }


def test_a_request_cannot_name_anothers_secret_template_profile_or_replay(server):
    victim, other = Belongings(server, "victim"), server.api
    path, key = "/v1/sandboxes", {"Idempotency-Key": "the same"}
    for reference in (victim.ids["secret"], victim.ids["secret_id"]):
        document = policy(API, rules=[credential(API, reference)])
        operation = server.wait(other.post(path, json={"network_policy": document}))
        assert f"secret {reference} is not set" in operation["terminal_error"]

    template = good(victim.client.get(f"/v1/templates/{victim.ids['template']}"))
    digest = template["variants"][0]["content_hash"]
    for name in (template["name"], digest, f"{template['name']}@{digest}"):
        assert other.post(path, json={"template": name}).status_code == 404
    choice = {"X-Space-Egress-Profiles": f"+{victim.ids['profile']}"}
    assert other.post(path, json={}, headers=choice).status_code == 400
    assert good(victim.client.post(path, headers=key)) != good(other.post(path, headers=key))

"""A key in a query parameter takes the place of the guest's, and never comes back."""

import json
from urllib.parse import parse_qsl, quote

from support import canary
from support.absence import canaries_in
from support.clients import each_pairing, refusal
from support.messages import Response
from support.policies import METHODS, policy
from support.scene import API


def keyed(parameter="appid", **fields):
    rule = {
        "rule_id": "api",
        "destination": {"exact_host": API, "path_prefix": "/v1"},
        "credential_query_bindings": [
            {"parameter_name": parameter, "credential_reference_id": "token"}
        ],
        "supported_http_methods": METHODS,
    }
    return policy(API, rules=[rule | fields])


SPELLINGS = ["appid", "APPID", "%61ppid", "app_id", "app.id", "+appid", "appid[0]", "appid%00x"]


def test_it_replaces_the_guests_in_any_spelling(scene):
    """Even where the guest may bring other credentials."""
    s = scene(policy=keyed(foreign_credentials="allow"))
    client = s.connect()
    for name in SPELLINGS:
        for query in [f"{name}=mine&q=1", f"q=1;{name}=mine", f"{name}&q=1&{name}=mine"]:
            assert client.get(f"/v1/x?{query}").status == 200
            assert s.origin.last.target == f"/v1/x?appid={s.token}&q=1"
    client.get("/v1")
    assert s.origin.last.target == f"/v1?appid={s.token}"


def test_it_goes_only_where_the_rule_says(scene, airlock, origins):
    plain = origins.http(API)
    s = scene(policy=keyed())
    s.connect().get("/v2?appid=mine&q=1")
    assert s.origin.last.target == "/v2?q=1"
    s.connect("plain").get("/v1")
    assert plain.last.target == "/v1"
    airlock.secret("token", "x" * 3000)
    assert "too long for a URL" in refusal(s.connect().get("/v1"))["reason"]
    airlock.cli("secret", "rm", "token", check=True)
    assert "token is not set" in refusal(s.connect().get("/v1"))["reason"]
    assert len(s.origin.requests) == 1


def redirect(request):
    if request.path == "/v1/old":
        query = request.target.partition("?")[2]
        return Response(status=302, headers={"location": f"/v1/new?{query}"})
    echoes = [request.target, quote(request.target, safe=""), parse_qsl(request.target)]
    return Response(json.dumps(echoes), headers={"link": f"<{request.target}>"})


@each_pairing
def test_redirects_echoes_and_the_log_do_not_show_it(scene, airlock, way, upstream):
    core = canary()
    s = scene(redirect, upstream, keyed(), token=f"{core}/+= &#\u00e9")
    version = "--http2" if way == "http2" else "--http1.1"
    shown = s.curl(version, "-iL", "--trace-ascii", "/tmp/trace", f"https://{API}/v1/old?q=1")
    assert [r.path for r in s.origin.requests] == ["/v1/old", "/v1/new"]
    for request in s.origin.requests:
        assert parse_qsl(request.target.partition("?")[2]) == [("appid", s.token), ("q", "1")]
    assert "/v1/new?appid=****" in shown.stdout
    assert core not in shown.stdout
    assert canaries_in(s.sandbox) == set()
    records = s.audit(kind="http")
    assert [(r["path"], r["credential_rule"], r["secret"]) for r in records] == [
        ("/v1/old", "api", "token"),
        ("/v1/new", "api", "token"),
    ]
    assert core not in json.dumps(airlock.audit())

"""On a credentialed host, the guest cannot act under an account of its own."""

import pytest

from support import wait_until
from support.clients import UPGRADE, each_tls_way, each_way
from support.policies import credential, credentialed, policy
from support.scene import API, OTHER

KEY = "guests-own-key"
HEADERS = {
    "authorization": f"Bearer {KEY}",
    "proxy-authorization": f"Basic {KEY}",
    "cookie": f"session={KEY}",
    "x-api-key": KEY,
    "x_api_key": KEY,  # the same, to a CGI-style server
    "api-key": KEY,
    "x-goog-api-key": KEY,
    "x-auth-token": KEY,
    "private-token": KEY,
}
QUERIES = {
    f"api_key={KEY}": "",
    f"a=1&access_token={KEY}&b=%2F+": "a=1&b=%2F+",
    f"key={KEY}&key={KEY}&monkey=1": "monkey=1",
    f"API_KEY={KEY}&a": "a",
    f"api%5Fkey={KEY}&a=": "a=",
    f"a=1&%61ccess_token={KEY}": "a=1",
}


@each_way
@pytest.mark.parametrize("path", ["/v1/matched", "/unmatched"])
def test_its_headers_never_arrive(scene, way, path):
    s = scene(upstream=way, policy=credentialed(API, path_prefix="/v1"))
    client = s.connect(way)
    twice = [*HEADERS.items(), *HEADERS.items(), ("x-kept", "yes")]
    assert client.request("POST", path, twice, b"body", trailers=HEADERS).status in (200, 400)
    assert s.connect(way).request("POST", path, twice, b"body").status == 200
    if way != "http2":
        assert client.get(path, HEADERS | UPGRADE).status == 200
    assert KEY not in str(s.origin.requests)
    assert s.origin.requests[0].headers.get("x-kept") == "yes"


@each_way
def test_its_query_fields_never_arrive_and_the_rest_are_untouched(scene, way):
    s = scene(upstream=way)
    client = s.connect(way)
    for sent, kept in QUERIES.items():
        assert client.get(f"/path?{sent}").status == 200
        assert s.origin.last.target.removeprefix("/path").removeprefix("?") == kept
    client.get(f"/path?a=1;api_key={KEY}")
    assert KEY not in s.origin.last.target


@each_tls_way
def test_a_header_that_a_rule_binds_is_a_credential_too(scene, way):
    binding = {"header_name": "x-unusual"}
    s = scene(policy=credentialed(API, path_prefix="/v1", binding=binding))
    s.connect(way).request(
        "POST", "/unmatched", {"x-unusual": KEY}, b"x", trailers={"x-unusual": KEY}
    )
    assert s.origin.last.body == b"x"
    assert KEY not in str(s.origin.last)


def test_another_port_of_the_host_is_guarded_too(scene, origins):
    origin = origins.https(API, port=8443)
    s = scene(policy=policy({"domain": API, "ports": [443, 8443]}, rules=[credential(API)]))
    s.connect(port=8443).get("/", HEADERS)
    assert KEY not in str(origin.last)


@each_tls_way
def test_a_presigned_download_can_be_allowed(scene, way):
    s = scene(policy=credentialed(API, path_prefix="/v1", foreign_credentials="allow"))
    target = f"/files/1?X-Amz-Credential={KEY}&X-Amz-Signature=abc&access_token={KEY}"
    assert s.connect(way).get(target, {"authorization": KEY, "cookie": KEY}).status == 200
    seen = s.origin.last
    assert (seen.target, seen.headers.get("authorization"), seen.headers.get("cookie")) == (
        target,
        KEY,
        KEY,
    )


def test_a_host_without_a_credential_rule_is_not_guarded(scene, origins):
    origin = origins.https(OTHER)
    s = scene(policy=credentialed(API, OTHER))
    s.connect(host=OTHER).get(f"/?api_key={KEY}", {"authorization": KEY})
    assert (origin.last.target, origin.last.headers.get("authorization")) == (
        f"/?api_key={KEY}",
        KEY,
    )


@each_tls_way
def test_trailers_that_come_late_are_guarded_too(scene, way):
    s = scene()
    client = s.connect(way)
    if way == "http1":
        exchange = client.send("PUT", "/", {"transfer-encoding": "chunked"})
    else:
        exchange = client.open(client.pseudo("PUT"), end=False)
        client.flush()
    wait_until(lambda: s.origin.requests, "the head to be passed on")
    if way == "http1":
        client.write(f"0\r\nx-api-key: {KEY}\r\nx-kept: yes\r\n\r\n".encode())
    else:
        client.state.send_headers(exchange, [("x-api-key", KEY), ("x-kept", "yes")], True)
    assert client.response(exchange).status == 200
    assert s.origin.last.trailers == [("x-kept", "yes")]


def test_the_log_names_what_was_removed(scene):
    s = scene()
    s.connect().get(f"/?page=2&token={KEY}", {"authorization": KEY, "cookie": KEY})
    (record,) = s.audit(kind="http")
    assert record["reason"] == "removed from the request: cookie, token"

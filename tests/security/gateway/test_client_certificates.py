"""A client certificate is shown for the requests that its rule matches, and for no others."""

import ssl

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from support import canary, wait_until
from support.absence import canaries_in
from support.ca import Authority
from support.clients import refusal
from support.messages import Response
from support.policies import policy
from support.scene import API

RULE = {
    "rule_id": "mtls",
    "destination": {"exact_host": API, "path_prefix": "/private"},
    "client_certificate": {"credential_reference_id": "token"},
    "supported_http_methods": ["GET"],
}
POLICY = policy(API, rules=[RULE])


class Guarded:
    """An origin that asks for a certificate, and answers with the name in it."""

    def __init__(self, origins, folder, http2=False, version=None, mode=ssl.CERT_OPTIONAL):
        root = Authority(folder / "root", "Clients")
        self.issuer = Authority(folder / "issuer", "Client issuer", root)
        context = origins.ca.server_context(API, alpn=["h2" if http2 else "http/1.1"])
        context.load_verify_locations(root.path)
        context.verify_mode = mode
        context.maximum_version = version or ssl.TLSVersion.TLSv1_3
        self.server = origins.https(API, self.answer, tls=context)
        self.echo = ""

    def issue(self, name, key=None):
        paths = self.issuer.issue(subject=name, key=key, usage=ExtendedKeyUsageOID.CLIENT_AUTH)
        return [path.read_text() for path in paths]

    def bundle(self, name):
        return "".join(self.issue(name))

    def answer(self, request):
        shown = self.server.connections[request.connection].getpeercert()
        name = shown["subject"][0][0][1] if shown else "nobody"
        closes = request.target.endswith("?close") and request.version == "1.1"
        return Response(name + self.echo, headers={"connection": "close"} if closes else {})

    def is_closed(self, request):
        return self.server.connections[request.connection].fileno() < 0


@pytest.mark.parametrize(
    ("http2", "version"),
    [(False, ssl.TLSVersion.TLSv1_2), (False, ssl.TLSVersion.TLSv1_3), (True, None)],
)
def test_no_connection_or_session_serves_another_request(scene, origins, tmp_path, http2, version):
    origin = Guarded(origins, tmp_path, http2, version)
    client = scene(None, None, POLICY, origin.bundle("robot")).connect()
    for suffix in ["", "", "?close", "?close", ""]:
        assert client.get(f"/private{suffix}").body == b"robot"
        assert client.get(f"/public{suffix}").body == b"nobody"
        assert client.request("DELETE", "/private").body == b"nobody"
    private = origin.server.requests[::3]
    assert private[0].connection == private[1].connection
    assert private[-1].resumed == (not http2)


@pytest.mark.parametrize("how", ["removed", "rebound", "rule"])
def test_revocation_ends_its_connections_and_sessions(scene, airlock, origins, tmp_path, how):
    origin = Guarded(origins, tmp_path)
    bundle = origin.bundle("robot")
    client = scene(None, None, POLICY, bundle).connect()
    client.get("/private?close")
    client.get("/private")
    used = origin.server.last
    assert used.resumed and not origin.is_closed(used)

    def set_policy(document):
        airlock.cli("policy", "set", "latest", airlock.policy_file(document), check=True)

    if how == "removed":
        airlock.cli("secret", "rm", "token", check=True)
    elif how == "rebound":
        airlock.secret("token", bundle, "--host", "other.example.com")
    else:
        set_policy(policy(API))
    answer = client.get("/private")
    assert answer.body == b"nobody" if how == "rule" else "token" in refusal(answer)["reason"]

    airlock.secret("token", bundle, "--host", API)
    set_policy(POLICY)
    assert client.get("/private").body == b"robot"
    assert origin.server.last.connection != used.connection
    assert not origin.server.last.resumed
    wait_until(lambda: origin.is_closed(used))


def test_a_new_one_is_used_at_once_and_no_key_comes_in(scene, airlock, origins, tmp_path):
    origin = Guarded(origins, tmp_path, mode=ssl.CERT_REQUIRED)
    s = scene(None, None, POLICY, origin.bundle("robot"))
    assert s.curl(f"https://{API}/private").stdout == "robot"
    assert s.connect().get("/public").status == 502

    chain, key = origin.issue("rsa", rsa.generate_private_key(65537, 2048))
    comment = canary()
    airlock.secret("token", f"{key}{comment}\n{chain}")
    origin.echo = f"\n{chain}{key}{comment}"
    shown = s.curl(f"https://{API}/private").stdout
    assert shown.startswith(f"rsa\n{chain}-----BEGIN PRIVATE KEY-----\n****")
    assert not any(line in shown for line in key.splitlines()[1:-2])
    assert canaries_in(s.sandbox) == set()
    records = s.audit(kind="http", path="/private")
    assert [(r["credential_rule"], r["secret"]) for r in records] == [("mtls", "token")] * 2


def test_a_bad_bundle_is_explained(scene, airlock, origins, tmp_path):
    origin = Guarded(origins, tmp_path)
    chain, key = origin.issue("robot")
    encrypted = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"password"),
    )
    client = scene(None, None, POLICY).connect()
    for bundle, cause in [
        (key, "no certificate"),
        (chain, "no unencrypted private key"),
        (chain + encrypted.decode(), "no unencrypted private key"),
        (chain + origin.issue("other")[1], "not its first certificate's"),
        ("".join(origin.issue("weak", rsa.generate_private_key(65537, 1024))), "too weak"),
    ]:
        airlock.secret("token", bundle)
        assert cause in refusal(client.get("/private"))["reason"]
    assert origin.server.requests == []

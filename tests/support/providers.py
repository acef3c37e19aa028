"""Asks airlock-provider as the vault does, and plays the services that it asks in turn."""

import base64
import contextlib
import datetime
import json
import socket
import ssl
import struct
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support import PATIENCE, canary, machine, wait_until
from support.messages import Response
from support.vault import Channel, frame, sized

# src/wire/source.h and src/base/err.h
KINDS = ["file", "command", "aws-secrets-manager", "hashicorp-vault", "oauth2", "github-app"]
PARTS = [
    *("target", "field", "client_id", "client_secret", "client_auth", "refresh_token", "scope"),
    *("audience", "resource", "app_id", "installation_id", "private_key", "repositories"),
    "permissions",
]
CODES = ["failed", "invalid", "not found", "denied", "limit", "timeout", "unavailable"]


def source(kind, target, **parts):
    parts = {PARTS.index(name): text for name, text in (parts | {"target": str(target)}).items()}
    encoded = (bytes([part]) + sized(text, 2) for part, text in sorted(parts.items()) if text)
    return bytes([1, 1 + KINDS.index(kind)]) + b"".join(encoded)


class Answer(NamedTuple):
    value: str
    expires: float
    refresh_token: str
    code: str | None
    error: str


class Provider(Channel):
    """One run of the program, under the settings that the test's `airlock run` would have."""

    def __init__(self, airlock, encoded, login="", limit_ms=0):
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        with theirs, (airlock.folder / "provider.log").open("ab") as log:
            program = airlock.stage.bin / "airlock-provider"
            self.process = airlock.spawn([program], stdin=theirs, stdout=log, stderr=log)
        given = ["--resolver", airlock.resolver, *airlock.options]
        settings = sized("", 4) + (len(given) // 2).to_bytes(4)
        settings += b"".join(sized(str(word).removeprefix("--"), 4) for word in given)
        body = sized(encoded, 2) + sized(login, 2) + sized(settings, 4) + limit_ms.to_bytes(4)
        self.send(frame(1, body))

    def answer(self):
        with self.sock:
            _, body = self.receive()
            assert self.process.wait(PATIENCE) == 0

        def text(rest):
            end = 2 + int.from_bytes(rest[:2])
            return rest[2:end].decode(errors="surrogateescape"), rest[end:]

        value, body = text(body)
        refresh_token, rest = text(body[8:])
        error, _ = text(rest[1:])
        assert bool(value) != bool(error)
        assert "canary-" not in error
        expires = struct.unpack_from(">Q", body)[0] / 1000
        return Answer(value, expires, refresh_token, CODES[rest[0]] if error else None, error)


def ask(airlock, encoded, **request):
    return Provider(airlock, encoded, **request).answer()


def reply(status=200, **members):
    return Response(json.dumps(members), status, {"content-type": "application/json"})


def rfc3339(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Gate:
    """Holds back an origin's answers until it is opened."""

    def __init__(self, origin):
        self.origin, self.handle, self.opened = origin, origin.handler, threading.Event()
        self.open, origin.handler = self.opened.set, self.hold

    def hold(self, request):
        self.opened.wait(PATIENCE)
        return self.handle(request)

    def await_request(self):
        wait_until(lambda: self.origin.requests, "a request to be held")


class TokenServer:
    """RFC 6749's token endpoint. Each refresh token works once. `issued` are the access tokens."""

    HOST = "login.example.com"
    URL = f"https://{HOST}/oauth/token"

    def __init__(self, origins, lifetime=3600):
        self.client_id, self.client_secret = "my client:1", canary() + " &=+%é"
        self.refresh_token, self.lifetime, self.issued = canary() + "/+=", lifetime, []
        self.origin = origins.https(self.HOST, self.handle)

    def document(self, refreshing=False):
        """For `--type oauth2`."""
        client = {"client_id": self.client_id, "client_secret": self.client_secret}
        client |= {"refresh_token": self.refresh_token} if refreshing else {}
        return json.dumps({"token_url": self.URL} | client)

    def handle(self, request):
        assert (request.method, request.target) == ("POST", "/oauth/token")
        assert request.headers.get("content-type") == "application/x-www-form-urlencoded"
        self.form = dict(urllib.parse.parse_qsl(request.body.decode(), strict_parsing=True))
        client = self.form.get("client_id"), self.form.get("client_secret")
        if basic := request.headers.get("authorization"):
            assert "client_secret" not in self.form
            pair = base64.b64decode(basic.removeprefix("Basic "), validate=True).decode()
            client = tuple(map(urllib.parse.unquote_plus, pair.split(":")))
        if client != (self.client_id, self.client_secret):
            return reply(401, error="invalid_client", error_description=f"not {client}")
        if self.form["grant_type"] == "refresh_token":
            if self.form["refresh_token"] != self.refresh_token:
                return reply(400, error="invalid_grant", error_description=str(self.form))
            self.refresh_token = canary()
        else:
            assert self.form["grant_type"] == "client_credentials"
        self.issued.append(canary())
        return reply(
            access_token=self.issued[-1],
            token_type="Bearer",
            expires_in=self.lifetime,
            refresh_token=self.refresh_token,
        )


def rsa_key(bits=2048):
    return rsa.generate_private_key(65537, bits)


def pem(key, form=serialization.PrivateFormat.TraditionalOpenSSL, passphrase=None):
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else None
    encoding = serialization.Encoding.PEM
    return key.private_bytes(encoding, form, lock or serialization.NoEncryption()).decode()


class GitHub:
    """Gives installation 42 of app 7 a token, for a JWT that GitHub's rules would accept."""

    def __init__(self, origins, key, host="api.github.com", base=""):
        self.key, self.base, self.issued = key, base, []
        self.origin = origins.https(host, self.handle)

    def verify(self, jwt):
        assert not set(jwt) & set("+/=")
        head, claims, signature = (base64.urlsafe_b64decode(p + "==") for p in jwt.split("."))
        signed = jwt.rpartition(".")[0].encode()
        try:
            self.key.public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            return False
        claims, now = json.loads(claims), time.time()
        timely = claims["iat"] <= now < claims["exp"] <= now + 600
        return json.loads(head)["alg"] == "RS256" and claims["iss"] in (7, "Iv1.seven") and timely

    def handle(self, request):
        assert request.method == "POST" and request.headers.get("user-agent")
        if not self.verify(request.headers.get("authorization").removeprefix("Bearer ")):
            return reply(401, message="A JSON web token could not be decoded")
        if request.target != f"{self.base}/app/installations/42/access_tokens":
            return reply(404, message="Not Found")
        self.asked, self.expires = json.loads(request.body), int(time.time()) + 3600
        self.issued.append(canary())
        return reply(201, token=self.issued[-1], expires_at=rfc3339(self.expires))


class SecretsManager:
    """GetSecretValue, for a request whose signature is the one that botocore computes."""

    REGION = "eu-west-1"
    KEY_ID = "AKIDEXAMPLE"

    def __init__(self, origins, token=None):
        self.secret_key, self.token, self.secrets = canary(), token, {}
        self.login = ":".join(filter(None, [self.KEY_ID, self.secret_key, token]))
        self.origin = origins.https(f"secretsmanager.{self.REGION}.amazonaws.com", self.handle)

    def put(self, name, **members):
        arn = f"arn:aws:secretsmanager:{self.REGION}:123456789012:secret:{name}-AbC123"
        self.secrets[arn] = members
        return arn

    def expected(self, request):
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        names = [n for n, _ in request.headers if n.startswith(("x-amz-", "host", "content-type"))]
        fields = {name: request.headers.get(name) for name in names}
        copy = AWSRequest("POST", f"https://{fields['host']}{request.target}", fields, request.body)
        copy.context["timestamp"] = fields["x-amz-date"]
        auth = SigV4Auth(Credentials(self.KEY_ID, self.secret_key), "secretsmanager", self.REGION)
        signature = auth.signature(auth.string_to_sign(copy, auth.canonical_request(copy)), copy)
        scope, signed = auth.scope(copy), ";".join(sorted(names))
        return f"AWS4-HMAC-SHA256 Credential={scope},SignedHeaders={signed},Signature={signature}"

    def handle(self, request):
        fields = request.headers
        assert fields.get("x-amz-target") == "secretsmanager.GetSecretValue"
        assert fields.get("content-type") == "application/x-amz-json-1.1"
        sent = datetime.datetime.strptime(fields.get("x-amz-date"), "%Y%m%dT%H%M%S%z").timestamp()
        if fields.get("x-amz-security-token") != self.token:
            return reply(400, __type="UnrecognizedClientException")
        authorization = fields.get("authorization").replace(", ", ",")
        if authorization != self.expected(request) or abs(sent - time.time()) > 300:
            kind = "com.amazon.coral.service#InvalidSignatureException"
            return reply(400, __type=kind, message=str(fields))
        arn = json.loads(request.body)["SecretId"]
        if arn not in self.secrets:
            return reply(400, __type="ResourceNotFoundException")
        return reply(ARN=arn, VersionStages=["AWSCURRENT"], **self.secrets[arn])


class HashiCorp(contextlib.ExitStack):
    """The real server, in development mode. It has KV version 2 at secret/ and 1 at old/."""

    def __init__(self, folder):
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address, self.token = f"127.0.0.1:{self.port}", canary()
        self.ca = folder / "vault-ca.pem"
        argv = [machine.need("vault"), "server", "-dev-tls", "-dev-no-store-token"]
        argv += [f"-dev-tls-cert-dir={folder}", f"-dev-listen-address={self.address}"]
        env = {"HOME": str(folder), "VAULT_DEV_ROOT_TOKEN_ID": self.token}
        env |= {"AWS_EC2_METADATA_DISABLED": "true", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
        log = self.enter_context((folder / "log").open("wb"))
        self.process = self.enter_context(subprocess.Popen(argv, env=env, stdout=log, stderr=log))
        self.callback(self.process.kill)
        try:
            wait_until(self._ready, "Vault to start")
            self.call("sys/mounts/old", type="kv", options={"version": "1"})
        except BaseException:
            self.close()
            raise

    def _ready(self):
        assert self.process.poll() is None, (self.ca.parent / "log").read_text()
        with contextlib.suppress(OSError):
            return self.call("secret/data/ready", data={"a": "b"})
        return None

    def url(self, path):
        return f"https://{self.address}/v1/{path}"

    def call(self, path, **body):
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        fields = {"X-Vault-Token": self.token}
        request = urllib.request.Request(self.url(path), json.dumps(body).encode(), fields)
        with opener.open(request, timeout=PATIENCE) as response:
            return json.loads(response.read() or "{}")

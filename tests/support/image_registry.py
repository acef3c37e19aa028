"""Images, Debian's docker-registry to hold them, and a token service that it trusts."""

import base64
import contextlib
import gzip
import hashlib
import http.client
import io
import json
import platform
import socket
import ssl
import subprocess
import tarfile
import time
import urllib.parse

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from support import machine, wait_until
from support.http_server import HttpServer
from support.messages import Response

USER, PASSWORD = "reader", "canary-registry-password"
PASSWORD_BCRYPT = "$2b$04$d7Ie2Ca1oZBpouBEhViAvei/7HARwBjBZ/kMvO2SwQpOWoQCXTb6m"
LOGIN = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
TYPES = {
    "oci": {
        "index": "application/vnd.oci.image.index.v1+json",
        "manifest": "application/vnd.oci.image.manifest.v1+json",
        "config": "application/vnd.oci.image.config.v1+json",
        "layer": "application/vnd.oci.image.layer.v1.tar+gzip",
    },
    "docker": {
        "index": "application/vnd.docker.distribution.manifest.list.v2+json",
        "manifest": "application/vnd.docker.distribution.manifest.v2+json",
        "config": "application/vnd.docker.container.image.v1+json",
        "layer": "application/vnd.docker.image.rootfs.diff.tar.gzip",
    },
}


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def tar_of(files):
    """From names and contents. Every file is executable."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


class Image:
    """`blobs` and `manifests` map digests to bytes; `top` is the last document added."""

    def __init__(self, style="oci"):
        self.types, self.blobs, self.manifests = TYPES[style], {}, {}
        self.top, self.layers = None, []

    def _keep(self, shelf, kind, data):
        shelf[digest(data)] = data
        return {"mediaType": self.types[kind], "digest": digest(data), "size": len(data)}

    def _document(self, kind, **fields):
        self.top = json.dumps(
            {"schemaVersion": 2, "mediaType": self.types[kind], **fields}
        ).encode()
        return self._keep(self.manifests, kind, self.top)

    def manifest(self, *layers, architecture=ARCHITECTURE, size_error=0, **config):
        """Each layer is as for tar_of(). Returns a descriptor for index()."""
        tars = [tar_of(files) for files in layers]
        where = {"os": "linux", "architecture": architecture}
        root = {"type": "layers", "diff_ids": [digest(tar) for tar in tars]}
        text = json.dumps({**where, "config": config, "rootfs": root}).encode()
        self.layers = [self._keep(self.blobs, "layer", gzip.compress(t, 1, mtime=0)) for t in tars]
        self.layers[-1]["size"] += size_error
        config = self._keep(self.blobs, "config", text)
        return self._document("manifest", config=config, layers=self.layers) | {"platform": where}

    def index(self, *manifests):
        self._document("index", manifests=manifests)

    def answer(self, request):
        """As a registry with no login would."""
        name = request.path.rpartition("/")[2]
        found = (self.blobs | self.manifests).get(name) if ":" in name else self.top
        return Response(found) if found is not None else Response(status=404)


def _base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class TokenService(HttpServer):
    """Anyone may pull what is under public/; the rest takes the login."""

    def __init__(self, ca):
        super().__init__(self._answer, ca.server_context("127.0.0.1"))
        self._key = ec.generate_private_key(ec.SECP256R1())
        certificate = x509.load_pem_x509_certificate(ca.issue(key=self._key)[0].read_bytes())
        der = certificate.public_bytes(serialization.Encoding.DER)
        self._header = {"typ": "JWT", "alg": "ES256", "x5c": [base64.b64encode(der).decode()]}

    def token(self, repository, actions, audience="registry"):
        now = int(time.time())
        claims = {"iss": "tests", "aud": audience, "nbf": now - 60, "exp": now + 600}
        claims["access"] = [{"type": "repository", "name": repository, "actions": actions}]
        text = ".".join(_base64url(json.dumps(part).encode()) for part in (self._header, claims))
        r, s = utils.decode_dss_signature(self._key.sign(text.encode(), ec.ECDSA(hashes.SHA256())))
        return f"{text}.{_base64url(r.to_bytes(32, 'big') + s.to_bytes(32, 'big'))}"

    def _answer(self, request):
        query = dict(urllib.parse.parse_qsl(request.target.partition("?")[2]))
        repository, login = query["scope"].split(":")[1], request.headers.get("authorization")
        if login not in (None, LOGIN):
            return Response(f"no such login: {login}", 401)
        actions = ["pull"] if login or repository.startswith("public/") else []
        return Response(json.dumps({"token": self.token(repository, actions, query["service"])}))


class Registry(contextlib.ExitStack):
    """`auth` is None, "basic" or "token". Without `ca` there is no TLS."""

    def __init__(self, folder, ca=None, auth=None):
        super().__init__()
        program = machine.need("docker-registry")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address, self.ca, self.tokens = f"127.0.0.1:{self.port}", ca, None
        self.folder, self.log = folder, folder / "registry.txt"
        (folder / "registry.yml").write_text(json.dumps(self._settings(auth)))
        log = self.enter_context(self.log.open("wb"))
        command = [program, "serve", folder / "registry.yml"]
        child = self.enter_context(subprocess.Popen(command, stdout=log, stderr=log, env={}))
        self.callback(child.kill)
        wait_until(lambda: "listening on" in self.log.read_text() or child.poll(), "the registry")

    def _settings(self, auth):
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "storage")}},
            "http": {"addr": self.address},
        }
        if self.ca:
            certificate, key = self.ca.issue("127.0.0.1", "registry-1.docker.io")
            settings["http"]["tls"] = {"certificate": str(certificate), "key": str(key)}
        if auth == "basic":
            logins = self.folder / "htpasswd"
            logins.write_text(f"{USER}:{PASSWORD_BCRYPT}\n")
            settings["auth"] = {"htpasswd": {"realm": "tests", "path": str(logins)}}
        if auth == "token":
            self.tokens = self.enter_context(contextlib.closing(TokenService(self.ca)))
            token = {"service": "registry", "issuer": "tests", "rootcertbundle": str(self.ca.path)}
            token["realm"] = f"https://127.0.0.1:{self.tokens.port}/token"
            settings["auth"] = {"token": token}
        return settings

    def _send(self, method, url, body, headers):
        if self.ca:
            context = ssl.create_default_context(cafile=self.ca.path)
            connection = http.client.HTTPSConnection(self.address, context=context)
        else:
            connection = http.client.HTTPConnection(self.address)
        with contextlib.closing(connection):
            connection.request(method, url, body, headers)
            response = connection.getresponse()
            assert response.status < 300, response.read()
            return response.headers["location"]

    def push(self, repository, tag, image):
        token = self.tokens and self.tokens.token(repository, ["pull", "push"])
        login = {"authorization": f"Bearer {token}" if token else LOGIN}
        for name, data in image.blobs.items():
            upload = self._send("POST", f"/v2/{repository}/blobs/uploads/", b"", login)
            self._send("PUT", f"{upload}&digest={name}", data, login)
        for name, data in [*image.manifests.items(), (tag, image.top)]:
            kind = {"content-type": json.loads(data)["mediaType"]}
            self._send("PUT", f"/v2/{repository}/manifests/{name}", data, login | kind)
        return f"{self.address}/{repository}:{tag}"

    def stored(self, name):
        """The file that holds a blob."""
        digits = name.removeprefix("sha256:")
        return (
            self.folder / "storage/docker/registry/v2/blobs/sha256" / digits[:2] / digits / "data"
        )

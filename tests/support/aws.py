"""MinIO, AWS's rules and signatures, and AWS's clients in a sandbox."""

import contextlib
import hashlib
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

from support import canary, machine, wait_until
from support.policies import METHODS, policy, selector

WILDCARD = "*.amazonaws.com"
STAND_IN = "sk_airlock_placeholder"
KEY_ID = "AKIAAIRLOCKTESTS"
BUCKET = "things"
S3, STS = "s3.us-east-1.amazonaws.com", "sts.us-east-1.amazonaws.com"
OWN = "minio.example.com"


def rule(
    host=WILDCARD, services=("s3", "sts"), regions=("us-east-1",), mint=(), secret="aws", **fields
):
    terms = {"services": list(services), "regions": list(regions), "allow_minting": list(mint)}
    return {
        "rule_id": secret,
        "destination": {"wildcard_host" if "*" in host else "exact_host": host},
        "aws_sigv4": {"credential_reference_id": secret, **terms},
        "supported_http_methods": METHODS,
        **fields,
    }


def signing(host=WILDCARD, **terms):
    """Allows the host, and signs for it with the secret called "aws"."""
    return policy(selector(host), rules=[rule(host, **terms)])


def authorization(service, region="us-east-1", key=STAND_IN):
    """What a client would send, but for the signature, which the gateway does not read."""
    scope = f"{key}/20260101/{region}/{service}/aws4_request"
    return {
        "authorization": f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"
    }


def assert_signed(request, secret, service, region="us-east-1"):
    """As botocore signs it, for any service but S3."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    form = rf"AWS4-HMAC-SHA256 Credential={KEY_ID}/\d{{8}}/{region}/{service}/aws4_request, "
    value = request.headers.get("authorization")
    names, signature = re.fullmatch(form + r"SignedHeaders=(\S+), Signature=(\w+)", value).groups()
    headers = {name: request.headers.get(name) for name in names.split(";")}
    assert {"host", *(n for n, _ in request.headers if n.startswith("x-amz-"))} <= set(headers)
    assert headers.get("x-amz-content-sha256") in (None, hashlib.sha256(request.body).hexdigest())
    theirs = AWSRequest(
        request.method, f"https://{headers['host']}{request.target}", headers, request.body
    )
    theirs.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(KEY_ID, secret), service, region)
    text = signer.string_to_sign(theirs, signer.canonical_request(theirs))
    assert signature == signer.signature(text, theirs)


class Minio(contextlib.ExitStack):
    """Plays S3, STS and OWN. `s3` is a client outside any sandbox, and `secret` its key."""

    HOSTS = (S3, f"{BUCKET}.{S3}", "s3.amazonaws.com", f"{BUCKET}.s3.amazonaws.com", STS, OWN)

    def __init__(self, folder, ca):
        super().__init__()
        self.secret, self.ca = canary(), ca
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        certs = folder / "certs"
        certs.mkdir()
        issued = ca.issue("127.0.0.1", *self.HOSTS)
        for source, name in zip(issued, ("public.crt", "private.key"), strict=True):
            shutil.copy(source, certs / name)
        env = {
            "HOME": str(folder),
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_DOMAIN": f"{S3},s3.amazonaws.com",
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_UPDATE": "off",
        }
        where = ["--address", f"127.0.0.1:{self.port}", "--certs-dir", certs, folder / "data"]
        process = subprocess.Popen([machine.need("minio"), "server", "--quiet", *where], env=env)
        self.callback(process.wait)
        self.callback(process.kill)
        self.s3 = self.client("s3")
        wait_until(lambda: process.poll() is not None or self._make_bucket(), "MinIO")
        assert process.poll() is None

    def client(self, service):
        import botocore.config
        import botocore.session

        session = botocore.session.Session()
        for name in ("config_file", "credentials_file"):
            session.set_config_variable(name, os.devnull)
        config = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={})
        return session.create_client(
            service,
            "us-east-1",
            endpoint_url=f"https://127.0.0.1:{self.port}",
            verify=str(self.ca.path),
            aws_access_key_id=KEY_ID,
            aws_secret_access_key=self.secret,
            config=config,
        )

    def _make_bucket(self):
        from botocore.exceptions import BotoCoreError, ClientError

        with contextlib.suppress(BotoCoreError, ClientError):
            return self.s3.create_bucket(Bucket=BUCKET)

    def read(self, key):
        return self.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def route(self, origins):
        for host in self.HOSTS:
            origins.route(host, 443, self.port)


CLI = ("/opt/aws/bin/python", "-I", "/opt/aws/bin/aws")


def cli_options():
    """For a sandbox that runs CLI, which is conda-forge's build."""
    prefix = Path(machine.need("aws", path=machine.CACHE / "conda/bin")).parent.parent
    return ["--mount", f"{prefix}:/opt/aws", "--env", "AWS_PAGER="]


def use_boto3(sandbox):
    """Gives the sandbox client(service), and error_of(call, **arguments)."""
    sandbox.eval("""
        import boto3, botocore.config, botocore.exceptions, hashlib, io, os

        def client(service, region=None, **config):
            config = botocore.config.Config(retries={"total_max_attempts": 1}, **config)
            return boto3.client(service, region, config=config)

        def error_of(call, **arguments):
            try:
                call(**arguments)
            except botocore.exceptions.ClientError as error:
                return str(error)
    """)
    return sandbox


def assert_absent(sandbox, *secrets):
    """From the files, memory and environments there. The search knows only their shapes."""
    search = Path(__file__).parent.parent / "security/canary_search.py"
    sandbox.eval(search.read_text())
    found = sandbox.eval("""
        CANARY = re.compile(rb"canary-[0-9a-f]{32}|eyJ[\\w.-]{100,}")
        UNSEARCHED.add("opt/aws")
        sorted(in_files("/") | in_every_process(in_memory) | in_every_process(in_arguments_and_environment))
    """)
    assert not [text for text in found for secret in secrets if secret in text]

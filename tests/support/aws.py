"""AWS's rules and signatures, and AWS's clients in a sandbox."""

import hashlib
import re
from pathlib import Path

from support import machine
from support.absence import DECOY
from support.policies import METHODS, policy, selector
from support.s3 import BUCKET, KEY_ID

WILDCARD = "*.amazonaws.com"
STAND_IN = "sk_airlock_placeholder"
S3, STS = "s3.us-east-1.amazonaws.com", "sts.us-east-1.amazonaws.com"
OWN = "minio.example.com"
MINIO_HOSTS = (S3, f"{BUCKET}.{S3}", "s3.amazonaws.com", f"{BUCKET}.s3.amazonaws.com", STS, OWN)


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
    sandbox.eval(search.read_text(), decoy=DECOY)
    found = sandbox.eval("""
        CANARY = re.compile(rb"canary-[0-9a-f]{32}|eyJ[\\w.-]{100,}")
        UNSEARCHED.add("opt/aws")
        in_files("/") | in_every_process(in_memory) | in_every_process(in_arguments_and_environment)
    """)
    assert DECOY in found
    assert not [text for text in found for secret in secrets if secret in text]

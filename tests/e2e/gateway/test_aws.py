"""boto3 and the AWS CLI in a sandbox, against MinIO and against stand-ins for other services."""

import base64
import gzip
import hashlib
import json
import os
import zlib

import pytest

from support import aws, canary, clients
from support.aws import OWN, S3
from support.messages import Response
from support.policies import policy, selector
from support.s3 import BUCKET, KEY_ID, Minio
from support.scene import Scene
from support.tenants import key_for

MIB = 1 << 20
SIGNED_CHUNKS = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"


@pytest.fixture(scope="module")
def running_minio(tmp_path_factory, ca):
    folder, domains = tmp_path_factory.mktemp("minio"), [S3, "s3.amazonaws.com"]
    with Minio(folder, ca, aws.MINIO_HOSTS, domains) as server:
        yield server


@pytest.fixture
def minio(running_minio, airlock, origins):
    for host in aws.MINIO_HOSTS:
        origins.route(host, 443, running_minio.port)
    airlock.secret("aws", f"{KEY_ID}:{running_minio.secret}")
    return running_minio


def test_boto3_with_every_kind_of_payload(airlock, minio):
    box = aws.use_boto3(airlock.start(policy=aws.signing()))
    box.eval("""
        plain = {"request_checksum_calculation": "when_required"}
        digest = hashlib.sha256(b"x" * 200000).hexdigest()
        kinds = {
            "STREAMING-UNSIGNED-PAYLOAD-TRAILER": client("s3"),
            "UNSIGNED-PAYLOAD": client("s3", s3={"payload_signing_enabled": False}, **plain),
            digest: client("s3", s3={"payload_signing_enabled": True}, **plain),
        }
        sent = []
        note = lambda request, **_: sent.append(request.headers["X-Amz-Content-SHA256"])
        for kind, s3 in kinds.items():
            s3.meta.events.register("before-send", note)
            s3.put_object(Bucket="things", Key=kind, Body=b"x" * 200000)
            assert sent[-1] == kind.encode(), sent
    """)
    for kind in box.eval("list(kinds)"):
        assert minio.read(kind) == b"x" * 200000

    odd = "a b/ü+%41 100%/\uff0e\uff0e/?&=;$~*'(x)"
    listed = box.eval(
        """
        s3.put_object(Bucket="things", Key=odd, Body=b"odd", Metadata={"note": "a   b"})
        assert s3.get_object(Bucket="things", Key=odd)["Body"].read() == b"odd"
        found = s3.list_objects_v2(Bucket="things", Prefix=odd[:9])["Contents"]
        client("s3").delete_objects(Bucket="things", Delete={"Objects": [{"Key": odd}]})
        [item["Key"] for item in found]
    """,
        odd=odd,
    )
    assert listed == [odd]

    url = box.eval("""client("s3", signature_version="s3v4").generate_presigned_url(
        "get_object", {"Bucket": "things", "Key": "UNSIGNED-PAYLOAD"})""")
    assert box.run("curl", "-sS", url).stdout == "x" * 200000

    aws.assert_absent(box, minio.secret)
    box.stop()
    records = airlock.audit(kind="http")
    assert {(r["credential_rule"], r["secret"], r.get("reason")) for r in records} == {
        ("aws", "aws", None)
    }


def test_a_multipart_upload_with_a_session_token_in_flat_memory(airlock, origins, minio):
    session = minio.client("sts").assume_role(
        RoleArn="arn:xxx:xxx:xxx:xxxx", RoleSessionName="test"
    )["Credentials"]
    airlock.secret(
        "aws", json.dumps({"Version": 1, **session}, default=lambda t: t.isoformat(), indent=2)
    )
    secrets = session["SecretAccessKey"], session["SessionToken"]
    minio.s3.put_object(Bucket=BUCKET, Key="leak", Body=" ".join(secrets).encode())
    scene = Scene(airlock, origins, upstream=None, policy=aws.signing())
    box = aws.use_boto3(scene.sandbox)
    with scene.memory_under(24 * MIB):
        digest = box.eval("""
            data = os.urandom(1 << 20) * 48
            s3 = client("s3")
            s3.upload_fileobj(io.BytesIO(data), "things", "big")
            digest, data = hashlib.sha256(data).hexdigest(), None
            digest
        """)
    assert hashlib.sha256(minio.read("big")).hexdigest() == digest
    assert minio.s3.head_object(Bucket=BUCKET, Key="big")["ETag"].endswith('-6"')
    leak = box.eval("""
        s3 = client("s3", response_checksum_validation="when_required")
        s3.get_object(Bucket="things", Key="leak")["Body"].read()
    """)
    assert set(leak) == set(b"* ")
    aws.assert_absent(box, minio.secret, *secrets)


def test_the_cli_with_the_preset(airlock, minio):
    box = airlock.start("--with", "aws", "--env", "AWS_REGION=us-east-1", *aws.cli_options())
    box.sh("head -c 9000000 /dev/urandom > /tmp/up")
    for paths in (["/tmp/up", "s3://things/cli"], ["s3://things/cli", "/tmp/down"]):
        done = box.run(*aws.CLI, "s3", "cp", "--quiet", *paths)
        assert done.returncode == 0, done.stderr
    assert (
        box.run("sha256sum", "/tmp/down").stdout[:64]
        == hashlib.sha256(minio.read("cli")).hexdigest()
    )
    assert box.run("cmp", "/tmp/up", "/tmp/down").returncode == 0

    done = box.run(*aws.CLI, "sts", "get-session-token")
    assert "(AccessDenied)" in done.stderr
    assert "add sts:GetSessionToken to allow_minting in the rule aws" in done.stderr
    aws.assert_absent(box, minio.secret)


def test_a_call_that_is_named_mints(airlock, minio):
    box = aws.use_boto3(airlock.start(policy=aws.signing(mint=["sts:AssumeRole"])))
    minted = box.eval("""
        role = {"RoleArn": "arn:xxx:xxx:xxx:xxxx", "RoleSessionName": "test"}
        client("sts").assume_role(**role)["Credentials"]["AccessKeyId"]
    """)
    assert minted != KEY_ID
    aws.assert_absent(box, minio.secret)
    box.stop()
    assert airlock.audit(kind="http")[0]["reason"] == "mints credentials: sts:AssumeRole"


def chunked(data, size, trailer):
    """With signatures that are all wrong."""
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    mark = b"%x;chunk-signature=" + b"0" * 64 + b"\r\n"
    body = b"".join(mark % len(piece) + piece + b"\r\n" for piece in pieces) + mark % 0
    if trailer:
        body += trailer + b"x-amz-trailer-signature:" + b"0" * 64 + b"\r\n"
    headers = aws.authorization("s3") | {
        "content-encoding": "aws-chunked",
        "x-amz-content-sha256": SIGNED_CHUNKS + "-TRAILER" * bool(trailer),
        "x-amz-decoded-content-length": len(data),
    }
    return headers | ({"x-amz-trailer": "x-amz-checksum-crc32"} if trailer else {}), body + b"\r\n"


def test_signed_chunks_and_trailers(airlock, minio):
    box = airlock.start(policy=aws.signing(OWN))
    cases = [
        ("http1", 65536, 300000, b""),
        ("http2", 8192, 12000, b"\r\n"),
        ("http1", MIB, 2 * MIB, b"\n\r\n"),
    ]
    for way, size, length, line_end in cases:
        data = os.urandom(length)
        checksum = base64.b64encode(zlib.crc32(data).to_bytes(4))
        trailer = line_end and b"x-amz-checksum-crc32:" + checksum + line_end
        answer = clients.connect(box, OWN, way).request(
            "PUT", f"/things/{size}", *chunked(data, size, trailer)
        )
        assert answer.status == 200, answer.body
        assert minio.read(str(size)) == data

    headers, body = chunked(b"data", 4, b"")
    for bad, why in [
        (body[:-40], b"ends too early"),
        (body.replace(b"data", b"dataa"), b"is malformed"),
        (b"10000" + body, b"longer than 1 MiB"),
    ]:
        answer = clients.connect(box, OWN).request("PUT", "/things/bad", headers, bad)
        assert (answer.status, why in answer.body) == (400, True), answer.body
    aws.assert_absent(box, minio.secret)


def test_signed_chunks_take_flat_memory(airlock, origins, minio):
    scene = Scene(airlock, origins, upstream=None, policy=aws.signing(OWN))
    data = os.urandom(MIB) * 32
    with scene.memory_under(16 * MIB):
        answer = scene.connect(host=OWN).request("PUT", "/things/long", *chunked(data, 65536, b""))
    assert answer.status == 200, answer.body
    assert minio.read("long") == data


def test_a_rotated_key_signs_the_next_request(airlock, minio):
    box = aws.use_boto3(airlock.start(policy=aws.signing()))
    box.eval("s3 = client('s3')")
    assert box.eval("error_of(s3.list_buckets)") is None
    airlock.secret("aws", f"{KEY_ID}:{canary()}")
    assert "SignatureDoesNotMatch" in box.eval("error_of(s3.list_buckets)")
    airlock.secret("aws", f"{KEY_ID}:{minio.secret}")
    assert box.eval("error_of(s3.list_buckets)") is None
    airlock.cli("secret", "rm", "aws", check=True)
    assert "the secret aws is not set" in box.eval("error_of(s3.list_buckets)")


def test_a_tenant_signs_for_one_host_under_the_presets_ceiling(airlock, minio, serve):
    airlock.secret("aws", f"{KEY_ID}:{minio.secret}", "--tenant", "acme")
    ceiling = airlock.cli("policy", "check", "--with", "aws", check=True).stdout
    server = serve()
    api = key_for(server, "acme", "--ceiling", airlock.policy_file(json.loads(ceiling)))
    rule = aws.rule(S3, supported_http_methods=["GET"])
    document = policy(selector(S3, ports=[443]), rules=[rule])
    sandbox = server.create(api, network_policy=document)
    signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{aws.STAND_IN}:x"]
    assert "<Name>things<" in server.run(sandbox, "curl", *signed, f"https://{S3}", api=api).stdout

    rule["aws_sigv4"]["allow_minting"] = ["sts:AssumeRole"]
    answer = api.post("/v1/sandboxes", json={"network_policy": document})
    assert (answer.status_code, "the ceiling does not" in answer.text) == (403, True)


def test_a_wrong_checksum_trailer_is_not_put_right(airlock, minio):
    request = chunked(b"data", 4, b"x-amz-checksum-crc32:AAAAAA==\r\n")
    client = clients.connect(airlock.start(policy=aws.signing(OWN)), OWN)
    answer = client.request("PUT", "/things/wrong", *request)
    assert (answer.status, b"ChecksumMismatch" in answer.body) == (400, True), answer.body
    assert "wrong" not in minio.keys(BUCKET)


def test_an_object_stored_compressed_is_decoded_without_its_checksum(airlock, minio):
    minio.s3.put_object(
        Bucket=BUCKET, Key="gz", Body=gzip.compress(b"text"), ContentEncoding="gzip"
    )
    box = aws.use_boto3(airlock.start(policy=aws.signing()))
    assert (
        box.eval("""client("s3").get_object(Bucket="things", Key="gz")["Body"].read()""") == b"text"
    )


@pytest.mark.parametrize("http2", [False, True])
def test_services_that_send_no_hash(airlock, origins, http2):
    secret, token = canary(), canary()
    airlock.secret("aws", f"{KEY_ID}:{secret}:{token}")
    hosts = {"lambda": "lambda", "dynamodb": "dynamodb", "bedrock": "bedrock-runtime"}
    servers = {
        service: origins.https(
            f"{stem}.eu-west-1.amazonaws.com", lambda _: Response("{}"), http2=http2
        )
        for service, stem in hosts.items()
    }
    box = aws.use_boto3(airlock.start(policy=aws.signing(services=hosts, regions=["eu-west-1"])))
    box.eval("""
        function = {"FunctionName": "arn:aws:lambda:eu-west-1:1:function:f", "Qualifier": "$LATEST"}
        client("lambda").invoke(**function, Payload=b"1" * (5 << 20))
        client("dynamodb").list_tables()
        client("bedrock-runtime").invoke_model(modelId="a.b-v1:0", body=b"{}")
        None
    """)
    for service, server in servers.items():
        aws.assert_signed(server.last, secret, service, "eu-west-1")
        assert server.last.headers.get("x-amz-security-token") == token
    assert servers["lambda"].last.body == b"1" * (5 << 20)

    host, headers = "lambda.eu-west-1.amazonaws.com", aws.authorization("lambda", "eu-west-1")
    sent = [f"-Hauthorization: {headers['authorization']}", "-Hexpect: 100-continue", "-dbody"]
    done = box.run("curl", "-sSi", "--http1.1", *sent, f"https://{host}/x?b=%20&a")
    assert done.stdout.count("100 Continue") == 1
    aws.assert_signed(servers["lambda"].last, secret, "lambda", "eu-west-1")

    answer = clients.connect(box, host).request("POST", "/", headers | {"content-length": 73 * MIB})
    assert (answer.status, b"at most 72 MiB" in answer.body) == (413, True)
    aws.assert_absent(box, secret, token)


def test_boto3_prints_refusals_in_each_protocol(airlock):
    airlock.secret("aws", f"{KEY_ID}:{canary()}")
    box = aws.use_boto3(airlock.start(policy=aws.signing(services=["sts"])))
    calls = {
        "s3": "list_buckets",
        "iam": "list_users",
        "ec2": "describe_regions",
        "route53": "list_hosted_zones",
        "lambda": "list_functions",
        "sqs": "list_queues",
        "cloudwatch": "list_metrics",
    }
    for service, call in calls.items():
        error = box.eval(f"error_of(client({service!r}).{call})")
        assert "(AccessDenied)" in error
        assert "airlock: the rule aws does not sign for" in error
        assert "not among the rule's services" in error
    assert "not among the rule's regions" in box.eval(
        "error_of(client('sts', 'eu-west-1').get_caller_identity)"
    )
    error = box.eval(
        "error_of(boto3.client('s3', endpoint_url='https://example.com').list_buckets)"
    )
    assert "no rule allows this host; remedy: --allow example.com" in error


def test_the_environment_and_a_secret_that_is_no_key(airlock):
    airlock.secret("aws", value := canary())
    box = aws.use_boto3(airlock.start(policy=aws.signing(regions=["us-east-1", "eu-west-1"])))
    assert box.eval(
        "{k: v for k, v in os.environ.items() if k.startswith('AWS') and 'CA_' not in k}"
    ) == {
        "AWS_ACCESS_KEY_ID": aws.STAND_IN,
        "AWS_SECRET_ACCESS_KEY": aws.STAND_IN,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    answer = clients.connect(box, S3).get("/", aws.authorization("s3"))
    assert b"the secret aws is no AWS key" in answer.body
    assert value.encode() not in answer.body

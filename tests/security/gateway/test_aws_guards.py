"""What an aws_sigv4 rule must never sign, pass on or give back."""

import pytest

from support import aws, canary, clients, wait_until
from support.aws import S3, STS, authorization
from support.messages import Response
from support.policies import credential, policy
from support.s3 import KEY_ID

FORM = {"content-type": "application/x-www-form-urlencoded"}
UNSIGNED = {"x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
ELB = "mine-1.us-east-1.elb.amazonaws.com"


@pytest.fixture
def key(airlock):
    secret, token = canary(), canary()
    airlock.secret("aws", f"{KEY_ID}:{secret}:{token}")
    return secret, token


def ask(box, host, method, target, headers, body=None, way="http1"):
    return clients.connect(box, host, way).request(method, target, headers, body)


def assert_refused(answer, why):
    assert (answer.status, why in answer.body.decode()) == (403, True), answer.body


@pytest.mark.usefixtures("key")
def test_a_wildcard_signs_for_no_customers_host(airlock, origins):
    hosts = {
        ELB: "elb",
        "s3.elb.us-east-1.amazonaws.com": "s3",
        "ec2-1-2-3-4.compute-1.amazonaws.com": "ec2",
        "abc.execute-api.us-east-1.amazonaws.com": "execute-api",
    }
    servers = {host: origins.https(host) for host in hosts}
    box = airlock.start(policy=aws.signing(services=["*", *hosts.values()]))
    for host, service in hosts.items():
        assert_refused(ask(box, host, "GET", "/", authorization(service)), "an AWS customer's")
        assert not servers[host].requests
        assert ask(box, host, "GET", "/", {}).status == 200
        assert not [
            name for name, _ in servers[host].last.headers if "amz" in name or "auth" in name
        ]


def test_the_scope_picks_the_rule_and_must_agree_with_the_host(airlock, origins, key):
    api, sqs = "abc.execute-api.us-east-1.amazonaws.com", "sqs.us-east-1.amazonaws.com"
    servers = {host: origins.https(host) for host in (api, sqs, STS)}
    plain = origins.http(sqs)
    airlock.secret("other", f"{KEY_ID}:{(other := canary())}")
    rules = [
        aws.rule(services=["s3", "sts", "execute-api"], regions=["us-east-1", "eu-west-1"]),
        aws.rule(services=["sqs"], secret="other"),
        aws.rule(api, services=["execute-api"], rule_id="api"),
    ]
    box = airlock.start(policy=policy(aws.WILDCARD, rules=rules))
    ask(box, sqs, "GET", "/", authorization("sqs"))
    aws.assert_signed(servers[sqs].last, other, "sqs")
    ask(box, api, "GET", "/", authorization("execute-api"))
    aws.assert_signed(servers[api].last, key[0], "execute-api")

    assert_refused(
        ask(box, STS, "GET", "/?Action=AssumeRole", authorization("s3")), "another service"
    )
    assert_refused(ask(box, STS, "GET", "/", authorization("sts", "eu-west-1")), "another region")
    assert_refused(ask(box, sqs, "GET", "/", authorization("sqs"), way="plain"), "plain HTTP")
    assert not servers[STS].requests
    assert not plain.requests


@pytest.mark.usefixtures("key")
@pytest.mark.parametrize("way", ["http1", "http2"])
def test_minting_is_refused(airlock, origins, way):
    """tests/unit/gateway/aws.c has the spellings."""
    ecr, sso = "api.ecr.us-east-1.amazonaws.com", "portal.sso.us-east-1.amazonaws.com"
    servers = [origins.https(host) for host in (STS, ecr, sso, S3)]
    box = airlock.start(policy=aws.signing(services=["*"]))
    late = b"Pad=" + b"a" * (300000 if way == "http1" else 9000) + b"&Action=GetSessionToken"
    for host, target, headers, body, call in [
        (
            STS,
            "/?Action=GetCallerIdentity",
            authorization("sts") | FORM | UNSIGNED,
            late,
            "sts:GetSessionToken",
        ),
        (STS, "/", FORM, b"Action=AssumeRoleWithWebIdentity", "sts:AssumeRoleWithWebIdentity"),
        (
            ecr,
            "/",
            authorization("ecr") | {"x-amz-target": "A.GetAuthorizationToken"},
            b"",
            "ecr:GetAuthorizationToken",
        ),
        (sso, "/federation/credentials", {}, b"", "awsssoportal:GetRoleCredentials"),
        (S3, "/bucket?session", authorization("s3"), b"", "s3:CreateSession"),
    ]:
        assert_refused(ask(box, host, "POST", target, headers, body, way), f"add {call} to")
    assert not any(server.requests for server in servers)
    assert (
        ask(
            box, STS, "POST", "/", authorization("sts") | FORM, b"Action=GetCallerIdentity", way
        ).status
        == 200
    )


@pytest.mark.usefixtures("key")
def test_a_foreign_signature_does_not_disguise_minting(airlock, origins):
    server = origins.https(STS)
    box = airlock.start(policy=aws.signing(foreign_credentials="allow"))
    headers = authorization("sqs", key="AKIAOWN") | FORM
    answer = ask(box, STS, "POST", "/", headers, b"Action=AssumeRoleWithWebIdentity")
    assert_refused(answer, "add sts:AssumeRoleWithWebIdentity to")
    assert not server.requests


def test_the_guests_own_key_never_arrives_unless_allowed(airlock, origins, key):
    server = origins.https(S3)
    presigned = (
        "/b/k?X-Amz-Credential=AKIAOWN%2F20260101%2Fus-east-1%2Fs3%2Faws4_request&X-Amz-Signature=1"
    )
    own = [
        ("/b/k", authorization("s3", key="AKIAOWN")),
        ("/b/k", {"authorization": "AWS AKIAOWN:1"}),
        (presigned, {}),
        ("/b/k?AWSAccessKeyId=AKIAOWN&Signature=1", {}),
        ("/b", {"content-type": "multipart/form-data; boundary=x"}),
    ]
    box = airlock.start(policy=aws.signing())
    for target, headers in own:
        assert_refused(ask(box, S3, "GET", target, headers), "foreign_credentials: allow")
    assert not server.requests
    smuggled = [
        *authorization("s3").items(),
        ("authorization", "AKIAOWN"),
        ("x-amz-s3session-token", "AKIAOWN"),
    ]
    assert ask(box, S3, "GET", presigned, smuggled).status == 200
    assert "AKIAOWN" not in repr(server.last)

    box = airlock.start(policy=aws.signing(foreign_credentials="allow"))
    for target, headers in own:
        assert ask(box, S3, "GET", target, headers).status == 200
        assert (server.last.target, server.last.headers.get("authorization")) == (
            target,
            headers.get("authorization"),
        )
        assert key[1] not in repr(server.last)


def test_a_signature_error_gives_nothing_away(airlock, origins, key):
    def complain(request):
        signature = request.headers.get("authorization")[-64:]
        parts = [signature, request.headers.get("x-amz-security-token")]
        text = "|".join([*parts, *(part.encode().hex(" ") for part in parts), key[0]])
        return Response(text, 403, {"x-echo": text})

    origins.https(S3, complain)
    answer = ask(airlock.start(policy=aws.signing()), S3, "GET", "/", authorization("s3"))
    assert set(answer.body.decode()) == set(answer.headers.get("x-echo")) == {"*", "|"}


@pytest.mark.usefixtures("key")
@pytest.mark.parametrize("change", ["secret", "services"])
def test_revoking_cuts_off_an_upload(airlock, origins, change):
    server = origins.https(S3)
    client = clients.connect(airlock.start(policy=aws.signing()), S3)
    client.send("PUT", "/b/k", authorization("s3") | UNSIGNED | {"content-length": 9})
    wait_until(lambda: server.requests)
    if change == "secret":
        airlock.cli("secret", "rm", "aws", check=True)
    else:
        airlock.cli(
            "policy",
            "set",
            "latest",
            airlock.policy_file(aws.signing(services=["sqs"])),
            check=True,
        )
    assert_refused(client.response("PUT"), "is not set" if change == "secret" else "have changed")


def test_a_secret_bound_to_a_wildcard_goes_to_no_customers_host(airlock):
    airlock.secret("aws", f"{KEY_ID}:{canary()}", "--host", aws.WILDCARD)
    for document in (aws.signing(), aws.signing(S3)):
        airlock.run("true", policy=document, check=True)
    for document in (aws.signing(ELB), policy(S3, rules=[credential(S3, "aws")])):
        said = airlock.run("true", policy=document).stderr
        assert "is bound to *.amazonaws.com" in said and "--host '*.amazonaws.com'" in said

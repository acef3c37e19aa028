"""policy explain, the risks that policy check names, and the schema."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from support.policies import credential, policy, selector

ROOT = Path(__file__).parents[2]
API = "api.example.com"
DOCUMENT = policy(
    API,
    "plain.example.com",
    selector("docs.example.com", methods=["GET"], path_prefix="/a"),
    deny=[selector(API, path_prefix="/v1/keys")],
    exempt=["plain.example.com"],
    rules=[credential(API, path_prefix="/v1", methods=["GET"])],
)


def explain(airlock, *words, document=DOCUMENT):
    return airlock.cli("policy", "explain", "--policy", airlock.policy_file(document), *words)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (f"GET https://{API}/v1/x?a#b", 0, 'rule api sends the secret "token" as authorization'),
        (f"GET https://{API}", 0, "rule api: the path is outside the rule's path_prefix"),
        (f"GET http://{API}/v1", 0, "plain HTTP never gets a credential"),
        (f"GET https://{API}/v1/%6beys", 1, "denied by egress.deny[0]"),
        ("PUT https://docs.example.com/a", 1, "egress.allow[2]: the method is not among"),
        ("GET https://plain.example.com/", 0, "its TLS passes unopened"),
        ("GET https://evil.example.com/", 1, "default_action: no rule allows this host"),
        ("--allow 10.0.0.0/8 GET http://10.1.2.3/", 1, "denied by guardrail"),
        ("--allow 10.0.0.0/8 --allow-private 10.1.2.3 GET http://10.1.2.3/", 0, "allowed by"),
        ("--with aws --aws s3:us-east-1 GET https://s3.amazonaws.com/", 0, "as aws_sigv4"),
        ("--with aws GET https://s3.amazonaws.com/", 0, "give --aws SERVICE:REGION"),
        (f"https://{API} GET", 2, "give a method"),
        (f"GET {API}", 2, "the URL"),
    ],
)
def test_a_request_is_explained(airlock, resolver, words, status, message):
    result = explain(airlock, *words.split())
    assert result.returncode == status and message in result.stdout + result.stderr
    assert not resolver.queries


def test_the_explanation_is_what_the_gateway_does(airlock, origins):
    secret = airlock.secret("token")
    api = origins.https(API)
    origins.https("docs.example.com")
    requests = [
        (method, f"https://{host}{path}")
        for method in ("GET", "POST")
        for host, paths in [
            (API, ["/v1/x", "/v10", "/v1/keys", "/v1/%2e%2e/b", "/V1/Keys"]),
            ("docs.example.com", ["/a/b", "/b"]),
            ("evil.example.com", ["/"]),
        ]
        for path in paths
    ]
    script = "".join(f"curl -s --path-as-is -X {method} {url};" for method, url in requests)
    airlock.run("sh", "-c", script, policy=DOCUMENT, check=True)
    said = [json.loads(explain(airlock, "--json", *request).stdout) for request in requests]
    done = [record for record in airlock.audit() if "method" in record]
    assert [(r["verdict"], r["rule"]) for r in done] == [(s["verdict"], s["rule"]) for s in said]
    sent = [r for r in api.requests if r.headers.get("authorization") == f"Bearer {secret}"]
    assert len(sent) == sum(len(s["credentials"]) for s in said) == 1


def mail(recipient):
    terms = {"user": "a", "senders": ["a@example.com"], "recipients": [recipient]}
    smtp = {"credential_reference_id": "mail", **terms}
    return {"rule_id": "mail", "destination": {"exact_host": API}, "smtp": smtp}


NARROW = credential(API, path_prefix="/v1")


@pytest.mark.parametrize(
    ("document", "risk"),
    [
        (policy(API, "203.0.113.0/24", rules=[NARROW]), None),
        (policy(selector(API, path_prefix="/v1"), rules=[credential(API)]), None),
        (policy(API, rules=[mail("*@example.com")]), None),
        (policy(API, rules=[mail("*")]), "mail its data to anyone"),
        (policy(API, rules=[credential(API)]), 'no path_prefix, the agent can use "token"'),
        (policy(API, rules=[NARROW | {"foreign_credentials": "allow"}]), "another's account"),
        (policy("*.example.com"), "egress.allow[0]: whoever has a name in *.example.com"),
        (policy("0.0.0.0/0"), "whoever has an address in 0.0.0.0/0"),
        (policy(default="allow"), "any public host"),
        (policy(API, rules=[NARROW], exempt=[selector(API, port=8443)]), "adds no credential"),
    ],
)
def test_a_risk_draws_a_warning(airlock, document, risk):
    said = airlock.cli("policy", "check", airlock.policy_file(document), check=True).stderr
    assert [risk in line and "risky" in line for line in said.splitlines()] == [True] * bool(risk)


@pytest.fixture
def schema(airlock):
    document = json.loads(airlock.cli("policy", "schema", check=True).stdout)
    jsonschema.Draft7Validator.check_schema(document)
    return jsonschema.Draft7Validator(document)


def test_the_schema_takes_the_presets_and_the_manuals_policies(airlock, schema):
    texts = [path.read_text() for path in ROOT.glob("presets/*.yaml")]
    for page in ROOT.glob("docs/*.md"):
        blocks = re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())
        texts += [block for block in blocks if "default_action" in block]
    assert len(texts) > 10
    for text in texts:
        document = yaml.safe_load(text) | {"$schema": "policy.schema.json"}
        schema.validate(document)
        normal = airlock.cli("policy", "check", airlock.policy_file(document), check=True)
        schema.validate(json.loads(normal.stdout))


def test_the_schema_has_every_key_that_is_read(schema):
    source = "".join(path.read_text() for path in ROOT.glob("src/policy/*.c"))
    lists = "".join(re.findall(r"(?s) keys\[\] = \{(.*?)\}", source))
    keys = set(re.findall(r'"(\$?\w+)"', lists))
    described = set(re.findall(r'"(\$?\w+)": \{', json.dumps(schema.schema)))
    assert len(keys) > 30 and keys - described == set()


@pytest.mark.parametrize(
    "document",
    [
        {},
        policy(API) | {"egres": {}},
        policy({"domain": API, "ip": "203.0.113.1"}),
        policy({"domain": "*.example.com"}),
        policy(selector(API, ports=[0])),
        policy(API, rules=[credential(API, methods=[])]),
        policy(API, rules=[{"rule_id": "a", "destination": {"exact_host": API}}]),
    ],
)
def test_the_schema_and_the_parser_refuse_alike(airlock, schema, document):
    assert not schema.is_valid(document)
    assert airlock.cli("policy", "check", airlock.policy_file(document)).returncode == 1

"""`airlock run --learn` and `airlock policy learn`."""

import base64
import json
import random

import pytest

from support import canary
from support.inventory import STAND_IN, imported
from support.policies import credential, policy, selector

API = "api.example.com"


def record(request, **fields):
    """The line that `airlock audit --json` prints for "METHOD HOST/PATH"."""
    method, url = request.split(" ", 1)
    host, slash, path = url.partition("/")
    line = {"v": 1, "time": "2026-03-01T12:00:00.594Z", "kind": "http", "verdict": "allow"}
    line |= {"host": host, "port": 443, "method": method, "path": slash + path, **fields}
    return json.dumps(line, separators=(",", ":")) + "\n"


def from_log(airlock, lines, *options, **keywords):
    return airlock.cli("policy", "learn", "--log", "-", *options, input="".join(lines), **keywords)


def allows(result):
    assert result.returncode == 0, result.stderr
    return [
        " ".join([",".join(s.get("methods", "*")), s["domain"] + s.get("path_prefix", "")])
        for s in json.loads(result.stdout)["egress"]["allow"]
    ]


def learn(airlock, *args):
    result = airlock.cli("policy", "learn", *args, check=True)
    return json.loads(result.stdout), result.stderr


def test_ids_are_folded_and_names_are_kept(airlock):
    prefixes = {
        "/v1/users/42/posts": "/v1/users",
        "/v1/jobs/123e4567-e89b-42d3-a456-426614174000": "/v1/jobs",
        "/v1/customers/cus_NffrFeUfNV2Hib": "/v1/customers",
        "/repos/acme/app/commits/9fceb02": "/repos/acme/app/commits",
        "/v1/chat/completions": "/v1/chat/completions",
        "/api/chat.postMessage": "/api/chat.postMessage",
        "/oauth2/v1beta1/listFineTuningJobs/": "/oauth2/v1beta1/listFineTuningJobs",
        "/2010-04-01/Accounts/AC0123456789abcdef": "/2010-04-01/Accounts",
        "/rest/api/3/issue/PROJ-1234": "/rest/api/3/issue",
        "/users/me@example.com": "/users",
        "/projects/group%2Fapp/issues": "/projects",
        "/@scope%2fname": "/@scope",
        "/a/b/../c": "/a",
        "/a/../../b": "",
        '/a/"},{*\x1b': "",
        "/": "",
    }
    lines = [record(f"GET h{i:02}.example.com{path}") for i, path in enumerate(prefixes)]
    expected = [f"GET h{i:02}.example.com{p}" for i, p in enumerate(prefixes.values())]
    assert allows(from_log(airlock, lines)) == expected


def test_entries_are_joined_and_do_not_depend_on_order(airlock):
    requests = [
        *(f"GET {API}/simple/{name}/" for name in "abcdefghi"),
        *(f"{method} {API}/v1/items" for method in ("GET", "POST")),
        *(f"{method} {API}/v1/items/old" for method in ("GET", "DELETE")),
        f"GET {API}/v1/items-old",
    ]
    for seed in range(2):
        random.Random(seed).shuffle(requests)
        assert allows(from_log(airlock, map(record, requests))) == [
            f"GET {API}/simple",
            f"GET,POST {API}/v1/items",
            f"GET {API}/v1/items-old",
            f"DELETE {API}/v1/items/old",
        ]


def test_what_was_not_used_is_left_out_and_counted(airlock):
    lines = [
        record(f"GET {API}/used"),
        record("POST evil.example.com/x", verdict="deny"),
        record("GET down.example.com/x", verdict="error"),
        record('GET a"b/x'),
        "damage\n",
    ]
    result = from_log(airlock, lines)
    assert allows(result) == [f"GET {API}/used"]
    assert [line[-3:] for line in result.stderr.splitlines()] == [": 1"] * 4
    assert allows(from_log(airlock, lines, "--denied"))[1] == "POST evil.example.com/x"
    assert "has no records" in from_log(airlock, ["damage\n"]).stderr
    assert "newer airlock" in from_log(airlock, [record(f"GET {API}/", v=99)]).stderr


def test_a_diff_names_what_is_unused_narrower_and_new(airlock):
    same = selector("same.example.com", ports=[443], methods=["GET"], path_prefix="/a")
    old = airlock.policy_file(policy(API, "idle.example.com", same, rules=[credential(API)]))
    lines = [record(f"GET {host}/a") for host in (API, "new.example.com", "same.example.com")]
    rest = '"ports": [443], "methods": ["GET"], "path_prefix": "/a"}'
    assert from_log(airlock, lines, "--diff", old).stdout.splitlines() == [
        "egress.allow:",
        f'- {{"domain": "{API}"}}',
        '- {"domain": "idle.example.com"}  # unused',
        f'+ {{"domain": "{API}", {rest}  # narrower',
        f'+ {{"domain": "new.example.com", {rest}  # new',
    ]
    learned = airlock.write("learned.json", from_log(airlock, lines, "--policy", old).stdout)
    assert from_log(airlock, lines, "--diff", learned, check=True).stdout == ""


def test_a_path_that_the_log_cut_short_widens_nothing(airlock):
    old = airlock.policy_file(policy(selector(API, path_prefix="/orgs/12345")))
    cut = "/orgs/12345".ljust(1022, "/") + "..name"[:2]
    result = from_log(airlock, [record(f"GET {API}{cut}")], "--policy", old)
    assert allows(result) == [f"GET {API}/orgs/12345"]


def test_an_approval_accepts_one_rule(airlock):
    ways = "crm header authorization Bearer {secret}", "crm query text", "crm other cookie"
    lines = [record(f"POST {API}/v1/posts", v=4, stand_ins=way) for way in ways]
    notes = from_log(airlock, lines).stderr
    assert f"{{secret}}\n  accept it with --approve crm@{API}#1\n" in notes
    assert f"?text\n  accept it with --approve crm@{API}#2\n" in notes
    vague = from_log(airlock, lines, "--approve", f"crm@{API}")
    assert (vague.returncode, vague.stdout) == (1, "")
    chosen = from_log(airlock, lines, "--approve", f"crm@{API}#1", check=True).stdout
    assert "credential_header_bindings" in chosen and "credential_query_bindings" not in chosen


def test_the_learned_policy_keeps_what_guarded_the_run(airlock, origins):
    api, token = origins.https(API), airlock.secret("token")
    origins.https("pinned.example.com")
    origins.tcp("db.example.com", 7000, lambda sock: sock.sendall(b"hello\n"))
    rule = credential(API)
    before = policy(
        selector(API, path_prefix="/orgs/12345"),
        selector("db.example.com", ports=[7000]),
        "pinned.example.com",
        "idle.example.com",
        deny=[selector(API, path_prefix="/orgs/12345/keys"), "gone.example.com", "192.0.2.0/24"],
        rules=[rule, credential("idle.example.com", rule_id="idle")],
        exempt=["pinned.example.com"],
    )
    script = f"""
        set -e
        curl -fs https://{API}/orgs/12345/678 https://pinned.example.com/x
        bash -c 'head -1 < /dev/tcp/db.example.com/7000'
    """
    first = airlock.sh(script, policy=before, check=True)
    after, _ = learn(airlock)
    assert after["egress"]["allow"] == [
        selector(API, ports=[443], methods=["GET"], path_prefix="/orgs/12345"),
        selector("db.example.com", ports=[7000]),
        selector("pinned.example.com", ports=[443]),
    ]
    assert after["egress"]["deny"] == [before["egress"]["deny"][i] for i in (0, 2)]
    assert after["tls_interception_exemptions"] == [selector("pinned.example.com", port=443)]
    assert [r["rule_id"] for r in after["network_credential_rules"]] == ["api"]
    assert airlock.sh(script, policy=after, check=True).stdout == first.stdout
    assert api.last.headers.get("authorization") == f"Bearer {token}"

    both = [folder.name for folder in (airlock.home / "ended").iterdir()]
    assert len(both) == 2 and learn(airlock, *both)[0] == after


def test_a_trial_keeps_denies_guardrails_and_credential_rules(airlock, origins, resolver):
    api, other, barred = (origins.https(f"{name}.example.com") for name in ("api", "other", "no"))
    local = origins.http("unused.example.com")
    resolver.names["local.example.com"] = ["127.0.0.1"]
    token = airlock.secret("token")
    urls = [f"https://{name}.example.com" for name in ("api", "other", "no")]
    script = f"""
        for url in {" ".join(urls)} http://local.example.com:{local.port}; do
            curl -so /dev/null -w '%{{http_code}} ' -H 'Authorization: Bearer {STAND_IN}_token' $url
        done
    """
    document = policy(
        selector(API, methods=["GET"]), deny=["no.example.com"], rules=[credential(API)]
    )
    result = airlock.sh(script, "--learn", policy=document)
    assert result.stdout == "200 200 403 403 "
    assert api.last.headers.get("authorization") == f"Bearer {token}"
    assert other.last.headers.get("authorization") == f"Bearer {STAND_IN}_token"
    assert not barred.requests and not local.requests
    assert "other.example.com got a stand-in for token in authorization" in result.stderr

    # The guest chose that host, so only the operator can add its rule.
    learned, notes = learn(airlock)
    assert [r["destination"] for r in learned["network_credential_rules"]] == [{"exact_host": API}]
    assert "--approve token@other.example.com" in notes and f"token@{API}" not in notes
    for approval in "token", "token@no.example.com":
        result = airlock.cli("policy", "learn", "--approve", approval)
        assert (result.returncode, result.stdout) == (1, "")


def test_nothing_beside_a_stand_in_is_recorded(airlock, origins):
    origins.https(API)
    origins.http(API)
    real = canary()
    script = f"""
        curl -s https://{API}/a?x={real} -H 'Cookie: a={real}; b={STAND_IN}_one'
        curl -s https://{API}/a -u {STAND_IN}_two:{real} -H 'X-Key: {real} {STAND_IN}_three'
        curl -s http://{API}/a -H 'X-Key: {STAND_IN}_four'
    """
    airlock.sh(script, "--learn", check=True)
    records = airlock.audit(kind="http")
    assert [(r["v"], r["stand_ins"].lower()) for r in records] == [
        (4, "one other cookie"),
        (4, "two other authorization,three other x-key"),
        (4, "four other x-key"),
    ]
    assert airlock.cli("policy", "learn", "--approve", f"four@{API}").returncode == 1
    learned, notes = learn(airlock)
    assert "network_credential_rules" not in learned and notes.count("no rule can send") == 4


@pytest.mark.each_user
def test_a_key_from_the_environment_gets_a_variable(airlock, origins):
    api, key = origins.https(API), canary()
    imported(airlock, "CRM_TOKEN=crm", env={"CRM_TOKEN": key}, check=True)
    script = f'curl -fs -u "me@example.com:$CRM_TOKEN" https://{API}/v2/a; echo " $CRM_TOKEN"'
    assert airlock.sh(script, "--learn").stdout == f"ok {STAND_IN}_crm\n"
    learned, _ = learn(airlock, "--approve", f"crm@{API}")
    binding = {"header_name": "authorization", "basic_user": "me@example.com"}
    assert learned["network_credential_rules"] == [
        credential(API, "crm", rule_id="crm", methods=["GET"], binding=binding, path_prefix="/v2")
        | {"placeholder_env": ["CRM_TOKEN"]}
    ]
    assert airlock.sh(script, policy=learned).stdout == f"ok {STAND_IN}\n"
    pair = base64.b64decode(api.last.headers.get("authorization").split()[1]).decode()
    assert pair == f"me@example.com:{key}"

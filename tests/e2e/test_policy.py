"""airlock policy check, --allow and --with."""

import json
import re
from pathlib import Path

import pytest

from support.policies import credential, policy, selector

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/policy.md").read_text()
EXAMPLE = re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]
PRESETS = sorted(path.stem for path in ROOT.glob("presets/*.yaml"))
RISK = r"airlock: warning: risky: .*\n"
UUID = "5b1f0c52-7d0e-4c0a-9a55-0d6f3a1e9b10"


def check(airlock, content, *options):
    return airlock.cli("policy", "check", *options, airlock.write("policy.yaml", content).name)


def normal(airlock, content, *options):
    result = check(airlock, content, *options)
    assert (result.returncode, re.sub(RISK, "", result.stderr)) == (0, "")
    return json.loads(result.stdout)


def test_a_v1_document_loads_unchanged(airlock):
    def document(allow, host, headers, methods):
        bindings = [{"header_name": name, "credential_reference_id": UUID} for name in headers]
        return {
            "version": "v1",
            "egress": {"default_action": "deny", "allow": allow, "deny": [{"ip": "192.0.2.9"}]},
            "tls_interception": "on",
            "tls_interception_exemptions": [{"domain": "pinned.example.com", "port": 8443}],
            "network_credential_rules": [
                {
                    "rule_id": "r",
                    "destination": host | {"path_prefix": "/v1/"},
                    "credential_header_bindings": bindings,
                    "supported_http_methods": methods,
                }
            ],
        }

    written = document(
        [{"wildcard_domain": " *.Example.COM. "}, {"cidr": "::ffff:192.0.2.7/120"}],
        {"exact_host": "API.example.com", "port": 443},
        ["X-Org", "Authorization"],
        ["HEAD", "POST", "GET", "GET"],
    )
    expected = document(
        [{"wildcard_domain": "*.example.com"}, {"cidr": "192.0.2.0/24"}],
        {"exact_host": "api.example.com"},
        ["authorization", "x-org"],
        ["GET", "POST", "HEAD"],
    )
    assert normal(airlock, json.dumps(written)) == expected
    assert normal(airlock, json.dumps(expected)) == expected
    assert not airlock.home.exists()


SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: re.sub(r"(?m)^[ -]+", lambda m: tabbed(m[0]), text),
    "upper-case hosts": lambda text: text.replace("example.com", "EXAMPLE.Com."),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "unquoted on": lambda text: text.replace('"on"', "on").rstrip(),
}


def tabbed(indentation):
    return indentation.replace("- ", "-\t").replace("  ", "\t")


@pytest.mark.parametrize("way", SAVED)
def test_a_policy_as_people_save_it_reads_the_same(airlock, way):
    expected = normal(airlock, EXAMPLE)
    for text in (EXAMPLE, json.dumps(expected, indent=2) + "\n"):
        assert SAVED[way](text) != text
        assert normal(airlock, SAVED[way](text)) == expected


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("ports: [443]", "port: [443]", 'line 6: egress.allow[0].port: .*did you mean "ports"'),
        ("  deny:", "deny:", "line 11: deny: .*belongs under egress"),
        ('"*.cdn.example.com"', "*.cdn.example.com", "line 7: .*quote a value"),
        ('"on"', "off", "line 7: egress.allow[1]: .*add tls_interception: on"),
        ('"Bearer {secret}"', "\u201cBearer {secret}\u201d", "line 24: .*format: curly quotes"),
        ("db.example.com", '"db\\e[2J.example.com"', r"line 9: .*db\\x1b"),
    ],
)
def test_a_mistake_gets_its_place_and_a_remedy(airlock, right, wrong, message):
    result = check(airlock, EXAMPLE.replace(right, wrong))
    assert (result.returncode, result.stdout) == (1, "")
    assert re.match("airlock: policy.yaml: " + message.replace("[", r"\["), result.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a FILE, --with or --allow"),
        (["absent.yaml"], "absent.yaml: No such file"),
        (["."], "Is a directory"),
        (["/dev/zero"], "larger than"),
        (["-"], "standard input: line 1: the policy is empty"),
    ],
)
def test_what_is_no_policy_is_named(airlock, arguments, message):
    result = airlock.cli("policy", "check", *arguments)
    assert (result.returncode, result.stdout) == (1 if arguments else 2, "")
    assert message in result.stderr


def test_options_add_to_the_file(airlock):
    text = json.dumps(policy("a.example.com", intercept=False))
    options = ["--allow", "*.example.com:22", "--with", "openai"]
    result = json.loads(airlock.cli("policy", "check", "-", *options, input=text).stdout)
    assert result["tls_interception"] == "on"
    assert result["egress"]["allow"] == [
        {"domain": "a.example.com"},
        {"domain": "api.openai.com", "ports": [443]},
        {"wildcard_domain": "*.example.com", "ports": [22]},
    ]


def test_an_idle_entry_draws_a_warning(airlock):
    read_only = selector("api.github.com", ports=[443], methods=["GET"])
    text = json.dumps(policy(read_only, rules=[credential("api.example.com")]))
    result = check(airlock, text, "--with", "github")
    assert result.returncode == 0 and json.loads(result.stdout)
    narrow, rule = re.sub(RISK, "", result.stderr).splitlines()
    assert re.match(r"airlock: warning: line 1: egress.allow\[0\]: .*limit nothing", narrow)
    assert "never applies" in rule and "api.example.com:443" in rule


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_its_file_and_is_documented(airlock, name):
    built_in = json.loads(airlock.cli("policy", "check", "--with", name, check=True).stdout)
    assert built_in == normal(airlock, (ROOT / f"presets/{name}.yaml").read_text())
    assert name in airlock.cli("policy", "check", "--help").stdout
    for entry in built_in["egress"]["allow"]:
        host = entry.get("domain") or entry["wildcard_domain"]
        assert host.removesuffix(".githubusercontent.com") in MANUAL


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--with", "githb"], '--with: unknown preset "githb"; did you mean "github"?'),
        (["--allow", "https://example.com"], "--allow: expected a host name, not a URL"),
        (["--policy", "/dev/null"], "/dev/null: line 1: the policy is empty"),
    ],
)
def test_a_bad_policy_stops_the_run(airlock, options, message):
    result = airlock.run("echo", "started", options=options)
    assert (result.returncode, result.stdout) == (125, "")
    assert message in result.stderr

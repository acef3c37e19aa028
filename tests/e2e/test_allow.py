"""airlock allow"""

import json

import pytest

from support import PATIENCE
from support.policies import credentialed, policy
from support.scene import API, OTHER, token_in


def status(sandbox, url):
    return sandbox.run("curl", "-so/dev/null", "-w%{http_code}", url).stdout


@pytest.mark.each_user
def test_a_refusal_names_the_command_that_lifts_it(airlock, origins):
    origins.https(API)
    origins.https(OTHER)
    sandbox = airlock.start("--name", "myapp")
    command = json.loads(sandbox.run("curl", f"https://{API}").stdout)["remedy_while_running"]
    assert command == f"airlock allow SANDBOX {API}"
    airlock.cli(*command.replace("SANDBOX", "myapp").split()[1:], check=True)
    assert (status(sandbox, f"https://{API}"), status(sandbox, f"https://{OTHER}")) == (
        "200",
        "403",
    )
    assert sandbox.stop() == 0
    assert "is not running" in airlock.cli("allow", "myapp", API).stderr
    assert status(airlock.start("--name", "myapp"), f"https://{API}") == "403"


def test_the_rest_of_the_policy_stays_and_none_of_several_is_lost(airlock, origins):
    api, token = origins.https(API), airlock.secret("token")
    hosts = [f"h{n}.example.com" for n in range(6)]
    for host in hosts:
        origins.http(host)
    sandbox = airlock.start(policy=credentialed(API))
    children = [airlock.popen("allow", "latest", host) for host in hosts]
    assert [child.wait(PATIENCE) for child in children] == [0] * 6
    assert [status(sandbox, f"http://{host}") for host in hosts] == ["200"] * 6
    assert status(sandbox, f"https://{API}") == "200"
    assert token in token_in(api.last)


def test_tls_that_passed_unopened_still_does(airlock, origins):
    origins.https(API)
    origins.https(OTHER)
    sandbox = airlock.start(policy=policy(API, intercept=False))
    airlock.cli("allow", "latest", OTHER, check=True)
    assert (status(sandbox, f"https://{API}"), status(sandbox, f"https://{OTHER}")) == (
        "200",
        "200",
    )
    assert sandbox.stop() == 0
    assert airlock.audit(kind="http") == []


def test_a_port_lets_another_protocol_through(airlock, origins):
    origins.tcp(API, 2222, lambda sock: sock.sendall(b"hello"))
    sandbox = airlock.start(policy=policy(API))
    airlock.cli("allow", "latest", f"{API}:2222", check=True)
    assert sandbox.connect(API, 2222).read_all() == b"hello"


@pytest.mark.parametrize(
    ("host", "cause"),
    [("bad.example.com", "egress.deny[0] denies"), ("a b", "a b"), ("localhost", "own loopback")],
)
def test_one_that_cannot_be_allowed_changes_nothing(airlock, origins, host, cause):
    origins.http(OTHER)
    sandbox = airlock.start(policy=policy(API, deny=["bad.example.com"]))
    done = airlock.cli("allow", "latest", OTHER, host)
    assert done.returncode == 1
    assert cause in done.stderr
    assert status(sandbox, f"http://{OTHER}") == "403"

"""airlock run --secret and --fail-on-deny"""

import os
import signal

import pytest

from security import canary_search as search
from support import canary, machine, wait_until
from support.messages import Response
from support.policies import credentialed
from support.scene import API, OTHER

SECRET = ("--secret", "token=env:CI_TOKEN")
DENIED = f"curl -so/dev/null http://{OTHER}"


@pytest.fixture
def api(origins):
    return origins.https(API, lambda r: Response(f"you sent {r.headers.get('authorization')}"))


@pytest.fixture
def token(airlock):
    airlock.env["CI_TOKEN"] = canary()
    return airlock.env["CI_TOKEN"]


def sent_by(sandbox, api):
    """The secret that its next request carries."""
    wait_until(lambda: sandbox.run("curl", "-f", f"https://{API}").returncode == 0, "a request")
    return api.last.headers.get("authorization").removeprefix("Bearer ")


class TestSecret:
    @pytest.mark.each_user
    def test_it_is_sent_and_scrubbed_and_never_stored(self, airlock, api, token):
        airlock.env["CI_TOKEN"] += "\n"
        done = airlock.sh(f"env; curl -s https://{API}", *SECRET, policy=credentialed(API))
        assert api.last.headers.get("authorization") == f"Bearer {token}"
        assert "you sent" in done.stdout
        assert token not in done.stdout + done.stderr
        assert airlock.cli("secret", "list").stdout.count("token") == 0
        assert search.in_files(airlock.folder) == set()

    @pytest.mark.as_root
    @pytest.mark.parametrize("named", [(), ("--name", "job")], ids=["plain", "named"])
    def test_no_process_shows_it_and_the_guest_does_not_have_it(self, airlock, api, token, named):
        decoy = canary()
        airlock.env |= {"THE_SAME": token, "DECOY": decoy}
        sandbox = airlock.start(*SECRET, *named, policy=credentialed(API))
        assert sent_by(sandbox, api) == token
        ours = [p for p in machine.descendants() if p.name.startswith("airlock") and p.state != "Z"]
        assert {"airlock-keeper", "airlock-vault", "airlock-gateway"} < {p.name for p in ours}
        assert set().union(*(search.in_arguments_and_environment(p.pid) for p in ours)) == {decoy}
        assert token not in search.in_memory(sandbox.pid("airlock-guest"))
        assert search.in_files(airlock.folder) == set()

    def test_one_that_no_rule_uses_draws_a_warning(self, airlock, token):
        misspelt = ("--secret", "tokne=env:CI_TOKEN")
        done = airlock.sh("true", *SECRET, *misspelt, policy=credentialed(API), check=True)
        assert done.stderr.count("no rule uses") == done.stderr.count('uses "tokne"') == 1

    def test_it_is_one_sandboxs_alone(self, airlock, api, token):
        first = airlock.start(*SECRET, policy=credentialed(API))
        assert "secret token is not set" in airlock.sh("true", policy=credentialed(API)).stderr
        stored = airlock.secret("token")
        second = airlock.start(policy=credentialed(API))
        other = airlock.env["CI_TOKEN"] = canary()
        third = airlock.start(*SECRET, policy=credentialed(API))
        assert [sent_by(each, api) for each in (first, second, third)] == [token, stored, other]
        airlock.cli("secret", "rm", "token", check=True)
        assert sent_by(first, api) == token

    def test_it_outlasts_the_vault_the_gateway_and_a_wider_policy(self, airlock, api, token):
        sandbox = airlock.start(*SECRET, "--name", "job", policy=credentialed(API))
        assert sent_by(sandbox, api) == token
        del airlock.env["CI_TOKEN"]
        for name in "airlock-vault", "airlock-gateway":
            (pid,) = airlock.pids(name)
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda n=name, p=pid: set(airlock.pids(n)) - {p}, f"another {name}")
            assert sent_by(sandbox, api) == token
        airlock.cli("allow", "job", OTHER, check=True)
        assert sent_by(sandbox, api) == token
        assert sandbox.stop() == 0
        assert "is not set" in airlock.sh("true", "--name", "job", policy=credentialed(API)).stderr

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            (["token=VALUE"], "expected NAME=env:VAR"),
            (["token=env:VALUE"], "expected NAME=env:VAR"),
            (["VALUE"], "expected NAME=env:VAR"),
            (["token=env:UNSET"], "is not exported"),
            (["token=env:EMPTY"], "is empty"),
            (["token=env:HUGE"], "is over"),
            (["a b=env:CI_TOKEN"], "name"),
            (["token=env:CI_TOKEN", "token=env:CI_TOKEN"], "given twice"),
            (["token=env:LINES"], "a line end"),
        ],
    )
    def test_a_mistake_is_named_and_the_value_is_not(self, airlock, token, options, cause):
        airlock.env |= {"EMPTY": "", "HUGE": token * 500, "LINES": f"{token}\nx: y"}
        options = [f"--secret={text.replace('VALUE', token)}" for text in options]
        done = airlock.sh("echo ran", *options, policy=credentialed(API))
        assert (done.returncode, done.stdout) == (125, "")
        assert cause in done.stderr
        assert token not in done.stderr


class TestFailOnDeny:
    @pytest.mark.parametrize("named", [(), ("--name", "job")], ids=["plain", "named"])
    @pytest.mark.parametrize(
        ("script", "status"),
        [
            (f"curl -fso/dev/null https://{API}", 0),
            (DENIED, 123),
            (f"getent hosts {OTHER}; true", 123),
            (f"{DENIED}; exit 7", 7),
        ],
    )
    def test_a_denial_spoils_a_success(self, airlock, api, named, script, status):
        done = airlock.sh(script, "--allow", API, "--fail-on-deny", *named)
        assert done.returncode == status
        assert ("--fail-on-deny" in done.stderr) == (status == 123)
        assert (f"denied {OTHER}" in done.stderr) == (status != 0)

    @pytest.mark.parametrize("named", [(), ("--name", "job")], ids=["plain", "named"])
    def test_the_workspace_is_written_back_all_the_same(self, airlock, named):
        options = ("--workspace", ".", "--fail-on-deny", *named)
        assert airlock.sh(f"{DENIED}; echo made > file", *options).returncode == 123
        assert airlock.work_path("file").read_text() == "made\n"

    def test_a_terminal_that_joins_answers_for_its_own_stay(self, airlock):
        first = airlock.start("--name", "job")
        options = ("--name", "job", "--fail-on-deny")
        assert airlock.sh(DENIED, *options).returncode == 123
        assert airlock.sh("true", *options).returncode == 0
        assert first.stop() == 0

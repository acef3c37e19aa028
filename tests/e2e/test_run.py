"""What `airlock run` says before and after the command, and what it exits with."""

import re
import resource
import shlex
import shutil
from subprocess import PIPE

import pytest

from support import canary, wait_until
from support.messages import Response
from support.policies import credential, credentialed, policy, selector
from support.scene import API, OTHER, URL


def assert_nothing_ran(result, *causes):
    assert (result.returncode, result.stdout) == (125, "")
    assert result.stderr.startswith("airlock: ")
    for cause in causes:
        assert cause in result.stderr


def said(result):
    return [line for line in result.stderr.splitlines() if line.startswith("airlock: ")]


# Before the command


@pytest.mark.each_user
def test_a_missing_secret_is_named_before_anything_starts(airlock, resolver):
    result = airlock.run("echo", "ran", options=["--with", "github"])
    assert_nothing_ran(result, "airlock secret set github")
    assert not resolver.queries
    assert not list(airlock.home.glob("live/*"))


def test_every_missing_secret_is_named_at_once(airlock):
    airlock.secret("present")
    hosts = {"first": API, "present": OTHER, "second": "third.example.com"}
    rules = [credential(host, name, rule_id=name) for name, host in hosts.items()]
    result = airlock.run("echo", "ran", policy=policy("*.example.com", rules=rules))
    assert_nothing_ran(result, "first", "second")
    assert "present" not in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--alow example.com", "--allow"),
        ("--allow https://example.com/", "--allow: "),
        ("--with gihtub", "github"),
        ("--policy absent.yaml", "absent.yaml"),
        ("--timeout soon", "--timeout: "),
        ("--memory 512", "a bare number is bytes"),
        ("--mount absent", "--mount: absent"),
        ("--env TOKEN", "NAME=VALUE"),
        ("--workdir src", "absolute"),
        ("--workdir /nope", "--workdir: cannot enter /nope"),
        ("--upstream-ca absent.pem", "absent.pem"),
        ("--connect-to example.com:443", "HOST:PORT:ADDR:PORT"),
        ("--allow-private *", "--allow-private: "),
        ("--template debian", "debian"),
        ("--workspace /nowhere", "--workspace: /nowhere"),
        ("--hide .env", "--hide needs --workspace"),
    ],
)
def test_a_bad_option_is_named(airlock, options, cause):
    assert_nothing_ran(airlock.run("echo", "ran", options=shlex.split(options)), cause)


def test_a_command_in_a_mount_that_is_not_the_working_folder_draws_a_hint(airlock):
    airlock.write("agent", "#!/bin/sh\necho ran\n", 0o755)
    lost = airlock.run("./agent", options=["--mount", "."])
    assert lost.returncode == 127 and "working folder is /home/user" in lost.stderr
    assert airlock.run("./agent", options=lost.stderr.split("as in ")[1].split()).stdout == "ran\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [("./absent", "working folder is /workspace"), ("./python", "a link whose target was not")],
)
def test_a_command_that_a_workspace_lacks_draws_no_hint_of_mounts(airlock, command, cause):
    checkout = airlock.mkdir("checkout")
    (checkout / "python").symlink_to("python3")
    lost = airlock.run(command, options=["--workspace", str(checkout)])
    assert lost.returncode == 127 and cause in lost.stderr
    assert "--mount" not in lost.stderr


@pytest.mark.parametrize("command", ["run", "policy set"])
def test_the_warnings_of_policy_check_are_given_too(airlock, command):
    airlock.secret("token")
    rule = credential("api.exmaple.com", methods=["GET", "PSOT"], path_prefix="/v1/*")
    path = airlock.policy_file(policy(selector(API, ports=[443], methods=["GET"]), rules=[rule]))
    warnings = airlock.cli("policy", "check", path, "--allow", API, check=True).stderr
    for cause in ("limit nothing", 'did you mean "POST"', "taken literally", "never applies"):
        assert cause in warnings
    if command == "run":
        result = airlock.run("true", options=["--policy", path, "--allow", API], check=True)
    else:
        airlock.start()
        result = airlock.cli("policy", "set", "latest", path, "--allow", API, check=True)
    assert result.stderr == warnings


def test_only_policy_check_searches_a_huge_policy_for_idle_entries(airlock):
    names = [f"h{n}.example.com" for n in range(800)]
    document = policy(*names[:400], deny=names[399:])
    assert "allows nothing" in airlock.cli("policy", "check", airlock.policy_file(document)).stderr
    assert airlock.run("true", policy=document, check=True).stderr == ""


@pytest.mark.parametrize(("host", "status"), [("127.0.0.1", 0), ("[::1]", 0), ("localhost", 125)])
def test_an_allow_of_loopback_draws_a_recipe_that_works(airlock, origins, host, status):
    port = origins.http("unused.example.com").port
    result = airlock.run("true", options=["--allow", f"{host}:{port}"])
    assert result.returncode == status and "the sandbox's own loopback" in result.stderr
    recipe = result.stderr.split("a name for it: ")[1].split()
    assert airlock.run("curl", "-fsS", f"http://{recipe[1]}", options=recipe).stdout == "ok"


def test_a_command_is_required(airlock):
    assert_nothing_ran(airlock.cli("run"), "CMD")


@pytest.mark.parametrize("helper", ["keeper", "guest", "vault", "gateway"])
def test_a_missing_helper_is_named(airlock, helper):
    ignore = shutil.ignore_patterns(f"airlock-{helper}")
    folder = shutil.copytree(airlock.stage.bin, airlock.folder / "bin", ignore=ignore)
    airlock.program = folder / "airlock"
    result = airlock.run("echo", "ran", options=["--allow", API])
    assert_nothing_ran(result, f"airlock-{helper}", "install airlock again")


def test_a_flag_outranks_a_variable_which_outranks_the_file(airlock):
    airlock.write(airlock.mkdir(airlock.home) / "config.yaml", "user: root\n")
    variable = {"AIRLOCK_USER": "user"}
    assert airlock.run("whoami").stdout == "root\n"
    assert airlock.run("whoami", env=variable).stdout == "user\n"
    assert airlock.run("whoami", env=variable, options=["--user", "root"]).stdout == "root\n"


def test_placeholders_and_variables_reach_the_command(airlock):
    airlock.secret("token")
    rules = credentialed(API, placeholder_env=["KEY", "MINE"])
    options = ["--env", "MINE=a=b c", "--workdir", "/tmp"]
    result = airlock.sh('echo "$KEY,$MINE,$PWD"', *options, policy=rules)
    assert result.stdout == "sk_airlock_placeholder,a=b c,/tmp\n"


def test_sandboxes_that_start_together_each_get_their_request_through(airlock, origins):
    api = origins.https(API)
    token = airlock.secret("token")
    wait_until(lambda: not airlock.pids("airlock-vault"), "the vault to leave")
    rules = airlock.policy_file(credentialed(API))
    runs = [airlock.popen("run", "--policy", rules, "--", "curl", "-fsS", URL) for _ in range(12)]
    assert [(run.wait(), run.log.read_text()) for run in runs] == [(0, "")] * len(runs)
    assert [r.headers.get("authorization") for r in api.requests] == [f"Bearer {token}"] * len(runs)
    assert len(list(airlock.home.glob("ended/*"))) == len(runs)


# Its status


@pytest.mark.parametrize("trap", ["", "trap 'exit 0' TERM;", "trap '' TERM;"])
def test_a_timeout_is_124_whatever_the_command_does(airlock, trap):
    result = airlock.sh(f"{trap} sleep 1000 & wait", "--timeout", "300ms")
    assert (result.returncode, result.stderr) == (124, "airlock: timed out after 300ms\n")
    assert airlock.audit()[-1]["reason"] == "ended with status 124"


@pytest.mark.parametrize("status", [0, 1, 124, 125, 255])
def test_any_status_of_the_command_passes_in_silence(airlock, status):
    result = airlock.sh(f"exit {status}", "--timeout", "1h")
    assert (result.returncode, result.stderr) == (status, "")


# The summary


@pytest.mark.each_user
def test_each_denied_host_is_summed_up_with_a_flag_that_allows_it(airlock, origins):
    origins.https(API)
    origins.https(OTHER, port=8443)
    script = f"for url in {URL} {URL}/again https://{OTHER}:8443; do curl -fs $url; done; exit 3"
    refused = airlock.sh(script)
    assert (refused.returncode, refused.stdout) == (3, "")
    first, second = refused.stderr.splitlines()
    assert first.startswith(f"airlock: denied {API}: ")
    assert second.startswith(f"airlock: denied {OTHER}:8443: ")
    flags = [word for line in (first, second) for word in line.split("allow it with ")[1].split()]
    allowed = airlock.sh(script, *flags)
    assert (allowed.stdout, allowed.stderr) == ("ok" * 3, "")


@pytest.mark.parametrize(
    "document",
    [
        policy(API, deny=[selector(API, path_prefix="/keys")]),
        policy(selector(API, methods=["GET"])),
    ],
    ids=["deny", "narrow allow"],
)
def test_a_denied_request_is_summed_up_with_its_method_and_path(airlock, document):
    (line,) = said(airlock.sh(f"curl -s -X DELETE {URL}/keys/1?query", policy=document))
    assert line.startswith(f"airlock: denied DELETE {API}/keys/1: ")


def test_a_guardrail_is_summed_up_once(airlock, origins, resolver):
    server = origins.https("unused.example.com", tls=origins.ca.server_context(API))
    resolver.names[API] = ["127.0.0.1"]
    where = f"{API}:{server.port}"
    (line,) = said(airlock.sh(f"curl -s https://{where}", "--allow", where))
    assert line.endswith(f"a loopback address; allow it with --allow-private {where}")


def test_a_failed_upstream_is_summed_up_once(airlock):
    (line,) = said(airlock.sh(f"curl -s {URL} {URL}", "--allow", API))
    assert line.startswith(f"airlock: {API} failed: the name has no address")


def test_rejections_on_a_credentialed_host_are_summed_up(airlock, origins):
    origins.https(API, lambda request: Response(status=int(request.path[-3:])))
    origins.https(OTHER, lambda _: Response(status=401))
    token = airlock.secret("token")
    query = canary()
    script = f"curl {URL}/v1/403?{query} {URL}/v2/401 {URL}/v1/404 https://{OTHER} -s"
    result = airlock.sh(script, policy=credentialed(API, OTHER, path_prefix="/v1"))
    sent, missed = said(result)
    assert "403 to GET /v1/403, sent with the secret token" in sent
    assert "401 to GET /v2/401, sent with no credential; nearest rule api: " in missed
    assert "path_prefix" in missed
    assert token not in result.stderr and query not in result.stderr


def test_the_summary_has_the_last_packet_of_a_command_that_is_killed(airlock):
    code = f"""
        import os, socket
        socket.create_connection((socket.gethostbyname("{API}"), 22))
        os.kill(os.getpid(), 9)
    """
    result = airlock.python(code)
    assert result.returncode == 137
    assert f"--allow {API}:22" in result.stderr


def test_an_audit_log_that_cannot_be_written_is_reported_once(airlock):
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
    run = airlock.popen("run", "--", "sh", "-c", "echo ready; read x; exit 3", **pipes)
    assert run.stdout.readline() == b"ready\n"
    resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (0, 0))
    airlock.cli("policy", "set", "latest", airlock.policy_file(policy()), check=True)
    (line,) = run.communicate()[1].decode().splitlines()
    assert "audit" in line and run.returncode == 3


# airlock policy set


def test_policy_set_needs_a_running_sandbox(airlock):
    def refusal(name):
        result = airlock.cli("policy", "set", name, airlock.policy_file(policy()))
        assert result.returncode == 1
        return result.stderr

    assert "no sandbox has run yet" in refusal("latest")
    airlock.run("true", check=True)
    assert "is not running" in refusal("latest")
    assert "there is no sandbox" in refusal("../live")
    killed = airlock.start().process
    killed.kill()
    killed.wait()
    assert "is not running" in refusal("latest")


def test_running_sandboxes_are_listed_and_offered_in_place_of_an_ended_one(airlock):
    assert airlock.cli("ps", check=True).stdout == ""
    ids = []
    for _ in range(3):
        last = airlock.start().process
        ids.append(str((airlock.home / "latest").readlink()))
    last.kill()
    last.wait()
    killed = ids.pop()
    rows = sorted(airlock.cli("ps", check=True).stdout.splitlines())
    for name, row in zip(sorted(ids), rows, strict=True):
        assert re.match(rf"{name}  \d{{4}}-\S+Z  runs /usr/bin/python3 ", row)
    refusal = airlock.cli("policy", "set", "latest", "--allow", API).stderr
    ended, *offered = re.findall(r"[0-9a-f]{16}", refusal)
    assert (ended, sorted(offered)) == (killed, sorted(ids))


def test_policy_set_with_no_policy_changes_nothing(airlock):
    airlock.start("--allow", API)
    result = airlock.cli("policy", "set", "latest")
    assert result.returncode == 2 and "no policy to set" in result.stderr
    assert not airlock.audit(reason="policy 2 is in force")


def test_a_policy_that_lacks_a_secret_is_not_put_in_force(airlock):
    airlock.start()
    result = airlock.cli("policy", "set", "latest", airlock.policy_file(credentialed(API)))
    assert result.returncode == 1
    assert "airlock secret set token" in result.stderr
    assert not airlock.audit(reason="policy 2 is in force")


def test_policies_that_are_set_at_once_take_turns(airlock):
    airlock.start()
    path = airlock.policy_file(policy(API))
    changes = [airlock.popen("policy", "set", "latest", path) for _ in range(4)]
    assert [change.wait() for change in changes] == [0] * 4
    wait_until(lambda: airlock.audit(reason="policy 5 is in force"), "the log to be written")

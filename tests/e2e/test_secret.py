"""airlock secret set, list and rm, and the vault's coming and going."""

import contextlib
import fcntl
import os
import re
import resource
import select
import shutil
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from support import PATIENCE, canary, machine, wait_until
from support.policies import credentialed
from support.vault import Vault, stored

API = "api.example.com"
UUID = "123e4567-e89b-42d3-a456-426614174000"
RANDOM_UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"


def listed(airlock):
    lines = airlock.cli("secret", "list", check=True).stdout.splitlines()
    return {name: tuple(rest) for name, *rest in (line.split(maxsplit=2) for line in lines)}


@pytest.mark.each_user
def test_set_list_and_remove(airlock):
    assert listed(airlock) == {}
    done = airlock.cli("secret", "set", "b", input=canary())
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    airlock.secret(
        "a", None, "--id", UUID.upper(), "--host", "API.Example.com.", "--host=b.example"
    )
    secrets = listed(airlock)
    assert list(secrets) == ["a", "b"]
    assert secrets["a"] == (UUID, f"{API},b.example")
    assert re.fullmatch(RANDOM_UUID + r" \(any host\)", " ".join(secrets["b"]))
    airlock.cli("secret", "rm", UUID, check=True)
    airlock.cli("secret", "rm", "b", check=True)
    assert listed(airlock) == {}
    again = airlock.cli("secret", "rm", "b")
    assert again.returncode == 1
    assert "there is no secret b" in again.stderr


def test_a_new_value_keeps_the_id_and_hosts_unless_others_are_given(airlock):
    airlock.secret("token", None, "--id", UUID, "--host", API)
    value = airlock.secret("token")
    assert listed(airlock) == {"token": (UUID, API)}
    assert stored(airlock) == {"token": value.encode()}
    airlock.secret("token", None, "--host", "b.example")
    assert listed(airlock) == {"token": (UUID, "b.example")}


def test_one_line_end_is_dropped_and_nothing_else(airlock):
    cases = {
        "bare": (b"value", b"value"),
        "unix": (b"value\n", b"value"),
        "windows": (b"value\r\n", b"value"),
        "two": (b"value\n\n", b"value\n"),
        "spaces": (b" value \n", b" value "),
        "binary": (bytes(range(256)), bytes(range(256))),
        "longest": (b"x" * 16384 + b"\r\n", b"x" * 16384),
    }
    for name, (given, _) in cases.items():
        airlock.secret(name, given)
    assert stored(airlock) == {name: kept for name, (_, kept) in cases.items()}


def test_bad_input_is_explained_is_not_repeated_and_loses_nothing(airlock):
    kept = airlock.secret("token", None, "--id", UUID)
    slip = canary()
    cases = [
        (["token"], "", "the value is empty"),
        (["token"], "\n", "the value is empty"),
        (["token"], "x" * 16385, "longer than 16384 bytes"),
        (["token"], slip * 1000, "longer than 16384 bytes"),
        (["token", slip], "x", "never goes on the command line"),
        ([f"token={slip}"], "x", "a secret's name is"),
        (["token", f"--value={slip}"], "x", "unknown option --value"),
        (["token", "--id", slip], "x", "--id takes a UUID"),
        (["token", "--host", slip], "x", "--host takes one exact name"),
        (["token", "--host", "*.com"], "x", "--host takes one exact name"),
        (["token", "--host", f"https://{API}"], "x", "--host takes one exact name"),
        (["token", "--host", f"{API}:443"], "x", "--host takes one exact name"),
        (["token", "--host", "192.0.2.1"], "x", "--host takes one exact name"),
        (["token", *[f"--host=h{n}.example" for n in range(65)]], "x", "at most 64 hosts"),
        (["../token"], "x", "a secret's name is"),
        (["x" * 129], "x", "a secret's name is"),
        ([UUID], "x", "cannot be a UUID"),
        (["other", "--id", UUID], "x", "secret token already has id"),
        ([], "x", "expected NAME"),
    ]
    failures = {"the value is empty", "longer than 16384 bytes", "secret token already has id"}
    for args, value, cause in cases:
        done = airlock.cli("secret", "set", *args, input=value)
        assert done.returncode == (1 if cause in failures else 2), args
        assert cause in done.stderr
        assert slip not in done.stdout + done.stderr
    assert stored(airlock) == {"token": kept.encode()}


def test_airlock_itself_loads_neither_openssl_nor_sqlite(airlock):
    loaded = subprocess.check_output(["ldd", airlock.program], text=True)
    assert "libc.so" in loaded
    assert not re.search("libcrypto|libssl|libsqlite", loaded)


# The prompt


class Prompt(contextlib.ExitStack):
    """`airlock secret set token` on a terminal of its own, once it has asked."""

    def __init__(self, airlock):
        super().__init__()
        self.master, self.slave = os.openpty()
        self.callback(os.close, self.master)
        self.callback(os.close, self.slave)
        self.before, self.screen = termios.tcgetattr(self.slave), b""
        self.process = airlock.popen(
            *["secret", "set", "token"],
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.slave),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.expect(b"Value of token (hidden): ")

    def expect(self, text, times=1):
        while self.screen.count(text) < times:
            assert select.select([self.master], [], [], PATIENCE)[0], self.screen
            self.screen += os.read(self.master, 4096)

    def type(self, keys):
        while keys:
            keys = keys[os.write(self.master, keys) :]

    def finish(self):
        """The exit status. The terminal must be as it was, with no input left on it."""
        status = self.process.wait(PATIENCE)
        assert termios.tcgetattr(self.slave) == self.before
        self.type(b"the end\n")
        assert os.read(self.slave, 4096) == b"the end\n"
        self.expect(b"the end")
        return status


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (b"hunter2\r", b"hunter2"),
        (b"hunter2\r\n", b"hunter2"),
        ("wrong\x15huntxé\x7f\x08er2\r".encode(), b"hunter2"),
        (b"hunter2\x04", b"hunter2"),
        (b"hunter2" * 1000 + b"\r", b"hunter2" * 1000),
    ],
    ids=["enter", "crlf", "edited", "ctrl-d", "longer-than-the-kernels-line"],
)
def test_the_prompt_hides_what_is_typed(airlock, keys, value):
    with Prompt(airlock) as prompt:
        prompt.type(keys)
        assert prompt.finish() == 0
        assert prompt.screen.split() == b"Value of token (hidden): the end".split()
    assert stored(airlock) == {"token": value}


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        (b"hunter2\x03", -signal.SIGINT, b""),
        (b"\r", 1, b"the value is empty"),
        (b"hunter2\rhunter3\r", 1, b"the prompt takes one line"),
        (b"hunter2" * 2400 + b"\r", 1, b"longer than 16384 bytes"),
    ],
    ids=["ctrl-c", "empty", "two-lines", "too-long"],
)
def test_a_prompt_that_fails_stores_nothing(airlock, keys, status, message):
    with Prompt(airlock) as prompt:
        prompt.type(keys)
        assert prompt.finish() == status
        assert message in prompt.screen
        assert b"hunter" not in prompt.screen
    assert listed(airlock) == {}


def test_the_prompt_starts_over_after_ctrl_z(airlock):
    with Prompt(airlock) as prompt:
        prompt.type(b"half\x1a")  # with no shell above it, the process does not stay stopped
        prompt.expect(b"(hidden): ", times=2)
        prompt.type(b"hunter2\r")
        assert prompt.finish() == 0
        assert b"hunter" not in prompt.screen
    assert stored(airlock) == {"token": b"hunter2"}


@pytest.mark.each_user
def test_the_command_dumps_no_core_while_it_holds_a_value(airlock, core_dumps_allowed):
    with Prompt(airlock) as prompt:
        assert_dumps_no_core(prompt.process.pid)


# The vault


@pytest.fixture
def core_dumps_allowed():
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_CORE, before)


def assert_keeps_its_memory(pid):
    assert re.search(r"Max core file size +0 +0 ", Path(f"/proc/{pid}/limits").read_text())
    assert os.stat(f"/proc/{pid}/mem").st_uid == 0, "its own user could read its memory"


def assert_dumps_no_core(pid):
    """Ends the process, which must be our child."""
    assert_keeps_its_memory(pid)
    os.kill(pid, signal.SIGABRT)
    os.kill(pid, signal.SIGCONT)
    assert os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED


@pytest.mark.each_user
def test_the_vault_dumps_no_core(airlock, core_dumps_allowed):
    assert_dumps_no_core(frozen_vault(airlock))


def frozen_vault(airlock):
    """The pid of a vault that has its keys, and is stopped before it can leave."""

    def freeze():
        airlock.secret("token")
        for pid in airlock.pids("airlock-vault"):
            os.kill(pid, signal.SIGSTOP)
            if os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED).si_code == os.CLD_STOPPED:
                return pid
        return None

    return wait_until(freeze, "a vault")


@pytest.mark.each_user
def test_concurrent_first_uses_share_one_key_and_lose_nothing(airlock):
    values = {f"secret{n}": canary() for n in range(12)}
    commands = [airlock.popen("secret", "set", name, stdin=subprocess.PIPE) for name in values]
    for command, value in zip(commands, values.values(), strict=True):
        command.stdin.write(value.encode())
    for command in commands:
        command.stdin.close()
    assert [command.wait(PATIENCE) for command in commands] == [0] * len(values)
    assert len(airlock.pids("airlock-vault")) <= 1
    assert stored(airlock) == {name: value.encode() for name, value in values.items()}


def test_no_vault_is_started_while_another_process_has_the_lock(airlock):
    airlock.mkdir(airlock.home)
    folder = os.open(airlock.mkdir(airlock.home / "vault"), os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    command = airlock.popen("secret", "list")

    def has_tried_often():
        assert not (airlock.home / "vault/socket").exists()
        status = Path(f"/proc/{command.pid}/status").read_text()
        return int(re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", status)[1]) > 50

    wait_until(has_tried_often, "the command to retry")
    os.close(folder)
    assert command.wait(PATIENCE) == 0


def test_the_vault_leaves_when_idle_and_comes_back(airlock):
    with Vault(airlock):
        airlock.secret("token")
        (pid,) = airlock.pids("airlock-vault")
    assert os.waitpid(pid, 0)[1] == 0
    assert list(listed(airlock)) == ["token"]


def test_a_request_that_a_dying_vault_never_read_is_made_again(airlock):
    pid = frozen_vault(airlock)
    with airlock.write("value", "new").open() as value:
        command = airlock.popen("secret", "set", "token", stdin=value)
    waiting = Path(f"/proc/{command.pid}/net/unix")
    wait_until(lambda: waiting.read_text().count("/socket\n") > 1, "it to connect")
    os.kill(pid, signal.SIGKILL)
    assert command.wait(PATIENCE) == 0
    assert stored(airlock) == {"token": b"new"}


def test_a_second_vault_never_serves_the_same_folder(airlock):
    with Vault(airlock):
        (airlock.home / "vault/socket").unlink()
        done = airlock.cli("secret", "set", "token", input="value")
    assert done.returncode == 1
    assert "another vault holds" in done.stderr


def test_a_vault_that_cannot_run_is_reported(airlock):
    airlock.program = shutil.copy(airlock.program, airlock.work)
    assert "airlock-vault is neither in" in airlock.cli("secret", "list").stderr
    shutil.copy(machine.need("false"), airlock.work / "airlock-vault")
    done = airlock.cli("secret", "list")
    assert done.returncode == 1
    assert "the vault keeps failing" in done.stderr


def test_a_state_folder_may_have_a_long_path(airlock):
    airlock.home /= "d" * 200
    airlock.env["AIRLOCK_HOME"] = str(airlock.home)
    airlock.secret("token", "value")
    assert stored(airlock) == {"token": b"value"}


# With a sandbox


def test_a_bound_secret_goes_to_its_host_and_stops_any_other_run(airlock, origins):
    api, other = origins.https(API), origins.https("other.example")
    token = airlock.secret("token", None, "--host", API)
    airlock.run("curl", "-sS", f"https://{API}", policy=credentialed(API), check=True)
    assert api.last.headers.get("authorization") == f"Bearer {token}"

    done = airlock.run("curl", "https://other.example", policy=credentialed("other.example"))
    assert done.returncode == 125
    assert f"secret token is bound to {API}, but rule api sends it to other.example" in done.stderr
    assert other.requests == []


def test_the_remedy_for_a_bound_secret_is_one_command_that_loses_no_host(airlock):
    airlock.secret("github", None, "--host", API, "--host", "api.github.com")
    airlock.secret("openai")
    options = ["--with", "openai", "--with", "github"]
    remedy = airlock.run("true", options=options).stderr.rpartition(": airlock ")[2].split()
    airlock.cli(*remedy, input=canary(), check=True)
    airlock.run("true", options=options, check=True)
    hosts = remedy[4::2]
    assert API in hosts and "api.openai.com" not in hosts and len(hosts) == 5


def test_a_remedy_too_long_to_show_is_not_cut_short(airlock):
    airlock.secret("github", None, *[f"--host=host-{n}.example.com" for n in range(40)])
    done = airlock.run("true", options=["--with", "github"])
    assert "each host in `airlock secret list`" in done.stderr
    assert "secret set" not in done.stderr


def test_the_examples_store_secrets_that_their_presets_can_use(airlock):
    manual = (Path(__file__).parents[2] / "docs/secrets.md").read_text().replace("\\\n", "")
    text = manual + airlock.cli("secret", "set", "--help").stdout
    examples = re.findall(r'" \| airlock secret set (.*)', text)
    assert len(examples) == 4
    for name, *options in map(str.split, examples):
        airlock.secret(name, None, *options)
        airlock.run("true", options=["--with", name], check=True)
        airlock.cli("secret", "rm", name, check=True)


@pytest.mark.each_user
def test_the_gateway_may_dump_no_core_either(airlock, origins, core_dumps_allowed):
    api, token = origins.https(API), airlock.secret("token")
    sandbox = airlock.start(policy=credentialed(API))
    sandbox.run("curl", f"https://{API}")
    assert api.last.headers.get("authorization") == f"Bearer {token}"
    assert_keeps_its_memory(sandbox.pid("airlock-gateway"))


def test_a_sandbox_outlives_its_vault_and_still_follows_changes(airlock, origins):
    api, other = origins.https(API), origins.https("other.example")
    airlock.secret("token")
    sandbox = airlock.start(policy=credentialed(API, "other.example"))
    assert sandbox.run("curl", "-f", f"https://{API}").returncode == 0
    (pid,) = airlock.pids("airlock-vault")
    os.kill(pid, signal.SIGKILL)
    new = airlock.secret("token")
    for host in [API, "other.example"]:  # the second needs a certificate from the new vault
        done = sandbox.run("curl", "-fsS", f"https://{host}")
        assert done.returncode == 0, done.stderr
    assert api.last.headers.get("authorization") == f"Bearer {new}"
    assert other.last.headers.get("authorization") is None

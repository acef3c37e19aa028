"""airlock mcp: its tools through the official SDK, and its framing by hand."""

import base64
import json
import os
import signal
import subprocess

import pytest

from support import canary, wait_until
from support.mcp_client import arguments, connect
from support.policies import credentialed

TOOLS = ["run_command", "read_file", "write_file", "list_directory", "checkpoint", "rollback"]


@pytest.fixture
def agent(airlock):
    with connect(airlock) as connected:
        yield connected


def snapshots(airlock):
    return airlock.cli("snapshot", "list", check=True).stdout.count("mcp-")


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_clients_of_both_eras_get_the_tools(airlock, mode, version):
    with connect(airlock, mode=mode) as agent:
        assert agent.client.protocol_version == version
        tools = agent.portal.call(agent.client.list_tools).tools
        assert [tool.name for tool in tools] == TOOLS
        result = agent.run("pwd; cat; [[ x ]] && echo no >&2; exit 3", cwd="/tmp", stdin="é\0")
        assert result == {
            "exit_status": 3,
            "timed_out": False,
            "stdout": "/tmp\né\0",
            "stderr": "no\n",
        }
        # Each argument that is described is one that the tool takes.
        for tool in tools:
            known = dict.fromkeys(tool.input_schema["properties"])
            assert 'unknown argument "policy"' in agent.refusal(tool.name, **known, policy="x")
    wait_until(lambda: not airlock.pids("airlock-keeper"), "the sandbox to end")


def test_files_arrive_whole(agent):
    data = os.urandom(300_000)
    text = base64.b64encode(data).decode()
    agent.texts("write_file", path="new/data", content=text, encoding="base64")
    assert agent.texts("read_file", path="new/data", encoding="base64", length=300_000) == [text]
    assert "base64" in agent.refusal("read_file", path="new/data")
    agent.texts("write_file", path="new/a\nb", content="añ")
    agent.texts("write_file", path="new/a\nb", content="o", append=True)
    first = agent.texts("read_file", path="new/a\nb", length=2)
    assert first == ["añ", "[The file goes on at offset 3.]"]
    assert agent.texts("read_file", path="new/a\nb", offset=3) == ["o"]
    listing = agent.texts("list_directory", path="new")[0].splitlines()
    assert [line.rsplit("/")[-1] for line in listing] == ["a\\x0ab\t4", "data\t300000"]


def test_a_mistake_is_an_answer_and_the_host_is_out_of_reach(airlock, agent):
    outside = airlock.write("outside", canary())
    for tool, given, message in [
        ("read_file", {"path": str(outside)}, "No such file"),
        ("read_file", {}, "path is required"),
        ("read_file", {"path": "a\0b"}, "no NUL"),
        ("read_file", {"path": "a", "length": 2**20}, "from 1 to 524288"),
        ("write_file", {"path": "/usr/x", "content": ""}, "/usr/x"),
        ("write_file", {"path": "a", "content": "!", "encoding": "base64"}, "not base64"),
        ("run_command", {"command": ["ls"]}, "must be a string"),
        ("run_command", {"command": "ls", "timeout_seconds": 601}, "from 1 to 600"),
        ("rollback", {}, 'give one of "start"'),
        ("checkpoint", {"name": "start"}, "fresh sandbox"),
    ]:
        assert message in agent.refusal(tool, **given)
    assert agent.sh("echo fine") == "fine\n"


def test_a_command_is_bounded_in_time_and_output(agent):
    late = agent.run("echo early; sleep 600", timeout_seconds=1)
    assert (late["exit_status"], late["timed_out"], late["stdout"]) == (124, True, "early\n")
    whole = "".join(f"{n}\n" for n in range(1, 500_001))
    left_out = len(whole) - 32 * 1024
    expected = f"{whole[:8192]}\n[{left_out} bytes left out]\n{whole[-24 * 1024 :]}"
    assert agent.sh("seq 500000") == expected


def test_a_session_reads_plainly(airlock, agent):
    text = agent.texts("run_command", command=r"printf '%s\n' a '\u000a'")[0]
    assert r'"stdout":"a\n\\u000a\n"' in text
    assert "serves an MCP client" in airlock.cli("ps", check=True).stdout


def test_a_server_can_be_left_running(agent):
    pid = agent.sh("nohup sleep 600 >log 2>&1 & echo $!")
    assert agent.sh(f"grep State /proc/{int(pid)}/status").split()[1] in "RS"


def test_a_rollback_returns_to_a_checkpoint_and_none_outlives_the_session(airlock):
    with connect(airlock) as agent:
        for value, name in (("0", "a"), ("1", "a"), ("2", None)):
            agent.sh(f"echo {value} > note")
            agent.texts("checkpoint", name=name)
        assert snapshots(airlock) == 2
        agent.sh("rm note")
        for name, value in ((None, "2\n"), ("a", "1\n"), ("checkpoint-3", "2\n")):
            agent.texts("rollback", name=name)
            assert agent.sh("cat note") == value
        os.kill(airlock.pids("airlock-keeper")[0], signal.SIGKILL)
        assert "call rollback" in agent.refusal("run_command", command="true")
        agent.texts("rollback", name="start")
        assert agent.run("cat note")["exit_status"] == 1
    assert snapshots(airlock) == 0


def test_the_policy_holds_throughout(airlock, origins):
    secret, host = airlock.secret("token"), "api.example.com"
    api, other = origins.https(host), origins.https("other.example.com")
    path = airlock.policy_file(credentialed(host))
    with connect(airlock, "--policy", path) as agent:
        agent.texts("checkpoint")
        path.write_text('{"egress": {"default_action": "allow"}}')
        refused = airlock.cli("allow", "latest", "other.example.com")
        assert refused.returncode == 1 and "its policy is fixed" in refused.stderr
        for _ in range(2):
            seen = agent.sh(f"curl -s https://{host} https://other.example.com; env")
            assert secret not in seen and "no rule allows this host" in seen
            agent.texts("rollback")
    assert [r.headers.get("authorization") for r in api.requests] == [f"Bearer {secret}"] * 2
    assert not other.requests
    assert len(airlock.audit(host="other.example.com", verdict="deny", method="GET")) == 2


class Raw:
    def __init__(self, airlock):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.child = airlock.popen(*arguments(airlock), **pipes)

    def send(self, line):
        self.child.stdin.write(line + b"\n")
        self.child.stdin.flush()

    def request(self, method, params=None, **id):
        self.send(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}).encode())

    def call(self, id, tool, **given):
        self.request("tools/call", {"name": tool, "arguments": given}, id=id)

    def answer(self):
        return json.loads(self.child.stdout.readline())


def test_a_bad_message_is_refused_and_the_next_is_served(airlock):
    raw = Raw(airlock)
    start = b'{"jsonrpc":"2.0","id":7,"method":'
    meta = b'"params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"1900-01-01"}}}'
    for line, id, code in [
        (b"{", None, -32700),
        (b"[" * 100_000, None, -32700),
        (b"[]", None, -32600),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', None, -32600),
        (b'{"id":7,"method":"ping"}', 7, -32600),
        (start + b'"ping"}' + b" " * 2**23, None, -32600),
        (start + b'"policy/set"}', 7, -32601),
        (start + b'"tools/call","params":{"name":"allow"}}', 7, -32602),
        (start + b'"tools/list",' + meta, 7, -32022),
    ]:
        raw.send(line)
        answer = raw.answer()
        assert (answer["id"], answer["error"]["code"]) == (id, code)
    raw.request("notifications/unknown")
    raw.request("ping", id="last")
    assert raw.answer() == {"jsonrpc": "2.0", "id": "last", "result": {}}
    raw.child.stdin.close()
    assert raw.child.wait() == 0


def test_calls_take_turns_in_a_bounded_queue_and_can_be_cancelled(airlock):
    raw = Raw(airlock)
    raw.call("slow", "run_command", command="sleep 987")
    wait_until(lambda: airlock.pids("sleep"), "the command to start")
    for n in range(33):
        raw.call(n, "run_command", command=f"echo -n {n}, | tee -a log >/dev/null; cat log")
    assert raw.answer()["error"]["message"] == "too many calls are waiting"
    for id in (*range(2, 32), "slow"):
        raw.request("notifications/cancelled", {"requestId": id})
    outputs = [raw.answer()["result"]["structuredContent"]["stdout"] for _ in range(2)]
    assert outputs == ["0,", "0,1,"]
    wait_until(lambda: not airlock.pids("sleep"), "the cancelled command to end")


def test_a_killed_session_leaves_nothing_once_the_next_starts(airlock):
    killed, alive = Raw(airlock), Raw(airlock)
    for raw in (killed, alive):
        raw.call(1, "checkpoint")
        assert "isError" not in raw.answer()["result"]
    killed.child.kill()
    wait_until(lambda: len(airlock.pids("airlock-keeper")) == 1, "its sandbox to end")
    assert snapshots(airlock) == 2
    assert airlock.cli(*arguments(airlock)).returncode == 0
    assert snapshots(airlock) == 1
    alive.child.terminate()
    assert alive.child.wait() == 0 and snapshots(airlock) == 0


def test_a_secret_in_a_variable_or_a_mount_draws_a_warning(airlock):
    value = canary()
    options = "--env", f"GH_TOKEN={value}", "--mount", airlock.write(".env", f"A_TOKEN={value}")
    with connect(airlock, *options):
        log = (airlock.folder / "mcp.log").read_text()
    assert "--env GH_TOKEN seems" in log and "in .env" in log and value not in log


def test_a_sandbox_that_cannot_start_is_the_operators_to_hear_of(airlock):
    reader, writer = os.pipe()
    result = airlock.cli(*arguments(airlock, "--with", "github"), stdin=reader)
    os.close(reader)
    os.close(writer)
    assert (result.returncode, result.stdout) == (125, "")
    assert "airlock secret set github" in result.stderr

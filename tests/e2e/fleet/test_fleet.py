"""Nodes on loopback: relaying, placement, drains and fencing."""

import base64
import contextlib
import hashlib
import json
import os
import signal
import socket
import ssl
import tempfile
import time
import uuid
from datetime import datetime
from pathlib import Path

import httpx
import pytest

from support import PATIENCE, SLOW, machine, tasks, templates, wait_until
from support.fixtures_e2b import E2B
from support.fleet import Fleet, Node, loss
from support.fleet_load import POLICY, WITNESS, Witness, follow_beacon
from support.history import History
from support.policies import credentialed
from support.s3 import Minio
from support.server import Server
from support.sessions import Box, b64, bearer, messages, output, until
from support.stores import Postgres
from support.tcp import background

LEASE_S = 3 * SLOW
SHORT_LEASE = ["--node-lease", f"{LEASE_S}s"]
SITE = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(203)
        self.send_header("x-path", self.path)
        self.end_headers()
        self.wfile.write(body)
site = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
print("ready")
site.serve_forever()
"""
# A beacon stalls without a gateway, frozen or not. This needs nothing.
TICKER = """
import time
print("ready")
while not time.sleep(0.05):
    print(time.time(), file=open("/tmp/ticks", "a"))
"""


@pytest.fixture(scope="module")
def shared_stores():
    with tempfile.TemporaryDirectory(prefix="airlock-stores-") as folder:
        Path(folder).chmod(0o755)
        postgres = Postgres(Path(folder, "postgres"))
        try:
            with Minio(Path(folder, "minio")) as minio:
                yield postgres, minio
        finally:
            postgres.stop()


@pytest.fixture
def fleet(airlock, shared_stores):
    with Fleet(airlock, *shared_stores) as made:
        yield made


def error(response):
    return response.status_code, response.json()["code"]


def test_any_node_takes_any_request(fleet, origins):
    origin = origins.https("api.example.com")
    options = ["--template-alias", "base=host"]
    (holder,) = fleet.add("holder", options=options)
    (entry,) = fleet.add("entry", options=options)
    fleet.airlock.cli("node", "drain", "entry", check=True)
    token = entry.airlock.secret("token")

    box = Box(entry, network_policy=credentialed("api.example.com"))
    assert holder.keeper(box.id) and not entry.keeper(box.id)
    box.sh("curl -fsS https://api.example.com")
    assert origin.last.headers.get("authorization") == f"Bearer {token}"
    assert "api.example.com" in json.dumps(box.get("audit"))

    # Bodies that are streamed, of known length or not, and one that is read whole.
    data, file = os.urandom(20 << 20), {"path": "/tmp/big"}
    for content in data, iter([data[:5], data[5:]]):
        assert box.api.put(f"{box.path}/files", params=file, content=content).is_success
        assert box.sh("sha256sum /tmp/big; rm /tmp/big")[:64] == hashlib.sha256(data).hexdigest()
    box.files("write", data_base64=b64(data[: 1 << 20]), **file)
    assert box.api.get(f"{box.path}/files", params=file).content == data[: 1 << 20]

    # Sessions' tokens, a WebSocket, and a port.
    with box.attach(box.command("read line; echo got $line", stdin=True)) as websocket:
        websocket.send(b"this\n")
        assert output(messages(websocket)) == b"got this\n"
    box.background(SITE)
    port = box.session("port-sessions", port=8000)
    proxy = f"/v1/sessions/{port['id']}/proxy/a%20b?c"
    echo = box.plane.post(proxy, headers=bearer(port), content=data)
    assert (echo.status_code, echo.headers["x-path"], echo.content) == (203, "/a%20b?c", data)
    assert box.plane.post(proxy).status_code == 401

    # A task that runs there, and whose action is answered here.
    with tasks.stream(entry.api, tasks.TRY_EACH, args=[{"action": "a"}], actions=["a"]) as events:
        assert holder.keeper(next(events)["sandbox_id"])
        answer = entry.api.post(f"/api/actions/{next(events)['id']}", json={"result": 42})
        assert (answer.status_code, next(events)["output"]) == (200, [42])

    # E2B's API: a volume stays at its tenant's home, and so does whatever mounts it.
    at_holder, e2b = E2B(holder), E2B(entry)
    volume = at_holder.api.post("/volumes", json={"name": "data"}).json()
    content = e2b.client({"authorization": f"Bearer {volume['token']}"})
    url = f"/volumecontent/{volume['volumeID']}/file"
    assert content.put(url, params={"path": "/f"}, content=b"kept").is_success
    made = e2b.create(volumeMounts=[{"name": "data", "path": "/mnt/v"}])
    assert e2b.envd(made).get("/files", params={"path": "/mnt/v/f"}).content == b"kept"
    name = f"49983-{made['sandboxID']}.localhost"
    named = {"authorization": f"Basic {base64.b64encode(name.encode()).decode()}"}
    assert e2b.client(named).get("/health").status_code == 204
    rule = {"api.example.com": [{"transform": {"headers": {"x-key": "value"}}}]}
    ruled = e2b.create(network={"allowOut": [*rule], "denyOut": ["0.0.0.0/0"], "rules": rule})
    assert holder.keeper(f"sbx_{uuid.UUID(ruled['sandboxID'])}")

    # Another tenant learns nothing, and a stream is broken off, not ended, when its node dies.
    stranger = entry.client(entry.new_key("stranger", "--tenant", "other"))
    with box.follow(box.command("echo ready; sleep 600")) as events:
        assert until(events, b"ready")[0]["current_node_id"] == "holder"
        holder.kill()
        with pytest.raises(httpx.TransportError):
            list(events)
    assert error(box.post("commands", command=["true"])) == (503, "service_unavailable")
    assert stranger.post(f"{box.path}:pause").status_code == 404
    assert box.api.get(box.path).status_code == 200
    holder.start()
    assert box.sh("pgrep -c sleep") == "1\n"


def test_nodes_speak_only_to_nodes(fleet, ca):
    holder, entry = fleet.add("holder", "entry")
    fleet.airlock.cli("node", "drain", "entry", check=True)
    host, port = fleet.list()["holder"]["address"].split(":")

    def ask(certificate=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate:
            context.load_cert_chain(*certificate)
        plain = socket.create_connection((host, port), PATIENCE)
        with contextlib.suppress(OSError), context.wrap_socket(plain) as tls:
            tls.sendall(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
            return tls.recv(12) or None

    ours = ca.issue("node.example.com")
    assert ask() is None and ask(ours) is None
    (unknown,) = wait_until(lambda: holder.log("node_unknown"))

    # It is the row that admits a peer, and that names the one which a node will call.
    real = fleet.sql("SELECT fingerprint FROM nodes WHERE name = 'holder'")
    swap = "UPDATE nodes SET fingerprint = '{}' WHERE name = 'holder'"
    fleet.sql(swap.format(unknown["fingerprint"]))
    assert ask(ours) == b"HTTP/1.1 200"
    assert error(entry.api.post("/v1/sandboxes", json={})) == (503, "service_unavailable")
    wait_until(lambda: entry.log("relay_failed"))
    assert "does not verify" in entry.log("relay_failed")[0]["error"]
    fleet.sql(swap.format(real))
    assert holder.keeper(entry.create())


def test_a_stranger_takes_no_turn_at_writing(fleet):
    (node,) = fleet.add("only")
    sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

    def hold_turn():
        with contextlib.suppress(Exception):
            fleet.sql(f"SELECT pg_advisory_lock(1097429612, 2), pg_sleep({PATIENCE})")

    background(hold_turn)
    wait_until(lambda: fleet.sql(f"SELECT pid {sleeper}"))
    refused = node.client("wrong").delete("/v1/secrets/name")
    fleet.sql(f"SELECT pg_terminate_backend(pid) {sleeper}")
    assert refused.status_code == 401


def test_placement(fleet, small_home):
    templates.lend(small_home(fleet.airlock.uid), fleet.machine("cached"))
    (small,) = fleet.add("small", options=["--node-sandboxes", "1", "--node-memory", "1G"])
    (cached,) = fleet.add("cached", options=["--node-sandboxes", "3", "--node-memory", "4G"])
    wait_until(lambda: fleet.sql("SELECT count(*) FROM node_templates") != "0")

    def create(node, **body):
        sandbox = node.create(**body)
        return sandbox, fleet.holder(sandbox)

    assert error(small.api.post("/v1/sandboxes", json={"template": "none"})) == (404, "not_found")
    assert create(small, template=templates.SMALL, runtime="namespace")[1] is cached
    large, holder = create(small, resources={"memory_mib": 2048})
    assert holder is cached
    sleeper, holder = create(cached)
    assert holder is small
    assert create(small)[1] is cached
    assert error(small.api.post("/v1/sandboxes", json={})) == (503, "capacity_unavailable")
    assert [row["sandboxes"] for row in fleet.list().values()] == [3, 1]

    # One that sleeps takes no room. It wakes where it was if it can, and else wherever it fits.
    small.run(sleeper, "sh", "-c", "echo kept >~/file")
    cached.do(sleeper, "suspend")
    cached.wait(cached.api.delete(f"/v1/sandboxes/{large}"))
    cached.do(sleeper, "wake")
    assert fleet.holder(sleeper) is small
    cached.do(sleeper, "suspend")
    assert create(cached)[1] is small
    small.do(sleeper, "wake")
    assert cached.keeper(sleeper) and not small.keeper(sleeper)
    assert small.run(sleeper, "cat", "/home/user/file").stdout == "kept\n"

    # A runtime is never swapped for another: only a node that has it is asked.
    fleet.sql("UPDATE nodes SET sandboxes_max = 9, runtimes = ' qemu ' WHERE name = 'small'")
    assert error(small.api.post("/v1/sandboxes", json={})) == (503, "capacity_unavailable")


def test_draining(fleet):
    (old,) = fleet.add("old", options=["--warm-pool", "host=1"])
    running, paused, suspended = boxes = [Box(old) for _ in range(3)]
    for box in boxes:
        box.sh(f"echo {box.id} >~/file")
    old.do(paused.id, "pause")
    old.do(suspended.id, "suspend")

    # With nowhere to go, nothing is disturbed.
    stuck = fleet.airlock.cli("node", "drain", "old", "--timeout", "1500ms")
    assert stuck.returncode == 1 and "still holds 3 sandboxes" in stuck.stderr
    assert old.keeper(running.id) and loss(old.api, running.id) is None

    (new,) = fleet.add("new", options=["--node-drain", "1m"])
    fleet.airlock.cli("node", "drain", "old", check=True)
    assert [fleet.holder(box.id) for box in boxes] == [new] * 3
    assert not any(old.keeper(box.id) for box in boxes)
    assert running.sh("cat ~/file") == f"{running.id}\n"
    assert old.api.get(paused.path).json()["state"] == "suspended"
    assert fleet.holder(old.create()) is new

    # A node that is told to stop empties itself first, and gives its lease up.
    fleet.airlock.cli("node", "resume", "old", check=True)
    running.sh("echo more >>~/file")
    assert "is running" in fleet.airlock.cli("node", "rm", "new").stderr
    assert new.stop() == 0
    assert fleet.list()["new"]["state"] == "gone"
    wait_until(lambda: all(fleet.holder(box.id) is old for box in boxes))
    assert running.sh("tail -1 ~/file") == "more\n"
    for box in paused, suspended:
        old.do(box.id, "wake")
        assert box.sh("cat ~/file") == f"{box.id}\n"
    fleet.airlock.cli("node", "rm", "new", check=True)
    assert [*fleet.list()] == ["old"]


def test_a_keeper_needs_nobody_to_fence_its_sandbox(fleet):
    history = History()
    witness = fleet.enter_context(contextlib.closing(Witness(history, "127.0.0.1")))
    options = [*SHORT_LEASE, "--memory", "1G"]  # so that each copy needs a cgroup of its own
    (node,) = fleet.add("first", options=[*options, *witness.options, "--warm-pool", "host=1"])
    wait_until(lambda: node.log("pool_added"), "the pool to fill")
    (pooled,) = node.airlock.pids("airlock-keeper")
    box, hung = Box(node, network_policy=POLICY), Box(node, network_policy=POLICY)
    keeper = node.keeper(box.id)
    assert keeper == pooled
    hung.sh(f"getent hosts {WITNESS}")
    box.background(TICKER)
    box.sh("echo saved >~/file")
    node.do(box.id, "checkpoint")
    box.sh("echo unsaved >>~/file")
    background(follow_beacon, history, node.api, box.id)

    def await_beacon():
        now = time.time()
        for kind in "egress", "output":
            wait_until(lambda k=kind: any(e["at"] > now for e in history.of(k)), kind)

    def await_fence(count):
        def lapses():
            return json.dumps(node.airlock.audit(box.id)).count("lease has lapsed")

        wait_until(lambda: lapses() >= count, "the lease to lapse")
        assert "airlock-gateway" not in [p.name for p in machine.descendants(keeper)]
        return time.time()

    # A server that hangs. The sandbox stands still, and a keeper that cannot see to that is killed.
    await_beacon()
    stopped = node.keeper(hung.id)
    doomed = {p.pid: p.name for p in machine.descendants(stopped)} | {stopped: "airlock-keeper"}
    assert "airlock-gateway" in doomed.values()
    os.kill(stopped, signal.SIGSTOP)
    node.process.send_signal(signal.SIGSTOP)
    fenced = await_fence(1)
    wait_until(lambda: not any(map(machine.alive, doomed)), "the end of all that it kept")
    time.sleep(0.5)
    renewed = time.time()
    node.process.send_signal(signal.SIGCONT)
    await_beacon()
    acts = [e["at"] for e in history.of("egress", "output")]
    acts += map(float, box.sh("cat /tmp/ticks").split())
    assert [at for at in acts if fenced + 0.3 < at < renewed] == []
    assert node.keeper(box.id) == keeper and box.sh("tail -1 ~/file") == "unsaved\n"

    # With another node to take over, it comes back there from its checkpoint.
    (other,) = fleet.add("second", options=options)
    node.process.send_signal(signal.SIGSTOP)
    await_fence(2)
    wait_until(lambda: other.keeper(box.id), "the other node to start it")
    assert other.run(box.id, "cat", "/home/user/file").stdout == "saved\n"
    assert loss(other.api, box.id) == "node_lost"
    times = fleet.list()["first"]["renewed_at"], other.log("node_lost")[0]["time"]
    last_renewed, given_up = map(datetime.fromisoformat, times)
    assert (given_up - last_renewed).total_seconds() >= 1.5 * LEASE_S
    node.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not machine.alive(keeper), "the old copy's end")
    fleet.await_state(node, "ready")
    assert box.sh("cat ~/file") == "saved\n"
    assert node.api.get(box.path).json()["state"] == "running"


def test_a_node_that_cannot_tell_its_keepers_does_not_pass_for_well(fleet):
    (node,) = fleet.add("full", options=SHORT_LEASE)
    box = Box(node)
    keeper = node.keeper(box.id)
    (other,) = fleet.add("other", options=SHORT_LEASE)

    # To the same effect as a disk that is full, or has become read-only.
    obstacle = node.airlock.home / "node.lease.new"

    def obstruct():
        with contextlib.suppress(FileExistsError):
            obstacle.mkdir()
            return True

    wait_until(obstruct)
    wait_until(lambda: other.keeper(box.id), "the other node to start it")
    assert "node.lease" in node.log("node_lease_not_renewed")[0]["error"]
    obstacle.rmdir()
    wait_until(lambda: not machine.alive(keeper), "the old copy's end")
    fleet.await_state(node, "ready")


def test_a_node_that_was_replaced_does_not_pass_for_its_successor(fleet, small_home):
    templates.lend(small_home(fleet.airlock.uid), fleet.machine("old"))
    (old,) = fleet.add("old", options=SHORT_LEASE)
    old.process.send_signal(signal.SIGSTOP)
    new = fleet.nodes["new"] = Node(fleet, "old", fleet.machine("new"), 0, SHORT_LEASE)
    assert E2B(new).api.post("/volumes", json={"name": "here"}).is_success
    old.process.send_signal(signal.SIGCONT)
    wait_until(lambda: old.log("node_lease_lost"))
    assert E2B(old).api.post("/volumes", json={"name": "astray"}).status_code == 503

    # It takes the name back once that is free, and only then says what templates it has.
    time.sleep(2.5)
    assert fleet.sql("SELECT count(*) FROM node_templates") == "0"
    new.kill()
    wait_until(lambda: len(old.log("node_joined")) == 2)
    wait_until(lambda: fleet.sql("SELECT count(*) FROM node_templates") != "0")


def test_a_lone_server_ends_what_was_left_frozen(fleet):
    (node,) = fleet.add("last", options=SHORT_LEASE)
    sandbox = node.create()
    node.do(sandbox, "checkpoint")
    keeper = node.keeper(sandbox)
    node.stop()
    fleet.await_state(node, "silent")
    fleet.airlock.cli("node", "rm", "last", check=True)
    with contextlib.closing(Server(node.airlock, "--no-auth")) as lone:
        wait_until(lambda: not machine.alive(keeper), "the frozen copy's end")
        path = f"/v1/sandboxes/{sandbox}"
        wait_until(lambda: lone.api.get(path).json()["state"] == "failed")
        lone.do(sandbox, "start")


def test_each_node_makes_the_same_disk_of_a_template(fleet):
    """Or a microVM that was saved on one would not resume on another."""

    def superblock(name, content):
        node = fleet.machine(name)
        templates.imported(node, templates.tar(templates.entry("file", content)))
        return templates.form_of(node, "block").read_bytes()[1024:2048]

    first = superblock("a", "same")
    time.sleep(1)
    assert first == superblock("b", "same") != superblock("c", "else")


@pytest.mark.vm
@pytest.mark.soak
@pytest.mark.timeout(900)
def test_a_microvm_is_fenced_and_moves_with_its_processes(fleet, python_root, prepared_kernel):
    for name in "old", "new":
        fleet.machine(name).use("qemu", python_root, lambda: prepared_kernel)
    (old,) = fleet.add("old", options=["--node-lease", f"{6 * SLOW}s"])
    box = Box(old)
    box.background("""
        import time
        print("ready")
        for count in range(1 << 30):
            print(count, file=open("/tmp/counts", "a"))
            time.sleep(0.1)
    """)

    def counts_on():
        before = int(box.sh("wc -l </tmp/counts"))
        return wait_until(lambda: int(box.sh("wc -l </tmp/counts")) > before, "the count to rise")

    old.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "lease has lapsed" in json.dumps(old.airlock.audit(box.id)))
    time.sleep(3)
    old.process.send_signal(signal.SIGCONT)
    assert counts_on()
    thawed = int(time.time())
    assert int(box.sh("date +%s")) >= thawed - 1

    (new,) = fleet.add("new")
    fleet.airlock.cli("node", "drain", "old", check=True, timeout=10 * PATIENCE)
    wait_until(lambda: box.api.get(box.path).json()["state"] != "restoring")
    assert box.api.get(box.path).json()["state"] == "running", box.api.get(box.path).text
    assert new.keeper(box.id) and not old.keeper(box.id)
    assert counts_on() and loss(box.api, box.id) is None


def test_a_node_that_is_back_in_time_without_its_keepers_restores_them(fleet):
    (node,) = fleet.add("only")
    box, unsaved = Box(node), Box(node)
    box.sh("echo saved >~/file")
    node.do(box.id, "checkpoint")
    keepers = [node.keeper(box.id), node.keeper(unsaved.id)]

    # A suspend that waits its turn must not pass for a save, once the sandbox is found at rest.
    os.kill(keepers[1], signal.SIGSTOP)
    node.api.post(f"{unsaved.path}:checkpoint")
    suspend = node.api.post(f"{unsaved.path}:suspend")
    node.kill()
    for keeper in keepers:
        os.kill(keeper, signal.SIGKILL)
    node.start()
    assert node.wait(suspend)["state"] == "failed"

    wait_until(lambda: loss(node.api, box.id) == "node_lost")
    assert box.sh("cat ~/file") == "saved\n"
    node.do(box.id, "suspend")
    assert loss(node.api, box.id) == "node_lost"


def test_what_would_run_a_sandbox_twice_is_refused(fleet):
    def refusal(*options, **keywords):
        twin = fleet.machine("twin")
        done = twin.cli("serve", "--listen", "127.0.0.1:0", *options, **keywords)
        assert done.returncode == 1
        return done.stderr

    joins = ["--node-listen", "127.0.0.1:0"]
    assert "no fleet" in fleet.airlock.cli("node", "list").stderr
    assert "--node-address" in refusal("--node-listen", "0.0.0.0:0")
    assert "from 2s" in refusal(*joins, "--node-lease", "1s")
    assert "--node-name" in refusal(*joins, "--node-name", "a b")
    assert "--no-auth" in refusal(*joins, "--no-auth")

    with contextlib.closing(Server(fleet.machine("lone"), "--no-auth")) as lone:
        assert "no node" in refusal(*joins)
        sandbox = lone.create()
        lone.stop()
        assert "1 sandboxes are running with no lease" in refusal(*joins)
        lone.start()
        lone.do(sandbox, "suspend")

    (node,) = fleet.add("taken", options=SHORT_LEASE)
    wait_until(lambda: fleet.holder(sandbox))
    node.do(sandbox, "wake")
    assert "goes by the name taken" in refusal(*joins, "--node-name", "taken")
    assert "no such node" in fleet.airlock.cli("node", "drain", "other").stderr
    node.stop()
    assert "is a fleet's" in refusal()

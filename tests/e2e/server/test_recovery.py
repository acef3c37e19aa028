"""A server that is killed or drained, and the one that follows it."""

import base64
import concurrent.futures
import json
import os
import random
import signal
import sqlite3
import threading
import time
import uuid

import httpx
import pytest

from support import PATIENCE, wait_until

SANDBOXES = "/v1/sandboxes"
LINES = 40
# Counts its own starts, and is slow enough to be caught midway.
SCRIPT = f"echo >>starts; for n in $(seq {LINES}); do echo $n; sleep 0.005; done; wc -l <starts"
EXPECTED = "".join(f"{n}\n" for n in [*range(1, LINES + 1), 1]).encode()


class Caller:
    """Repeats whatever was not answered, under the same key, as a careful client would."""

    def __init__(self, server):
        self.api = server.client(server.key)

    def persist(self, attempt):
        def once():
            try:
                return [attempt()]
            except httpx.TransportError:
                return None

        return wait_until(once, "the server to answer")[0]

    def call(self, method, path, **body):
        key = {"idempotency-key": str(uuid.uuid4())}
        answer = self.persist(lambda: self.api.request(method, path, json=body, headers=key))
        assert answer.is_success, answer.text
        return answer.json()

    def operate(self, method, path, **body):
        accepted = self.call(method, path, **body)

        def ended():
            found = self.call("GET", f"/v1/operations/{accepted['operation_id']}")
            return found if found["completed_at"] else None

        operation = wait_until(ended, "the operation to end")
        assert operation["state"] == "succeeded", operation
        return accepted["sandbox_id"]

    def output(self, attach):
        fields, chunks = {"authorization": f"Bearer {attach['token']}"}, []

        def read_on():
            with self.api.stream("GET", attach["events_url"], headers=fields) as stream:
                if stream.status_code in (409, 503):
                    raise httpx.ReadError("the last reader, or the last server, has yet to go")
                assert stream.status_code == 200, stream.read()
                text = ""
                for piece in stream.iter_text():
                    *frames, text = (text + piece).split("\n\n")
                    for frame in frames:
                        parts = dict(line.split(": ", 1) for line in frame.split("\n"))
                        event = json.loads(parts["data"])
                        assert event["type"] not in ("error", "resync_required"), event
                        if event["type"] == "stdout":
                            chunks.append(base64.b64decode(event["data_base64"]))
                            fields["last-event-id"] = parts["id"]
                        if event["type"] == "process_exited":
                            return
            raise AssertionError("the stream ended cleanly before the command did")

        self.persist(read_on)
        return b"".join(chunks)


def live_a_life(caller, name, keep):
    sandbox = caller.operate("POST", SANDBOXES, name=name)
    path = f"{SANDBOXES}/{sandbox}"
    command = caller.call("POST", f"{path}/commands", command=["sh", "-c", SCRIPT])
    assert caller.output(command["attach"]) == EXPECTED
    policy = {"egress": {"default_action": "deny", "deny": [{"domain": f"{name}.example.com"}]}}
    caller.operate("PATCH", path, network_policy={"mode": "set", "policy": policy})
    assert name in json.dumps(caller.call("GET", f"{path}/network-policy"))
    if not keep:
        caller.operate("DELETE", path)
    return sandbox


@pytest.mark.parametrize("kills", [12, pytest.param(150, marks=pytest.mark.soak)])
def test_nothing_is_lost_or_done_twice_when_the_server_is_killed(server, airlock, kills):
    over = threading.Event()

    def work(number):
        caller, made = Caller(server), {}
        while not over.is_set() or len(made) < 2:
            keep = len(made) % 8 == 1
            made[live_a_life(caller, f"w{number}-{len(made)}", keep)] = keep
        return made

    with concurrent.futures.ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, number) for number in range(4)]
        try:
            for _ in range(kills):
                time.sleep(random.uniform(0, 0.5))
                server.kill()
                server.start()
        finally:
            over.set()
        made = {id: keep for worker in workers for id, keep in worker.result().items()}

    kept = {id for id, keep in made.items() if keep}
    listed = server.api.get(SANDBOXES, params={"limit": 1000}).json()["data"]
    assert {(s["id"], s["state"]) for s in listed} == {(id, "running") for id in kept}
    assert len(airlock.pids("airlock-guest")) == len(os.listdir(airlock.home / "live")) == len(kept)


def test_a_sandbox_that_ended_meanwhile_is_reported(server, airlock):
    lost = server.create()
    (keeper,) = airlock.pids("airlock-keeper")
    kept = server.create()
    assert server.run(kept, "sh", "-c", "echo here >note").returncode == 0
    server.kill()
    os.kill(keeper, signal.SIGKILL)
    server.start()
    wait_until(lambda: server.api.get(f"{SANDBOXES}/{lost}").json()["state"] == "failed")
    assert server.run(kept, "cat", "note").stdout == "here\n"


def test_sigterm_lets_calls_finish_and_streams_resume(server):
    path = f"{SANDBOXES}/{server.create()}"
    script = "echo before; until [ -e sent ]; do sleep 0.02; done; cat sent"
    attach = Caller(server).call("POST", f"{path}/commands", command=["sh", "-c", script])["attach"]
    begun, may_end = threading.Event(), threading.Event()

    def body():
        yield b"across "
        begun.set()
        assert may_end.wait(PATIENCE)
        yield b"the drain"

    with concurrent.futures.ThreadPoolExecutor() as pool:
        output = pool.submit(Caller(server).output, attach)
        upload = pool.submit(
            server.client(server.key).put, f"{path}/files?path=/home/user/sent", content=body()
        )
        assert begun.wait(PATIENCE)
        wait_until(lambda: server.api.get(f"{path}/processes").json()["data"], "the command")
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.api.get("/healthz").status_code == 503, "the drain")
        assert server.api.post(SANDBOXES, json={}).json()["retryable"]
        may_end.set()
        assert upload.result().is_success and server.process.wait(PATIENCE) == 0
        server.start()
        assert output.result() == b"before\nacross the drain"


def test_a_newer_database_is_refused(server, airlock):
    server.stop()
    with sqlite3.connect(airlock.home / "server.db") as database:
        database.execute("PRAGMA user_version = 99")
    result = airlock.cli("serve", "--listen", "127.0.0.1:0")
    assert result.returncode == 1 and "has format 99" in result.stderr

"""A running `airlock serve`, and a client of its API."""

import base64
import json
import signal
import subprocess
import time
import uuid

import httpx

from support import PATIENCE, wait_until

ENDED = {"succeeded", "failed", "canceled", "expired"}


def _add_idempotency_key(request):
    if request.method != "GET":
        request.headers.setdefault("idempotency-key", str(uuid.uuid4()))


class Server:
    """`api` calls it with `key`, and gives each request an Idempotency-Key unless it has one."""

    def __init__(self, airlock, *options, verify=True):
        self.airlock, self.options, self.verify = airlock, options, verify
        self.address, self._clients = "127.0.0.1:0", []
        self.key = None if "--no-auth" in options else self.new_key("test")
        self.start()
        self.api = self.client(self.key)

    def new_key(self, name, *options):
        return self.airlock.cli("key", "create", name, *options, check=True).stdout.strip()

    def client(self, key, **keywords):
        self._clients.append(
            httpx.Client(
                base_url=self.url,
                headers={"authorization": f"Bearer {key}"} if key else {},
                event_hooks={"request": [_add_idempotency_key]},
                **{"timeout": PATIENCE, "trust_env": False, "verify": self.verify} | keywords,
            )
        )
        return self._clients[-1]

    def start(self, **keywords):
        """Again on the same port, after kill() or stop()."""
        options = ["--resolver", self.airlock.resolver, *self.airlock.options, *self.options]
        self.process = self.airlock.popen("serve", "--listen", self.address, *options, **keywords)

        def listening():
            assert self.process.poll() is None, self.process.log.read_text()
            return self.log("listening")

        wait_until(listening, "the server to listen")
        self.url = self.log("listening")[0]["url"]
        self.address = self.url.partition("//")[2]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Drains it, and returns its exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE)

    def log(self, event):
        """The records of that event in the log of the latest process."""
        lines = self.process.log.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if record["event"] == event]

    def wait(self, accepted, api=None, timeout=PATIENCE):
        """The operation of a 202, or of an id, once it has ended."""
        if not isinstance(accepted, str):
            assert accepted.status_code == 202, accepted.text
            accepted = accepted.json()["operation_id"]
        path, api = f"/v1/operations/{accepted}", api or self.api
        deadline = time.monotonic() + timeout
        with api.stream(
            "GET", f"{path}/events", headers={"accept": "text/event-stream"}, timeout=timeout
        ) as events:
            for _ in events.iter_raw():  # keep-alives would outlast the timeout
                assert time.monotonic() < deadline, f"still unfinished: {api.get(path).text}"
        operation = api.get(path).json()
        assert operation["state"] in ENDED, operation
        return operation

    def create(self, api=None, **body):
        """The id of a new sandbox that runs."""
        operation = self.wait((api or self.api).post("/v1/sandboxes", json=body), api)
        assert operation["state"] == "succeeded", operation
        return operation["target_id"]

    def do(self, sandbox, verb, api=None, **body):
        """The result of an operation such as "suspend", which must succeed."""
        accepted = (api or self.api).post(f"/v1/sandboxes/{sandbox}:{verb}", json=body)
        operation = self.wait(accepted, api)
        assert operation["state"] == "succeeded", operation
        return operation["result"]

    def run(self, sandbox, *command, api=None, **fields):
        """Runs a command to its end, and returns a CompletedProcess."""
        response = (api or self.api).post(
            f"/v1/sandboxes/{sandbox}/commands",
            json={"command": command, **fields},
            headers={"accept": "text/event-stream"},
        )
        assert response.status_code == 201, response.text
        lines = response.text.split("\n")
        events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
        stdout, stderr = (
            b"".join(base64.b64decode(e["data_base64"]) for e in events if e["type"] == stream)
            for stream in ("stdout", "stderr")
        )
        (status,) = [e["exit_code"] for e in events if e["type"] == "process_exited"]
        return subprocess.CompletedProcess(command, status, stdout.decode(), stderr.decode())

    def close(self):
        """A server that leaves in good order is checked for leaks."""
        for client in self._clients:
            client.close()
        if self.process.poll() is None:
            assert self.stop() == 0, self.process.log.read_text()[-4000:]
        else:
            assert self.process.returncode in (0, -signal.SIGKILL), self.process.log.read_text()

"""Callers that keep a fleet busy through any of its nodes, and record what they are told."""

import base64
import contextlib
import itertools
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx

from support import PATIENCE, SLOW
from support.fleet import FRONT
from support.history import ENDED, SAVES, History
from support.policies import policy, selector
from support.sessions import output, parse_events
from support.tcp import TcpServer, background

WITNESS = "witness.example.com"
POLICY = policy(selector(WITNESS, ports=[7000]), intercept=False)
COPY = "copy=$(cut -d' ' -f22 /proc/1/stat)"
# Both to the origin and to a caller whose stream is already open, and which needs no database.
BEACON = f"""{COPY}; trap '' PIPE; exec 2>/dev/null; exec 5<> <(:)
while line="$0 $copy $EPOCHREALTIME"; do
    echo "$line"
    echo "$line" >&3 || exec 3<>/dev/tcp/{WITNESS}/7000
    read -rt 0.2 <&5
done"""
WRITE = f"{COPY}; echo $0 >>~/log; echo $copy $EPOCHREALTIME $(<~/log)"
EVENTS = {"accept": "text/event-stream"}


class Witness(TcpServer):
    """An origin that records each line which a beacon sends it."""

    def __init__(self, history, address=f"{FRONT}.1"):
        self.history = history
        super().__init__(self._listen, address=address)
        self.options = ["--connect-to", f"{WITNESS}:7000:{address}:{self.port}"]

    def _listen(self, sock):
        for line in sock.makefile():
            sight(self.history, "egress", line)


def sight(history, kind, line):
    if line.endswith("\n"):
        sandbox, copy, at = line.split()
        history.record(kind, sandbox=sandbox, copy=int(copy), at=float(at))


def follow_beacon(history, api, sandbox):
    """Starts one, and records its output for as long as the stream lasts."""
    body, path = {"command": ["bash", "-c", BEACON, sandbox]}, f"/v1/sandboxes/{sandbox}/commands"
    # The client may be closed under us, at the end.
    with (
        contextlib.suppress(httpx.HTTPError, AssertionError, OSError, RuntimeError),
        api.stream("POST", path, json=body, headers=EVENTS, timeout=None) as response,
    ):
        for event in parse_events(response.iter_lines()) if response.is_success else ():
            if event["type"] == "stdout":
                for line in base64.b64decode(event["data_base64"]).decode().splitlines(True):
                    sight(history, "output", line)


class Load:
    def __init__(self, nodes, history: History):
        self.nodes, self.history = nodes, history
        self._numbers, self._stop = itertools.count(1), threading.Event()
        self._pool, self._callers = ThreadPoolExecutor(16), []

    def _try(self, method, path, **keywords):
        """Through any node, well or not. None if that gives no verdict."""
        with contextlib.suppress(httpx.HTTPError):
            api = random.choice(self.nodes).api
            response = api.request(method, path, timeout=2 * SLOW, **keywords)
            assert response.status_code != 500, response.text
            if response.status_code < 500:
                return response
        time.sleep(0.05)
        return None

    def insist(self, method, path, **keywords):
        headers, deadline = {"idempotency-key": str(uuid.uuid4())}, time.monotonic() + 2 * PATIENCE
        while (response := self._try(method, path, headers=headers, **keywords)) is None:
            assert time.monotonic() < deadline, f"no node answers {method} {path}"
        return response

    def _outcome(self, operation):
        deadline = time.monotonic() + 2 * PATIENCE
        while True:
            state = self.insist("GET", f"/v1/operations/{operation}").json().get("state")
            if state is None or state in ENDED or time.monotonic() > deadline:
                return state
            time.sleep(0.05)

    def _loss(self, sandbox):
        conditions = self.insist("GET", f"/v1/sandboxes/{sandbox}").json()["conditions"]
        said = (c["message"] for c in conditions if c["reason"] in ("node_lost", "not_saved"))
        return next(said, None)

    def operate(self, verb, sandbox=None):
        """Returns the sandbox's id if the operation succeeds."""
        path, label = f"/v1/sandboxes/{sandbox}", next(self._numbers)
        metadata = {"metadata": {"label": label}}
        method, path, body = {
            "create": ("POST", "/v1/sandboxes", metadata | {"network_policy": POLICY}),
            "label": ("PATCH", path, metadata),
            "delete": ("DELETE", path, None),
        }.get(verb, ("POST", f"{path}:{verb}", {}))
        response = self.insist(method, path, json=body)
        if response.status_code == 409:
            return None
        assert response.status_code == 202, response.text
        accepted = response.json()
        about = {"verb": verb, "sandbox": accepted["sandbox_id"]}
        about["operation"] = accepted["operation_id"]
        self.history.record("accepted", label=label, **about)
        state = self._outcome(about["operation"])
        loss = self._loss(sandbox) if verb in SAVES else None
        self.history.record("ended", state=state, loss_after=loss, **about)
        return about["sandbox"] if state == "succeeded" else None

    def write(self, sandbox):
        """Returns the copy that acknowledged it, if any did."""
        path, number = f"/v1/sandboxes/{sandbox}", next(self._numbers)
        body = {"command": ["bash", "-c", WRITE, str(number)]}
        loss = self._loss(sandbox)
        response = self._try("POST", f"{path}/commands", json=body, headers=EVENTS)
        if response is not None and response.status_code == 409:
            self.operate("start", sandbox)  # as after a restore while the object store was down
        if response is None or not response.is_success:
            return None
        said = output(parse_events(response.text.split("\n"))).decode()
        if not said.endswith("\n"):
            return None
        copy, at, *found = said.split()
        fields = {"copy": int(copy), "at": float(at), "found": list(map(int, found))}
        fields |= {"loss_before": loss, "loss_after": self._loss(sandbox)}
        self.history.record("write", sandbox=sandbox, **fields)
        return fields["copy"]

    def _use(self, sandbox, verbs):
        seen = None
        while not self._stop.wait(0.2):
            if (copy := self.write(sandbox)) is None:
                continue
            if copy != seen and "suspend" not in verbs:
                for node in self.nodes:
                    background(follow_beacon, self.history, node.api, sandbox)
            seen = copy
            if (verb := random.choice(verbs)) and self.operate(verb, sandbox) and verb == "suspend":
                self.operate("wake", sandbox)
        while self.write(sandbox) is None:
            assert time.monotonic() < self._deadline, f"{sandbox} has not come back"

    def _churn(self):
        while not self._stop.wait(0.3):
            if (sandbox := self.operate("create")) and random.random() < 0.9:
                self.operate("delete", sandbox)

    def start(self, steady, sleepy):
        """Returns the steady sandboxes, which run unless they are made to stop."""
        usual = [None, None, "label", "checkpoint"]
        made = [self.operate("create") for _ in range(steady + sleepy)]
        for i, sandbox in enumerate(made):
            verbs = usual if i < steady else [*usual, "suspend"]
            self._callers.append(self._pool.submit(self._use, sandbox, verbs))
        self._callers.append(self._pool.submit(self._churn))
        return made[:steady]

    def check(self):
        for caller in self._callers:
            if caller.done():
                caller.result()

    def stop(self):
        self._deadline = time.monotonic() + PATIENCE
        self._stop.set()
        self._pool.shutdown()

    def take_stock(self):
        """Once all is well again: what has become of all that was accepted."""
        self.check()
        accepted = self.history.of("accepted")
        for operation in {event["operation"] for event in accepted}:
            self.history.record("outcome", operation=operation, state=self._outcome(operation))
        for sandbox in {event["sandbox"] for event in accepted}:
            found = self.insist("GET", f"/v1/sandboxes/{sandbox}")
            label = found.json()["metadata"]["label"] if found.status_code != 404 else None
            self.history.record("final", sandbox=sandbox, label=label)

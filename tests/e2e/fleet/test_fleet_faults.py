"""Three nodes in network namespaces, under load, while each part of the fleet fails in turn."""

import contextlib
import os
import random
import tempfile
import time
from pathlib import Path

import pytest

from support import SLOW, wait_until
from support.fleet import BACK, Fleet, Network
from support.fleet_load import Load, Witness
from support.history import History
from support.s3 import Minio
from support.stores import Postgres

LEASE_S = 4 * SLOW


class Trial(contextlib.ExitStack):
    def begin(self, airlock):
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="airlock-stores-")))
        folder.chmod(0o755)
        self.history, self.network = History(), self.enter_context(Network())
        self.postgres = Postgres(folder / "postgres", host=f"{BACK}.1")
        self.callback(self.postgres.stop)
        self.minio = self.enter_context(Minio(folder / "minio", host=f"{BACK}.1"))
        witness = self.enter_context(contextlib.closing(Witness(self.history)))
        self.fleet = self.enter_context(Fleet(airlock, self.postgres, self.minio, self.network))
        options = ["--node-lease", f"{LEASE_S}s", *witness.options]
        self.load = Load(self.fleet.add("a", "b", "c", options=options), self.history)
        self.callback(self.load.stop)
        self.steady = self.load.start(steady=3, sleepy=1)

    def until(self, condition, what):
        wait_until(lambda: self.load.check() or condition(), what)

    def seen(self, sandbox, *kinds, since, above=0):
        """The newest copy, if one has been seen in all of these ways."""
        found = [
            {e["copy"] for e in self.history.of(kind, sandbox=sandbox) if e["at"] > since}
            for kind in kinds
        ]
        return max((copy for copy in set.intersection(*found) if copy > above), default=None)

    def await_health(self):
        now = time.time()
        for node in self.fleet.nodes.values():
            self.fleet.await_state(node, "ready")
        for sandbox in self.steady:
            self.until(
                lambda s=sandbox: self.seen(s, "write", "egress", since=now), f"{sandbox} to work"
            )

    def lose_node(self, lose):
        """Returns it, once a sandbox that it ran and had saved is at work on another."""
        sandbox, now = random.choice(self.steady), time.time()
        saves = {"sandbox": sandbox, "verb": "checkpoint", "state": "succeeded"}
        self.until(lambda: self.history.of("ended", **saves), "a checkpoint")
        self.until(lambda: self.seen(sandbox, "egress", since=now), "its beacon")
        node, old = self.fleet.holder(sandbox), self.seen(sandbox, "egress", since=now)
        lose(node)
        self.until(
            lambda: self.seen(sandbox, "write", "egress", since=now, above=old), "a new copy"
        )
        assert self.fleet.holder(sandbox) is not node
        return node

    def kill_node(self):
        self.lose_node(lambda node: node.crash()).start()

    def kill_server(self):
        """Its keepers live on, with nobody to tell them anything."""
        self.lose_node(lambda node: node.kill()).start()

    def partition(self):
        self.network.mend(self.lose_node(lambda node: self.network.cut(node.number)).number)

    def restart_database(self):
        self.postgres.stop()
        time.sleep(random.uniform(0.5, 1.5) * LEASE_S)
        self.postgres.start()

    def stop_object_store(self):
        failed = {"verb": "checkpoint", "state": "failed"}
        before = len(self.history.of("ended", **failed))
        self.minio.stop()
        self.until(lambda: len(self.history.of("ended", **failed)) > before, "a save to fail")
        self.minio.start()

    def kill_node_and_object_store(self):
        node = self.fleet.holder(random.choice(self.steady))
        self.minio.stop()
        node.crash()
        self.fleet.await_state(node, "gone")
        self.minio.start()
        node.start()

    def drain(self):
        def drain(node):
            self.fleet.airlock.cli("node", "drain", node.name, check=True)

        self.fleet.airlock.cli("node", "resume", self.lose_node(drain).name, check=True)

    def run(self, faults):
        for fault in faults:
            self.await_health()
            self.history.record("fault", name=fault.__name__)
            fault(self)
        self.await_health()
        self.load.stop()
        self.load.take_stock()


FOUR = [Trial.kill_node, Trial.partition, Trial.restart_database, Trial.stop_object_store]
MORE = [Trial.kill_server, Trial.kill_node_and_object_store, Trial.drain]


def check(airlock, record, faults):
    with Trial() as trial:
        trial.begin(airlock)
        try:
            trial.run(faults)
        finally:
            trial.history.save(record)
    assert trial.history.faults() == [], f"the history is in {record}"
    for kind in "accepted", "write", "egress", "output":
        assert len(trial.history.of(kind)) > 20, kind


@pytest.mark.as_root
@pytest.mark.timeout(600 * SLOW)
def test_nothing_is_lost_and_nothing_runs_twice(airlock, build):
    check(airlock, build / "fleet-history.jsonl", FOUR)


@pytest.mark.soak
@pytest.mark.as_root
@pytest.mark.timeout(0)
def test_nor_after_many_faults_in_any_order(airlock, build):
    faults = (FOUR + MORE) * int(os.environ.get("FLEET_ROUNDS", "4"))
    check(airlock, build / "fleet-history-long.jsonl", random.sample(faults, len(faults)))


def write(copy, at, *found, confessed=False):
    fields = {"copy": copy, "at": at, "found": found, "loss_before": None}
    fields["loss_after"] = "lost" if confessed else None
    return {"kind": "write", "sandbox": "s"} | fields


def event(kind, **fields):
    return {"kind": kind, "sandbox": "s", "operation": "o"} | fields


SAVE = [event("ended", verb="checkpoint", state="succeeded"), event("outcome", state="succeeded")]
CREATE = event("accepted", verb="create", label=1)


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        ([write(1, 1, 1), *SAVE, write(1, 2, 1, 2), write(2, 3, 1, 3, confessed=True)], None),
        ([write(2, 2, 1), event("egress", copy=1, at=3)], "after copy 2 had"),
        ([write(1, 1, 1), *SAVE, write(2, 2, 2, confessed=True)], "that were saved"),
        ([write(1, 1, 1), write(2, 2, 2)], "does not say so"),
        ([write(1, 1, 1), write(1, 2, 2, confessed=True)], "does not say so"),
        ([CREATE, event("outcome", state=None), event("final", label=1)], "was accepted"),
        ([CREATE, SAVE[1], event("final", label=None)], "should have the label"),
        ([SAVE[0], event("outcome", state="running")], "now has not"),
    ],
)
def test_the_judge_of_histories_finds_each_fault(events, fault):
    assert [fault in found for found in History(events).faults()] == [True] * bool(fault)

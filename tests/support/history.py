"""
What callers and an origin saw of a fleet, and whether that breaks a promise.

A *copy* is one start of a sandbox, named by when its first process began, so later copies have
greater names. A *sighting* is proof that a copy acted: it has the time at which the copy made it,
by the clock that all share, so no delay on the way can make an innocent copy look guilty.
"""

import collections
import itertools
import json
import time

ENDED = {"succeeded", "failed", "canceled"}
SAVES = {"checkpoint", "suspend"}


class History:
    def __init__(self, events=()):
        self.events = list(events)

    def record(self, kind, **fields):
        self.events.append({"kind": kind, "recorded": time.time(), **fields})

    def of(self, *kinds, **fields):
        return [e for e in self.events if e["kind"] in kinds and fields.items() <= e.items()]

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(event) + "\n" for event in self.events))

    def faults(self):
        """Each broken promise, in words."""
        return [*self._two_copies(), *self._lost_operations(), *self._lost_writes()]

    def _two_copies(self):
        spans = collections.defaultdict(lambda: collections.defaultdict(list))
        for event in self.of("egress", "output", "write"):
            spans[event["sandbox"]][event["copy"]].append(event["at"])
        for sandbox, copies in spans.items():
            order = sorted(copies)
            for older, newer in itertools.pairwise(order):
                if (overlap := max(copies[older]) - min(copies[newer])) >= 0:
                    yield f"{sandbox}: copy {older} acted {overlap:.3f} s after copy {newer} had"

    def _lost_operations(self):
        outcomes = {e["operation"]: e["state"] for e in self.of("outcome")}
        final = {e["sandbox"]: e for e in self.of("final")}
        wanted = {}
        for event in self.of("accepted"):
            state = outcomes.get(event["operation"])
            if state not in ENDED:
                yield f"{event['sandbox']}: its {event['verb']} was accepted, and is {state}"
            if event["verb"] in ("create", "delete", "label"):
                wanted[event["sandbox"]] = None if event["verb"] == "delete" else event["label"]
        for event in self.of("ended"):
            if outcomes.get(event["operation"]) != event["state"]:
                yield f"{event['operation']} had {event['state']}, and now has not"
        for sandbox, label in wanted.items():
            if final[sandbox]["label"] != label:
                yield f"{sandbox}: should have the label {label}, not {final[sandbox]['label']}"

    def _lost_writes(self):
        """
        One caller has each sandbox, so its events are in order. It reads what the sandbox says
        that it has lost before and after each, and a change in that is a confession.
        """
        saved, last = collections.defaultdict(set), {}
        for event in self.of("write", "ended"):
            sandbox = event["sandbox"]
            before = last.get(sandbox, {"found": (), "copy": None, "loss_before": None})
            confessed = event.get("loss_after") != before["loss_before"]
            if event["kind"] == "ended":
                if event["state"] == "succeeded" and event["verb"] in SAVES and not confessed:
                    saved[sandbox] |= set(before["found"])
                continue
            missing = set(before["found"]) - set(event["found"])
            if missing & saved[sandbox]:
                yield f"{sandbox}: has lost writes that were saved: {missing & saved[sandbox]}"
            elif missing and (event["copy"] == before["copy"] or not confessed):
                yield f"{sandbox}: has lost writes, and does not say so: {missing}"
            last[sandbox] = event

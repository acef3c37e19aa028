"""`airlock policy learn` on more and more audit records."""

import json
import random
import time
from pathlib import Path

from lab import Lab
from machine import Failure
from report import Table, Target

SIZES = {"100,000 records": 100_000, "1,000,000 records": 1_000_000}
HOSTS = 50
LINE = (
    '{{"v":1,"time":"2026-03-01T12:00:00.594Z","kind":"http","verdict":"allow",'
    '"host":"api{}.example.com","port":443,"method":"{}","path":"{}",'
    '"rule":"default_action","status":200,"bytes_sent":0,"bytes_received":1312}}\n'
)


def write_log(path: Path, count: int) -> None:
    """Nearly every path differs, by an id or by a name."""
    rng = random.Random(count)
    with path.open("w") as log:
        for _ in range(count):
            name = "".join(rng.choices("ghijklmnopqrstuvwxyz", k=7))
            paths = (
                f"/v1/users/{rng.randrange(10**9)}/orders",
                f"/v1/files/{rng.getrandbits(128):032x}",
                f"/packages/{name}/latest",
                "/v2/search",
            )
            method = rng.choice(("GET", "GET", "POST"))
            log.write(LINE.format(rng.randrange(HOSTS), method, rng.choice(paths)))


def learn(lab: Lab) -> Table:
    fewer, more = SIZES
    table = Table("Learning a policy, ms", ["Time"], fewer, Target(12, subject=more))
    logs = {subject: lab.folder / f"audit-{count}.jsonl" for subject, count in SIZES.items()}
    for subject, log in logs.items():
        write_log(log, SIZES[subject])
    for _ in range(lab.settings.rounds):
        for subject, log in logs.items():
            began = time.perf_counter()
            policy = lab.run([lab.airlock, "policy", "learn", "--log", log])
            table.add(subject, 1000 * (time.perf_counter() - began))
            if len(json.loads(policy)["egress"]["allow"]) != 4 * HOSTS:
                raise Failure(f"the policy learned from {subject} is not the expected one")
    for log in logs.values():
        log.unlink()
    return table

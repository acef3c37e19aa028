"""Measures airlock beside its peers. Prints Markdown; docs/performance.md gives the method."""

import argparse
import re
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import boot
import commands
import e2b
import fleet
import gateway
import learning
import machine
import postgres
import report
import scrubber
import serving
import stores
import warm
import workspace
from lab import Lab, Settings
from machine import Failure

PARTS: dict[str, Callable[[Lab], report.Table]] = {
    "startup": commands.startup,
    "curl": commands.curl,
    **gateway.PARTS,
    "scrub": scrubber.scrub,
    "postgres": postgres.postgres,
    "learn": learning.learn,
    **serving.PARTS,
    "api-postgres": stores.create,
    **e2b.PARTS,
    "boot": boot.boot,
    "templates": boot.templates,
    **warm.PARTS,
    **fleet.PARTS,
    **workspace.PARTS,
}
PEERS = ["haproxy", "nginx", "mitmproxy", "srt"]
VERSIONS = {
    "bubblewrap": "bwrap --version",
    "HAProxy": "haproxy -v",
    "nginx": "nginx -v",
    "mitmproxy": "mitmdump --version",
    "OpenSSL": "openssl version",
}
QUIET_CORES = 0.2


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> tuple[list[str], Settings]:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"by default all: {', '.join(PARTS)}")
    add("--quick", action="store_true", help="one short round, without mitmproxy, nginx and srt")
    add("--peers", metavar="A,B", help=f"some of {', '.join(PEERS)}; or none")
    add("--rounds", type=positive, metavar="N", help="default: 3")
    add("--seconds", type=positive, metavar="N", help="of load in each round; default: 4")
    add("--profile", type=Path, metavar="FILE", help="record the gateway and keeper with perf")
    add("--build", type=Path, metavar="DIR", help="default: build/release")
    given = parser.parse_args()
    peers = given.peers.lower().split(",") if given.peers else ["haproxy"] if given.quick else PEERS
    for kind, names, known in ("part", given.parts, [*PARTS]), ("peer", peers, [*PEERS, "none"]):
        for name in set(names) - set(known):
            parser.error(f"no {kind} is called {name}; choose from {', '.join(known)}")
    return given.parts or [*PARTS], Settings(
        build=(given.build or Path(__file__).parents[1] / "build/release").resolve(),
        rounds=given.rounds or (1 if given.quick else 3),
        seconds=given.seconds or (1 if given.quick else 4),
        runs=10 if given.quick else 30,
        peers=frozenset(peers),
        profile=given.profile and given.profile.resolve(),
    )


def versions(lab: Lab) -> Iterator[str]:
    yield lab.run([lab.airlock, "--version"]).strip()
    for name, command in VERSIONS.items():
        if name.lower() in lab.settings.peers or name.lower() not in PEERS:
            found = re.search(r"\d+(\.\d+)+", lab.run(["sh", "-c", f"{command} 2>&1 || true"]))
            yield f"{name} {found[0] if found else 'missing'}"
    if "srt" in lab.settings.peers:
        yield f"srt {commands.SRT_VERSION}"


def introduce(lab: Lab) -> None:
    print(f"Measured on {machine.describe()}.\n{', '.join(versions(lab))}.")
    print(f"Rounds: {lab.settings.rounds}, with {lab.settings.seconds} s of load in each.")
    if (busy := machine.busy_cores()) > QUIET_CORES:
        print(f"**Other work kept {busy:.1f} cores busy: these figures are not to be trusted.**")


def measure(parts: list[str], lab: Lab) -> list[report.Table]:
    tables = []
    introduce(lab)
    with lab.origin():
        for part in parts:
            print(f"bench: {part}", file=sys.stderr)
            tables.append(PARTS[part](lab))
            print(f"\n{report.markdown(tables[-1])}", flush=True)
    return tables


def main() -> int:
    parts, settings = parse_arguments()
    if "startup" in parts and "srt" in settings.peers:
        commands.install_srt()
    machine.leave_network()
    machine.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)  # or a background job's servers would ignore it
    with tempfile.TemporaryDirectory(prefix="airlock-bench-") as folder:
        try:
            tables = measure(parts, Lab(settings, Path(folder)))
        finally:
            machine.end(machine.descendants())
            machine.reap()
    print(f"\n{report.targets(tables)}".rstrip())
    return any(table.failures for table in tables)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)

"""Whole commands, from start to end, timed by hyperfine."""

import json
import os
import shlex
import shutil
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path

import machine
from lab import HOST, ORIGIN_HTTP1, Argv, Lab
from machine import Failure
from report import Table, Target

BWRAP = shlex.split("bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev")
SRT_VERSION = "0.0.78"
CACHE = Path(os.environ.get("AIRLOCK_DEV_CACHE") or Path(__file__).parents[1] / ".cache").resolve()
SRT_FOLDER = CACHE / f"srt-{SRT_VERSION}"
SRT = SRT_FOLDER / "node_modules/.bin/srt"


def install_srt() -> None:
    """Needs the network. If it fails, srt is reported as missing."""
    if not SRT.exists() and shutil.which("npm"):
        package = f"@anthropic-ai/sandbox-runtime@{SRT_VERSION}"
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        argv: Argv = ["npm", "install", "--prefix", SRT_FOLDER, *options, package]
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=False)


def mean_ms(lab: Lab, argv: Argv, runs: int, warmup: int = 2) -> float:
    results = lab.folder / "hyperfine.json"
    options = ["--shell=none", "--style=none", f"--warmup={warmup}", f"--runs={runs}"]
    try:
        lab.run(["hyperfine", *options, "--export-json", results, shlex.join(map(str, argv))])
    except Failure:
        lab.run(argv)  # says why, if it fails again
        raise
    machine.reap()
    return float(json.loads(results.read_text())["results"][0]["mean"]) * 1000


def compare(lab: Lab, table: Table, subjects: dict[str, Callable[[], float]]) -> Table:
    for _ in range(lab.settings.rounds):
        for name, measure in subjects.items():
            try:
                if name not in table.failures:
                    table.add(name, measure())
            except Failure as failure:
                table.fail(name, failure)
    return table


def startup(lab: Lab) -> Table:
    runs = lab.settings.runs
    subjects = {
        "airlock": lambda: mean_ms(lab, [lab.airlock, "run", "--", "true"], runs),
        "airlock, one host allowed": lambda: mean_ms(
            lab, [lab.airlock, "run", "--allow", HOST, "--", "true"], runs
        ),
        "bubblewrap": lambda: mean_ms(lab, [*BWRAP, "/bin/true"], runs),
    }
    if "srt" in lab.settings.peers:
        srt: Argv = [SRT, "--settings", lab.configure("srt.json"), "true"]
        subjects["srt, one host allowed"] = lambda: mean_ms(lab, srt, max(runs // 6, 2), 1)
    table = Table("Start a sandbox, run `true`, end it", ["ms"], "bubblewrap", Target(1.5))
    return compare(lab, table, subjects)


def curl(lab: Lab) -> Table:
    runs = lab.settings.runs
    request = ["curl", "--fail", "--silent", "--show-error", f"https://{HOST}/small"]
    injected = [*lab.injecting(ORIGIN_HTTP1), "--", *request]
    # As in the sandbox, curl reads one root and not the machine's bundle, which takes it longer.
    direct = [*BWRAP, "--share-net", *request, "--cacert", str(lab.ca)]
    direct += ["--connect-to", f"{HOST}:443:127.0.0.1:{ORIGIN_HTTP1}"]
    direct += ["--header", f"Authorization: Bearer {lab.token}"]

    def cold() -> float:
        machine.end(machine.named("airlock-vault"))
        return mean_ms(lab, injected, 1, 0)

    subjects = {
        "airlock": lambda: mean_ms(lab, injected, runs),
        "airlock, starting the vault too": lambda: statistics.mean(
            cold() for _ in range(max(runs // 3, 2))
        ),
        "bubblewrap": lambda: mean_ms(lab, direct, runs),
    }
    table = Table("One HTTPS request with curl, start to end", ["ms"], "bubblewrap", Target(2))
    return compare(lab, table, subjects)

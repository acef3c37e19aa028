"""--workspace on the namespace runtime: a large tree against a small one, and a compile."""

import functools
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from commands import compare, mean_ms
from lab import PATIENCE, Argv, Lab
from machine import Failure
from report import Table, Target

LARGE, SMALL = 100_000, 1_000
REFERENCE = f"{SMALL:,} files"
FOLDER_FILES = 100
UNITS, FUNCTIONS = 40, 12
# Room for noise. One walk of the large tree would cost many times this.
FLAT = 1.25


@functools.cache
def _tree(folder: Path, count: int) -> Path:
    top = folder / f"tree-{count}"
    for number in range(count // FOLDER_FILES):
        inner = top / f"{number // 10}" / f"{number % 10}"
        inner.mkdir(parents=True)
        for name in range(FOLDER_FILES):
            (inner / f"{name}.txt").touch()
    subprocess.run(["git", "init", "-q", top], env={"HOME": str(folder)}, check=True)
    return top


def _run(lab: Lab, folder: Path | str, *command: str) -> Argv:
    return [lab.airlock, "run", "--runtime", "namespace", "--workspace", folder, "--", *command]


def startup(lab: Lab) -> Table:
    def timed(count: int) -> Callable[[], float]:
        argv = _run(lab, _tree(lab.folder, count), "true")
        return lambda: mean_ms(lab, argv, lab.settings.runs)

    subjects = {
        "airlock": timed(LARGE),
        REFERENCE: timed(SMALL),
        "no workspace": lambda: mean_ms(lab, [lab.airlock, "run", "--", "true"], lab.settings.runs),
    }
    title = f"Run `true` in a workspace of {LARGE:,} files"
    return compare(lab, Table(title, ["ms"], REFERENCE, Target(FLAT)), subjects)


def _write_back_ms(lab: Lab, tree: Path, changes: int) -> float:
    """From the end of the command to the end of airlock."""
    names = [f"0/{n // FOLDER_FILES}/{n % FOLDER_FILES}.txt" for n in range(changes)]
    mark = str(time.time_ns())
    script = f'for f; do echo {mark} > "$f"; done; echo done; read _ || true'
    pipe = subprocess.PIPE
    child = lab.spawn(
        _run(lab, tree, "sh", "-c", script, "sh", *names), stdin=pipe, stdout=pipe, stderr=pipe
    )
    assert child.stdout is not None
    child.stdout.readline()
    start = time.monotonic()
    _, errors = child.communicate(timeout=PATIENCE)
    elapsed = time.monotonic() - start
    if child.returncode != 0 or any((tree / name).read_text() != f"{mark}\n" for name in names):
        raise Failure(f"the changes did not arrive: {errors}")
    return elapsed * 1000


def write_back(lab: Lab) -> Table:
    changes = 10, SMALL
    columns = [f"ms for {count:,} changed files" for count in changes]
    table = Table(f"Write back to a workspace of {LARGE:,} files", columns, REFERENCE, Target(FLAT))
    runs = range(max(lab.settings.runs // 5, 2))
    for _ in range(lab.settings.rounds):
        for subject, count in ("airlock", LARGE), (REFERENCE, SMALL):
            tree = _tree(lab.folder, count)
            try:
                times = [[_write_back_ms(lab, tree, n) for _ in runs] for n in changes]
                table.add(subject, *map(statistics.median, times))
            except Failure as failure:
                table.fail(subject, failure)
                return table
    return table


def _project(top: Path) -> Path:
    """Each unit includes every unit's header, so the compiler opens many files."""
    (top / "include").mkdir(parents=True)
    headers = ["stdio.h", "stdlib.h", *(f"unit{unit}.h" for unit in range(UNITS))]
    for unit in range(UNITS):
        heads = [f"int sum_{unit}_{n}(const char *text)" for n in range(FUNCTIONS)]
        lines = [f"#include <{header}>" for header in headers]
        for n, head in enumerate(heads):
            loop = f"for (; *text; text++) sum = sum * {n + 3} + atoi(text) % {unit + 2};"
            lines.append(f'{head} {{ int sum = 0; {loop} return printf("%d", sum); }}')
        (top / f"include/unit{unit}.h").write_text("".join(f"{head};\n" for head in heads))
        (top / f"unit{unit}.c").write_text("\n".join(lines) + "\n")
    return top


def compile_(lab: Lab) -> Table:
    """The time inside includes the sandbox's start, and writing the objects back."""
    project = _project(lab.folder / "project")
    build = "mkdir out && cd out && /usr/bin/gcc -O2 -I../include -c ../*.c"

    def timed(argv: Argv) -> Callable[[], float]:
        def measure() -> float:
            lab.run(["rm", "-rf", project / "out"])
            start = time.monotonic()
            lab.run(argv)
            return time.monotonic() - start

        return measure

    subjects = {
        "airlock": timed(_run(lab, project, "bash", "-c", build)),
        "outside": timed(["bash", "-c", f"cd {shlex.quote(str(project))} && {build}"]),
    }
    table = Table("Compile C in a workspace, start to end", ["s"], "outside", Target(1.1))
    return compare(lab, table, subjects)


PARTS = {"workspace-start": startup, "write-back": write_back, "compile": compile_}

"""
usage: e2b_client.py run|code RUNS

Runs beside E2B's SDKs, and prints the mean time of one of their calls in milliseconds.
"""

import importlib
import statistics
import sys
import time

WARM_UP = 3


def create_and_run_s() -> float:
    kind = importlib.import_module("e2b").Sandbox
    start = time.perf_counter()
    sandbox = kind.create()
    result = sandbox.commands.run("echo hi")
    took = time.perf_counter() - start
    assert result.stdout == "hi\n", result
    sandbox.kill()
    return took


def run_code_s(runs: int) -> list[float]:
    times = []
    with importlib.import_module("e2b_code_interpreter").Sandbox.create() as sandbox:
        for _ in range(runs):
            start = time.perf_counter()
            execution = sandbox.run_code("1 + 1")
            times.append(time.perf_counter() - start)
            assert execution.text == "2", execution
    return times


def main(what: str, runs: int) -> None:
    count = WARM_UP + runs
    times = run_code_s(count) if what == "code" else [create_and_run_s() for _ in range(count)]
    print(statistics.mean(times[WARM_UP:]) * 1000)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

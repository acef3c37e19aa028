"""Puts the gateway and its peers under the same load, in turns."""

import contextlib
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import loads
import proxies
from lab import ORIGIN_HTTP1, ORIGIN_HTTP2, Lab
from machine import Failure
from proxies import Proxy, Setup
from report import Table, Target, number

DIRECT = "no proxy"


@dataclass(frozen=True)
class Comparison:
    title: str
    columns: Sequence[str]
    load: Callable[[Lab, Proxy], Sequence[float]]
    target: Target | None = None
    origin: int = ORIGIN_HTTP1
    bulk: bool = False
    once: bool = False  # the figure does not vary from round to round
    added: bool = False  # figures are what the proxy adds to a direct request's

    def __call__(self, lab: Lab) -> Table:
        table = Table(self.title, self.columns, "HAProxy", self.target)
        with contextlib.ExitStack() as stack:
            running = self._start(lab, table, stack)
            if lab.settings.profile and "airlock" in running:
                stack.enter_context(_profiled(lab, running["airlock"]))
            for _ in range(1 if self.once else lab.settings.rounds):
                for name, proxy in running.items():
                    try:
                        if name not in table.failures:
                            table.add(name, *self.load(lab, proxy))
                    except (Failure, OSError) as failure:
                        table.fail(name, failure)
        if self.added:
            _subtract_direct(table)
        return table

    def _start(self, lab: Lab, table: Table, stack: contextlib.ExitStack) -> dict[str, Proxy]:
        starters: dict[str, proxies.Starter] = {"airlock": proxies.airlock}
        starters |= {n: s for n, s in proxies.PEERS.items() if n.lower() in lab.settings.peers}
        if self.origin == ORIGIN_HTTP2 and "nginx" in starters:
            del starters["nginx"]
            table.notes.append("nginx cannot speak HTTP/2 to an origin.")
        if self.added:
            starters[DIRECT] = proxies.direct
        running = {}
        for name, start in starters.items():
            try:
                proxy = stack.enter_context(start(lab, Setup(self.origin, self.bulk)))
                loads.warm_up(lab, proxy)
                running[name] = proxy
            except Failure as failure:
                table.fail(name, failure)
        return running


def _subtract_direct(table: Table) -> None:
    base = [table.figure(DIRECT, column) for column in range(len(table.columns))]
    known = [value for value in base if value is not None]
    if known != base:
        raise Failure(table.failures[DIRECT])
    del table.rounds[DIRECT]
    for rounds in table.rounds.values():
        rounds[:] = [[a - b for a, b in zip(values, known, strict=True)] for values in rounds]
    table.notes.append(f"With no proxy: {' and '.join(map(number, known))} µs.")


@contextlib.contextmanager
def _profiled(lab: Lab, proxy: Proxy) -> Iterator[None]:
    argv = ["perf", "record", "--quiet", "-g", f"--output={lab.settings.profile}"]
    perf = lab.spawn([*argv, f"--pid={','.join(map(str, proxy.pids))}"], stdout=subprocess.DEVNULL)
    try:
        yield
    finally:
        perf.send_signal(signal.SIGINT)
        perf.wait()


_small = partial(Comparison, columns=["CPU µs a request"], target=Target(1, aim=0.8))
_bulk = partial(
    Comparison, columns=["MiB a CPU-second"], target=Target(1, at_least=True, aim=1.25), bulk=True
)
_memory = partial(
    Comparison, columns=["MiB, download", "MiB, upload"], target=Target(8, ratio=False), once=True
)

PARTS = {
    "http1": _small("1 KiB responses, HTTP/1.1", load=loads.small_http1),
    "http2": _small("1 KiB responses, HTTP/2 to an HTTP/1.1 origin", load=loads.small_http2),
    "http2-both": _small(
        "1 KiB responses, HTTP/2 on both sides", load=loads.small_http2, origin=ORIGIN_HTTP2
    ),
    "bulk": _bulk("16 MiB responses, HTTP/1.1", load=loads.bulk_http1),
    "bulk-http2": _bulk(
        "16 MiB responses, HTTP/2 on both sides", load=loads.bulk_http2, origin=ORIGIN_HTTP2
    ),
    "connections": Comparison(
        "A new TLS connection and one request", ["CPU µs a connection"], loads.connections
    ),
    "latency": Comparison("Added latency", ["µs at p50", "µs at p99"], loads.latency, added=True),
    "memory": _memory(
        "Private memory carrying 1 GiB, HTTP/1.1", load=partial(loads.memory, "--http1.1")
    ),
    "memory-http2": _memory(
        "Private memory carrying 1 GiB, HTTP/2 on both sides",
        load=partial(loads.memory, "--http2"),
        origin=ORIGIN_HTTP2,
    ),
}

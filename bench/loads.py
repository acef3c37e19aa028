"""One round of each load on one proxy. A round in which any request fails does not count."""

import re
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import machine
from lab import GIB, MIB, SLOW_BYTES_A_SECOND, Lab
from machine import Failure
from proxies import Proxy

H2LOAD = "h2load --tls13-ciphers=TLS_AES_128_GCM_SHA256"


def _with_cpu(proxy: Proxy, script: str) -> tuple[str, float]:
    before = machine.cpu_seconds(proxy.pids)
    output = proxy.sh(script)
    return output, machine.cpu_seconds(proxy.pids) - before


def _wrk(lab: Lab, proxy: Proxy, connections: int, path: str) -> tuple[int, int, float]:
    """Requests, bytes and CPU seconds."""
    options = f"-t1 -c{connections} -d{lab.settings.seconds} --timeout 60 -s summary.lua"
    output, cpu = _with_cpu(proxy, f'wrk {options} "$URL/{path}"')
    requests, size, failures = map(int, output.splitlines()[-1].split())
    if failures or not size:
        raise Failure(f"wrk: {output}")
    return requests, size, cpu


def _h2load_totals(output: str, protocol: str) -> tuple[int, int]:
    """Requests and bytes of bodies, over any number of runs."""

    def total(pattern: str) -> int:
        return sum(map(int, re.findall(pattern, output)))

    size = total(r"\((\d+)\) data")
    failures = total(r"(\d+) (?:failed|errored|timeout|[345]xx)")
    if failures or not size or set(re.findall(r"Application protocol: (.*)", output)) != {protocol}:
        raise Failure(f"h2load: {re.findall('(?:Application|requests:|status).*', output)[-3:]}")
    return total(r"(\d+) succeeded"), size


def warm_up(lab: Lab, proxy: Proxy) -> None:
    proxy.sh(f'{H2LOAD} --h1 -c16 -n64 "$URL/small"')


def small_http1(lab: Lab, proxy: Proxy) -> Sequence[float]:
    requests, _, cpu = _wrk(lab, proxy, 16, "small")
    return [cpu / requests * 1e6]


def small_http2(lab: Lab, proxy: Proxy) -> Sequence[float]:
    output, cpu = _with_cpu(proxy, f'{H2LOAD} -c4 -m4 -D{lab.settings.seconds} "$URL/small"')
    return [cpu / _h2load_totals(output, "h2")[0] * 1e6]


def bulk_http1(lab: Lab, proxy: Proxy) -> Sequence[float]:
    _, size, cpu = _wrk(lab, proxy, 2, "bulk")
    return [size / MIB / cpu]


def bulk_http2(lab: Lab, proxy: Proxy) -> Sequence[float]:
    output, cpu = _with_cpu(proxy, f'{H2LOAD} -c2 -D{lab.settings.seconds} "$URL/bulk"')
    return [_h2load_totals(output, "h2")[1] / MIB / cpu]


def connections(lab: Lab, proxy: Proxy) -> Sequence[float]:
    """A new h2load for every 16, so that no TLS session is resumed."""
    batch = f'for _ in 1 2 3 4 5 6 7 8; do {H2LOAD} --h1 -c16 -n16 "$URL/small"; done'
    count, cpu, deadline = 0, 0.0, time.monotonic() + lab.settings.seconds
    while time.monotonic() < deadline:
        output, more = _with_cpu(proxy, f'output=$({batch}); echo "$output"')
        count, cpu = count + _h2load_totals(output, "http/1.1")[0], cpu + more
    return [cpu / count * 1e6]


def latency(lab: Lab, proxy: Proxy) -> Sequence[float]:
    """The median and the 99th percentile, in microseconds, of one request at a time."""
    header = "" if proxy.pids else f"-H 'Authorization: Bearer {lab.token}'"
    output = proxy.sh(f"""
        log=$(mktemp)
        trap 'rm "$log"' EXIT
        {H2LOAD} --h1 -D{lab.settings.seconds} --log-file="$log" {header} "$URL/small"
        echo times
        cut -f3 "$log"
    """)
    summary, _, times = output.partition("\ntimes\n")
    _h2load_totals(summary, "http/1.1")
    percentiles = statistics.quantiles(map(int, times.split()), n=100, method="inclusive")
    return [percentiles[49], percentiles[98]]


def _peak_mib(proxy: Proxy, curl_options: str) -> float:
    report = "%{size_download} %{size_upload}"
    script = f"curl --fail --silent --show-error -o /dev/null -w '{report}' {curl_options}"
    peak = 0.0
    with ThreadPoolExecutor(1) as pool:
        transfer = pool.submit(proxy.sh, script)
        while wait([transfer], 0.01).not_done:
            peak = max(peak, machine.private_mib(proxy.pids[0]))
    if sum(map(int, transfer.result().split())) != GIB:
        raise Failure(f"curl carried {transfer.result()} bytes")
    return peak


def memory(version: str, lab: Lab, proxy: Proxy) -> Sequence[float]:
    return [
        _peak_mib(proxy, f'{version} --limit-rate {SLOW_BYTES_A_SECOND} "$URL/huge"'),
        _peak_mib(proxy, f'{version} --upload-file huge "$URL/sink"'),
    ]

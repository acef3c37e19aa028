"""The gateway and its peers. Each ends TLS, sets one header, and encrypts again to the origin."""

import contextlib
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import machine
from lab import HOST, KIB, ORIGIN_HTTP2, PATIENCE, Lab
from machine import Failure

HAPROXY_PORT, NGINX_PORT, MITMPROXY_PORT = 8011, 8012, 8013
END_OF_OUTPUT = "status of the script:"


@dataclass(frozen=True)
class Setup:
    origin: int  # its port, which decides the protocol
    bulk: bool  # peers get the buffer size that suits the load


@dataclass(frozen=True)
class Proxy:
    url: str
    pids: list[int]  # whose CPU time counts; the first carries the bytes
    shell: subprocess.Popen[str]  # where its clients run

    def sh(self, script: str) -> str:
        """Runs a client, with $URL set, and returns its output."""
        assert self.shell.stdin and self.shell.stdout
        with contextlib.suppress(BrokenPipeError):
            self.shell.stdin.write(
                f"URL={self.url} timeout {PATIENCE} sh -e 2>&1 <<'END'\n{script}\nEND\n"
                f"printf '\\n{END_OF_OUTPUT}%s\\n' $?\n"
            )
            self.shell.stdin.flush()
        lines: list[str] = []
        for line in self.shell.stdout:
            if line == f"{END_OF_OUTPUT}0\n":
                return "".join(lines).strip()
            lines.append(line)
            if line.startswith(END_OF_OUTPUT):
                break
        raise Failure(f"the client failed: {''.join(lines[-10:])}")


@contextlib.contextmanager
def open_shell(
    lab: Lab, wrapper: list[str], ca: str, core: int | None = None
) -> Iterator[subprocess.Popen[str]]:
    argv = [*wrapper, "env", "OPENSSL_CONF=openssl.cnf", f"CURL_CA_BUNDLE={ca}"]
    argv += ["taskset", "--cpu-list", str(lab.client_core), "sh"]
    pipe = subprocess.PIPE
    shell = lab.spawn(argv, core, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)
    try:
        yield shell
    finally:
        shell.terminate()
        shell.wait()


def _check(proxy: Proxy, setup: Setup, token: str) -> Proxy:
    """That the origin sees the protocol, cipher and header that the comparison assumes."""
    protocol = "HTTP/2.0" if setup.origin == ORIGIN_HTTP2 else "HTTP/1.1"
    wanted = f"{protocol} TLS_AES_128_GCM_SHA256 Bearer {token}"
    if (seen := proxy.sh('curl --silent --show-error "$URL/echo"')) != wanted:
        raise Failure(f"the origin's echo is {seen!r}, not {wanted!r}")
    return proxy


@contextlib.contextmanager
def airlock(lab: Lab, setup: Setup) -> Iterator[Proxy]:
    """Its clients run in the sandbox. The keeper, which writes the audit log, counts too."""
    run = [*map(str, lab.injecting(setup.origin))]
    run += ["--mount", f"{lab.public}:/bench", "--workdir", "/bench", "--"]
    with open_shell(lab, run, "/etc/airlock/bundle.pem", lab.proxy_core) as shell:
        proxy = _check(Proxy(f"https://{HOST}", [], shell), setup, "*" * len(lab.token))
        proxy.pids.extend([*machine.named("airlock-gateway"), shell.pid])
        proxy.pids.extend(machine.named("airlock-vault"))
        for pid in proxy.pids:
            with contextlib.suppress(PermissionError):  # it has inherited the core
                os.sched_setaffinity(pid, {lab.proxy_core})
        yield proxy
    records = map(json.loads, lab.run([lab.airlock, "audit", "--json"]).splitlines())
    if not any(record.get("scrubbed") for record in records):
        raise Failure("the audit log lacks the first request")


@contextlib.contextmanager
def _peer(lab: Lab, setup: Setup, argv: list[str], port: int) -> Iterator[Proxy]:
    with lab.serve(argv, port, lab.proxy_core) as pid, open_shell(lab, [], "ca.pem") as shell:
        yield _check(Proxy(f"https://127.0.0.1:{port}", [pid], shell), setup, lab.token)


def haproxy(lab: Lab, setup: Setup) -> contextlib.AbstractContextManager[Proxy]:
    config = lab.configure(
        "haproxy.cfg",
        port=HAPROXY_PORT,
        origin=setup.origin,
        alpn="h2" if setup.origin == ORIGIN_HTTP2 else "http/1.1",
        buffer=128 * KIB if setup.bulk else 16 * KIB,
    )
    return _peer(lab, setup, ["haproxy", "-db", "-f", str(config)], HAPROXY_PORT)


def nginx(lab: Lab, setup: Setup) -> contextlib.AbstractContextManager[Proxy]:
    buffer = "256k" if setup.bulk else "4k"
    argv = lab.nginx("proxy.conf", port=NGINX_PORT, origin=setup.origin, buffer=buffer)
    return _peer(lab, setup, [*map(str, argv)], NGINX_PORT)


def mitmproxy(lab: Lab, setup: Setup) -> contextlib.AbstractContextManager[Proxy]:
    argv = ["mitmdump", "--quiet", f"--mode=reverse:https://127.0.0.1:{setup.origin}"]
    argv += ["--listen-host=127.0.0.1", f"--listen-port={MITMPROXY_PORT}"]
    argv += [f"--certs={lab.folder}/server.pem"]
    argv += [f"--scripts={lab.configure('mitmproxy_addon.py')}"]
    argv += [f"--set=ssl_verify_upstream_trusted_ca={lab.ca}"]
    # Otherwise it offers a client only the protocol that the origin speaks.
    argv += ["--set=connection_strategy=lazy", "--set=upstream_cert=false"]
    argv += ["--set=stream_large_bodies=64k"]
    return _peer(lab, setup, argv, MITMPROXY_PORT)


@contextlib.contextmanager
def direct(lab: Lab, setup: Setup) -> Iterator[Proxy]:
    """No proxy: the client must set the header."""
    with open_shell(lab, [], "ca.pem") as shell:
        yield Proxy(f"https://127.0.0.1:{setup.origin}", [], shell)


Starter = Callable[[Lab, Setup], contextlib.AbstractContextManager[Proxy]]
PEERS: dict[str, Starter] = {"HAProxy": haproxy, "nginx": nginx, "mitmproxy": mitmproxy}

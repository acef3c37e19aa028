"""A running sandbox, driven from the test through the agent inside it."""

import ast
import contextlib
import itertools
import subprocess
import textwrap
from pathlib import Path

from support import PATIENCE, machine


class GuestError(Exception):
    """Code in the sandbox raised an exception, whose class is called `kind`."""

    def __init__(self, kind, trace):
        super().__init__(trace)
        self.kind = kind


class Sandbox:
    AGENT = Path(__file__).with_name("agent.py").read_text()

    def __init__(self, process):
        self.process = process
        self._numbers = itertools.count()
        self.eval(f"import socket, subprocess; socket.setdefaulttimeout({PATIENCE})")

    @property
    def stderr(self):
        return self.process.log.read_text(errors="replace")

    def pid(self, name):
        """Of this sandbox's one process of that name, such as "airlock-gateway"."""
        below = machine.descendants(self.process.pid)
        (pid,) = (p.pid for p in below if p.name == name[:15] and p.state != "Z")
        return pid

    def begin(self, source, **variables):
        """The first half of eval(), for a test that must act while the code runs."""
        request = ascii((textwrap.dedent(source), variables))
        self.process.stdin.write(request.encode() + b"\n")
        self.process.stdin.flush()

    def result(self):
        line = self.process.stdout.readline()
        assert line, f"the sandbox ended with status {self.process.wait()}:\n{self.stderr}"
        raised, value = ast.literal_eval(line.decode())
        if raised:
            raise GuestError(raised, value)
        return value

    def eval(self, source, **variables):
        """Runs Python there and returns its last expression, a literal. Variables persist."""
        self.begin(source, **variables)
        return self.result()

    def run(self, *argv):
        """Runs a command there, and returns a CompletedProcess."""
        source = """
            done_ = subprocess.run(argv_, capture_output=True, text=True, errors="replace")
            done_.returncode, done_.stdout, done_.stderr
        """
        return subprocess.CompletedProcess(argv, *self.eval(source, argv_=list(map(str, argv))))

    def sh(self, script):
        return self.run("sh", "-c", textwrap.dedent(script))

    def connect(self, host, port):
        """A TCP connection made from inside."""
        name = f"socket_{next(self._numbers)}"
        self.eval(f"""
            {name} = socket.create_connection({(host, port)!r})
            {name}.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        """)
        return GuestSocket(self, name)

    def stop(self):
        """Lets the command end, and returns airlock's exit status."""
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        return self.process.wait(PATIENCE)


class GuestSocket:
    """A socket that lives in a sandbox, with the methods of one that lives here."""

    def __init__(self, sandbox, name):
        self.sandbox, self.name = sandbox, name

    def start_tls(self, sni, alpn=(), verify=True):
        """With the sandbox's default roots. The certificate must name `sni`, if there is one."""
        source = f"""
            import ssl
            if "context_" not in globals():
                context_ = ssl.create_default_context()
            context_.check_hostname = verify_ and sni_ is not None
            context_.verify_mode = ssl.CERT_REQUIRED if verify_ else ssl.CERT_NONE
            context_.set_alpn_protocols(alpn_)
            {self.name} = context_.wrap_socket({self.name}, server_hostname=sni_)
        """
        self.sandbox.eval(source, sni_=sni, alpn_=list(alpn), verify_=verify)
        return self

    def __getattr__(self, method):
        return lambda *args: self.sandbox.eval(f"{self.name}.{method}(*args_)", args_=args)

    def read(self, size=65536):
        """Like recv(), but a reset is the end as well."""
        try:
            return self.recv(size)
        except GuestError as error:
            if error.kind in ("ConnectionResetError", "SSLEOFError", "SSLError"):
                return b""
            raise

    def read_all(self):
        return b"".join(iter(self.read, b""))

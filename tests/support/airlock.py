"""Runs the programs under test, each test with a state folder and environment of its own."""

import contextlib
import functools
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sysconfig
import textwrap
from pathlib import Path

from support import PATIENCE, canary, machine, wait_until
from support.sandbox import Sandbox

PYTHON = "/usr/bin/python3"
SANITIZER_REPORT = re.compile(r"(Address|Leak|UndefinedBehavior)Sanitizer|\d: runtime error: ")
# The keeper restarts it, and a client sees only what a refusal would also show.
FAULTS = signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGSYS
GATEWAY_CRASHES = [f"the gateway: it ended with status {128 + number}" for number in FAULTS]


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class Stage:
    """Copies of what tests run, where every uid can reach them."""

    def __init__(self, build, folder):
        self.build, self.folder = build, folder
        folder.chmod(0o755)
        self.bin = folder / "bin"
        self.bin.mkdir()
        for program in build.glob("airlock*"):
            if program.is_file():
                shutil.copy(program, self.bin)
        assert (self.bin / "airlock").exists(), f"{build} has no airlock: use ./dev test"
        self.sanitized = b"__asan_init" in (self.bin / "airlock").read_bytes()

    def add(self, program):
        """Puts a further program of the build, such as a probe, beside airlock."""
        return Path(shutil.copy(self.build / program, self.bin))

    @functools.cached_property
    def packages(self):
        """The Python packages of the tests' own environment."""
        source, target = sysconfig.get_path("purelib"), self.folder / "packages"
        ignore = shutil.ignore_patterns("mypy*", "*__mypyc*", "_pytest")
        return shutil.copytree(source, target, ignore=ignore, copy_function=_link_or_copy)


class Airlock:
    """
    `home` is AIRLOCK_HOME, `work` the working folder, `env` the whole environment, and
    `options` go to every `airlock run`. Output is text unless text=False is passed.
    """

    def __init__(self, stage, folder, uid, resolver):
        self.stage, self.folder, self.uid, self.resolver = stage, folder, uid, resolver
        self.program = stage.bin / "airlock"
        self.home = folder / "state"
        self.options = []
        self._children, self._sandboxes = [], []
        self._numbers = itertools.count()
        folder.chmod(0o755)
        self.own(folder)
        self.work = self.mkdir(folder / "work")
        self.env = {
            "AIRLOCK_HOME": str(self.home),
            "HOME": str(self.mkdir(folder / "home")),
            "LANG": "C.UTF-8",
            "PATH": machine.SYSTEM_PATH,
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }

    # Files

    def own(self, path):
        if self.uid != os.geteuid():
            os.chown(path, self.uid, self.uid)
        return path

    def mkdir(self, name):
        self.work_path(name).mkdir()
        return self.own(self.work_path(name))

    def work_path(self, name):
        return self.folder / "work" / name

    def write(self, name, content, mode=0o644):
        """A file in the working folder, or at an absolute path."""
        path = self.work_path(name)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        return self.own(path)

    def policy_file(self, document):
        return self.write(f"policy-{next(self._numbers)}.json", json.dumps(document))

    # Any command

    def argv(self, *args):
        """No run may use the machine's resolver, so each is given ours."""
        args = [arg if isinstance(arg, bytes) else str(arg) for arg in args]
        if args[:1] == ["run"]:
            resolver = ["--resolver", self.resolver] * ("--resolver" not in args)
            args[1:1] = [*resolver, *map(str, self.options)]
        return [str(self.program), *args]

    def spawn(self, argv, env=None, **keywords):
        """Starts any program as this test's user. It is ended with the test."""
        if self.uid != os.geteuid():
            keywords |= {"user": self.uid, "group": self.uid, "extra_groups": []}
        keywords = {"cwd": self.work, "stdin": subprocess.DEVNULL} | keywords
        child = subprocess.Popen(argv, env=self.env | (env or {}), **keywords)
        self._children.append(child)
        return child

    def popen(self, *args, **keywords):
        """Starts airlock. Who passes stderr should give what it reads to check_output()."""
        if "stderr" in keywords:
            return self.spawn(self.argv(*args), **keywords)
        log = self.folder / f"stderr-{next(self._numbers)}.log"
        with log.open("wb") as stderr:
            child = self.spawn(self.argv(*args), stderr=stderr, **keywords)
        child.log = log
        return child

    def cli(self, *args, input=None, text=True, check=False, timeout=PATIENCE, **keywords):
        """Runs airlock to its end, and returns a CompletedProcess."""
        if input is not None:
            keywords["stdin"] = subprocess.PIPE
        keywords = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | keywords
        child = self.popen(*args, **keywords)
        output = child.communicate(input.encode() if isinstance(input, str) else input, timeout)
        stdout, stderr = ((data or b"").decode(errors="replace") for data in output)
        self.check_output(stderr)
        assert not check or child.returncode == 0, f"status {child.returncode}\n{stdout}{stderr}"
        streams = (stdout, stderr) if text else output
        return subprocess.CompletedProcess(child.args, child.returncode, *streams)

    def secret(self, name, value=None, *options):
        """Stores a secret, by default a new canary, and returns it."""
        value = canary() if value is None else value
        self.cli("secret", "set", name, *options, input=value, check=True)
        return value

    def audit(self, sandbox=None, **fields):
        """The records of a sandbox, by default the latest, that have these fields."""
        lines = self.cli("audit", *[sandbox] * bool(sandbox), "--json", check=True).stdout
        records = map(json.loads, lines.splitlines())
        return [r for r in records if all(r.get(k) == v for k, v in fields.items())]

    # Sandboxes

    def _run_args(self, options, policy):
        return ["run", *options, *(["--policy", self.policy_file(policy)] if policy else []), "--"]

    def run(self, *command, options=(), policy=None, **keywords):
        """airlock run OPTIONS -- COMMAND. `policy` is a document; the rest is as for cli()."""
        return self.cli(*self._run_args(options, policy), *command, **keywords)

    def sh(self, script, *options, **keywords):
        return self.run("sh", "-c", textwrap.dedent(script), options=options, **keywords)

    def python_options(self):
        return ["--mount", f"{self.stage.packages}:/opt/py", "--env", "PYTHONPATH=/opt/py"]

    def python(self, code, *options, **keywords):
        """Runs code in a sandbox, where it can import what the tests can."""
        options = [*self.python_options(), *options]
        return self.run(PYTHON, "-c", textwrap.dedent(code), options=options, **keywords)

    def start(self, *options, policy=None):
        """A sandbox that stays up, and does as the test tells it."""
        args = self._run_args([*self.python_options(), *options], policy)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._sandboxes.append(Sandbox(self.popen(*args, PYTHON, "-c", Sandbox.AGENT, **pipes)))
        return self._sandboxes[-1]

    # Processes

    def pids(self, name):
        """This test's live processes of that name, such as "airlock-gateway"."""
        return [p.pid for p in machine.descendants() if p.name == name[:15] and p.state != "Z"]

    @staticmethod
    def check_output(text):
        assert not SANITIZER_REPORT.search(text), f"a sanitizer reported:\n{text}"
        assert not any(sign in text for sign in GATEWAY_CRASHES), f"the gateway crashed:\n{text}"

    def finish(self):
        """Ends what the test left running, then looks for signs of a crash in every log."""
        for sandbox in self._sandboxes:
            sandbox.stop()
        for child in self._children:
            child.kill()
            child.wait()
        wait_until(self._end_daemons, "airlock's processes to end")
        keepers = [*self.home.glob("live/*/keeper.log"), *self.home.glob("ended/*/keeper.log")]
        for log in [*self.folder.glob("*.log"), *self.home.glob("*.log"), *keepers]:
            text = log.read_text(errors="replace")
            print(text, end="")  # shown if the test fails
            self.check_output(text)

    @staticmethod
    def _end_daemons():
        ours = [p for p in machine.descendants() if p.name.startswith("airlock")]
        for process in ours:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGTERM)
                os.kill(process.pid, signal.SIGCONT)
            machine.reap(process.pid)
        return not ours

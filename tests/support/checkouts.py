"""A checkout on the host, for a sandbox to have as its workspace."""

import os
import re
import subprocess
import textwrap

from support import PATIENCE, machine


class Checkout:
    """A folder of the test's user. `options` make it a run's workspace."""

    def __init__(self, airlock, name="project"):
        self.airlock = airlock
        self.path = airlock.mkdir(name)
        self.options = ("--workspace", self.path)

    def __truediv__(self, name):
        return self.path / name

    def host(self, script):
        """Runs a script there, outside any sandbox, and returns its output."""
        argv = ["sh", "-ec", textwrap.dedent(script)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        child = self.airlock.spawn(argv, cwd=self.path, **pipes)
        output, errors = child.communicate(timeout=PATIENCE)
        assert child.returncode == 0, output + errors
        return output

    def init_git(self):
        machine.need("git", machine.SYSTEM_PATH)
        self.host("""
            git config --global user.name "Ada O'Example"
            git config --global user.email ada@example.com
            git init -qb main; echo one > file; git add .; git commit -qm first
        """)
        return self

    def inside(self, script, *options, **keywords):
        """Runs a script in a sandbox, where each command must succeed."""
        script = "set -e\n" + textwrap.dedent(script)
        return self.airlock.sh(script, *self.options, *options, **{"check": True} | keywords)

    def start(self, *options):
        return self.airlock.start(*self.options, *options)

    def files(self):
        """The text of each file and the target of each link, but for .git at the top."""
        found = {}
        for folder, folders, names in os.walk(self.path):
            for path in (self.path / folder / name for name in folders + names):
                name = re.sub(r"\.airlock-\w{8}", ".airlock", str(path.relative_to(self.path)))
                if name.split("/")[0] == ".git":
                    continue
                if path.is_symlink():
                    found[name] = f"-> {os.readlink(path)}"
                elif not path.is_dir():
                    found[name] = path.read_text().strip()
        return found


def reported(stderr, label):
    """The paths that a summary lists under a label, such as "held back"."""
    return set(re.findall(rf"^  {label} +(\S+)", stderr, re.MULTILINE))

"""Builds templates from Dockerfiles."""

import re
import shutil
import tarfile
import textwrap

from support import machine

# A root with a shell, from nothing but the context.
SHELL = """\
FROM scratch AS shell
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
"""


def layers(airlock):
    """The digests and paths of the layers that are kept, one path for each."""
    found = airlock.home.glob("templates/roots/*/*")
    return {p.name: p for p in found if re.fullmatch("[0-9a-f]{64}", p.name)}


def layer_entries(airlock, known=(), prefix=""):
    """The names and contents in every layer but the known ones. A link holds its target."""
    entries = {}
    for path in [path for name, path in layers(airlock).items() if name not in known]:
        with tarfile.open(path) as layer:
            for entry in layer:
                if (name := entry.name.removeprefix("./")).startswith(prefix):
                    is_file = entry.isreg()
                    entries[name] = (
                        layer.extractfile(entry).read() if is_file else entry.linkname.encode()
                    )
    return entries


class Builder:
    """The context is airlock's working folder, and the template is called "made"."""

    def __init__(self, airlock):
        self.airlock = airlock
        airlock.own(shutil.copy(machine.need("busybox"), airlock.work))

    def files(self, files):
        for name, content in files.items():
            self.airlock.work_path(name).parent.mkdir(parents=True, exist_ok=True)
            self.airlock.write(name, content)

    def args(self, steps, *options, head=SHELL):
        self.airlock.write("Dockerfile", head + textwrap.dedent(steps).lstrip("\n"))
        network = ["--resolver", self.airlock.resolver, *self.airlock.options]
        return ["template", "build", "made", *network, *options]

    def build(self, steps, *options, head=SHELL, **keywords):
        """Returns a CompletedProcess."""
        keywords.setdefault("check", True)
        return self.airlock.cli(*self.args(steps, *options, head=head), **keywords)

    def refusal(self, steps, *options, head=SHELL):
        """The last line that a failing build prints."""
        result = self.build(steps, *options, head=head, check=False)
        assert result.returncode == 1, result.stderr
        assert not self.made()
        return result.stderr.splitlines()[-1]

    def made(self):
        return "made" in self.airlock.cli("template", "list", check=True).stdout

    def sh(self, script, *options):
        """The lines that a script prints in what was built."""
        options = ["--template", "made", "--user", "root", *options]
        return self.airlock.sh(script, *options, check=True).stdout.splitlines()

"""Containers under runc. They share the tests' own network namespace."""

import contextlib
import copy
import itertools
import json
import shutil
import subprocess

from support import PATIENCE, machine

CAPABILITY_SETS = "bounding", "effective", "permitted"
USER_NAMESPACE_START = 3_000_000


def tool(name):
    """One that only `./dev test deploy` installs."""
    return shutil.which(name, path=machine.CACHE / "conda-deploy/bin") or machine.need(name)


def product(name):
    path = machine.CHECKOUT / "build" / name
    return path if path.exists() else machine.missing(f"{path}, which `./dev image` makes,")


def unpack(archive, folder):
    """Returns the runtime's configuration that umoci derives from the image's."""
    layout = f"{folder}/layout:image"
    copying = ["--insecure-policy", "copy", "-q", f"oci-archive:{archive}", f"oci:{layout}"]
    subprocess.run([tool("skopeo"), *copying], check=True)
    subprocess.run([tool("umoci"), "unpack", "--image", layout, folder / "bundle"], check=True)
    (folder / "bundle").chmod(0o755)
    spec = json.loads((folder / "bundle/config.json").read_text())
    spec["root"] = {"path": str(folder / "bundle/rootfs"), "readonly": True}
    spec["process"]["terminal"] = False
    del spec["process"]["rlimits"]
    linux = spec["linux"]
    linux["namespaces"] = [n for n in linux["namespaces"] if n["type"] != "network"]
    return spec


class Container:
    """Change `spec`, then start() or run() it, any number of times."""

    _numbers = itertools.count()

    def __init__(self, spec, folder):
        self.spec, self.folder = copy.deepcopy(spec), folder
        self.process, self.linux = self.spec["process"], self.spec["linux"]
        self._runc = [tool("runc"), "--root", folder / "runc"]
        self._started = []
        folder.mkdir()

    def mount(self, source, target, *options):
        self.unmount(target)
        entry = {"destination": target, "type": "bind", "source": str(source)}
        self.spec["mounts"].append(entry | {"options": ["rbind", *options]})

    def unmount(self, target):
        self.spec["mounts"] = [m for m in self.spec["mounts"] if m["destination"] != target]

    def set_env(self, **variables):
        kept = [v for v in self.process["env"] if v.partition("=")[0] not in variables]
        self.process["env"] = kept + [f"{name}={value}" for name, value in variables.items()]

    def set_capabilities(self, names):
        self.process["capabilities"] = {which: list(names) for which in CAPABILITY_SETS}

    def unmask(self):
        self.linux["maskedPaths"] = self.linux["readonlyPaths"] = []

    def enter_user_namespace(self):
        self.linux["namespaces"].append({"type": "user"})
        ids = [{"containerID": 0, "hostID": USER_NAMESPACE_START, "size": 65536}]
        self.linux["uidMappings"] = self.linux["gidMappings"] = ids
        # Only the owner of a network namespace may mount sysfs, and ours is borrowed.
        self.unmount("/sys/fs/cgroup")
        self.mount("/sys", "/sys", "ro")

    def start(self, *argv, **keywords):
        """With no `argv`, what the spec says. Signals to the result reach the first process."""
        spec = self.spec | {"process": self.process | ({"args": argv} if argv else {})}
        self.name = f"{self.folder.parent.name}-{next(self._numbers)}"
        (self.folder / "config.json").write_text(json.dumps(spec))
        command = [*self._runc, "run", "--bundle", self.folder, self.name]
        child = subprocess.Popen(command, text=True, **{"stdin": subprocess.DEVNULL} | keywords)
        self._started.append((self.name, child))
        return child

    def run(self, *argv, check=True):
        child = self.start(*argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = child.communicate(timeout=5 * PATIENCE)[0]
        assert not check or child.returncode == 0, output
        return subprocess.CompletedProcess(argv, child.returncode, output)

    def exec(self, *argv, input=""):
        """In the one that was started last."""
        command = [*self._runc, "exec", self.name, *argv]
        done = subprocess.run(
            command, input=input, capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def close(self):
        for name, child in self._started:
            subprocess.run([*self._runc, "delete", "--force", name], capture_output=True)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(PATIENCE)

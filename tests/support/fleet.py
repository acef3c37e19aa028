"""Several `airlock serve` nodes on one PostgreSQL and one MinIO."""

import contextlib
import json
import os
import signal
import subprocess

from support import machine, stores, wait_until
from support.runtimes import Lab
from support.server import Server

FRONT, BACK = "10.77.0", "10.77.1"


def ip(*args, inside=None):
    enter = [machine.need("nsenter"), f"--net=/proc/{inside}/ns/net"] if inside else []
    program = machine.need("ip", machine.SYSTEM_PATH)
    subprocess.run([*enter, program, *map(str, args)], check=True)


class Network(contextlib.ExitStack):
    """
    Two bridges in the tests' own network namespace, where we are host 1. Callers and origins are
    on FRONT; the stores and the nodes' own traffic are on BACK.
    """

    def __init__(self):
        super().__init__()
        machine.need_own_network()
        for bridge, prefix in ("front", FRONT), ("back", BACK):
            ip("link", "add", bridge, "up", "type", "bridge")
            self.callback(ip, "link", "delete", bridge)
            ip("address", "add", f"{prefix}.1/24", "dev", bridge)

    def add_host(self, number):
        """Returns the pid of a process that holds its namespace."""
        script = "echo; exec cat"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = subprocess.Popen([machine.need("unshare"), "-n", "sh", "-c", script], **pipes)
        self.enter_context(holder).stdout.readline()
        ip("link", "set", "lo", "up", inside=holder.pid)
        for bridge, prefix in ("front", FRONT), ("back", BACK):
            peer = ["peer", "name", bridge, "netns", holder.pid]
            ip("link", "add", f"{bridge}{number}", "up", "master", bridge, "type", "veth", *peer)
            self.callback(ip, "link", "delete", f"{bridge}{number}")
            ip("address", "add", f"{prefix}.{number}/24", "dev", bridge, inside=holder.pid)
            ip("link", "set", bridge, "up", inside=holder.pid)
        return holder.pid

    @staticmethod
    def cut(number):
        """Its packets to the stores and other nodes vanish. Callers and origins still reach it."""
        ip("link", "set", f"back{number}", "nomaster")

    @staticmethod
    def mend(number):
        ip("link", "set", f"back{number}", "master", "back")


class Machine(Lab):
    """A node's state folder. With `inside`, its server runs in that process's network."""

    inside = None

    def argv(self, *args):
        enter = [machine.need("nsenter"), f"--net=/proc/{self.inside}/ns/net"]
        return enter * bool(self.inside and args[0] == "serve") + super().argv(*args)


class Node(Server):
    def __init__(self, fleet, name, airlock, number, options):
        self.fleet, self.name, self.number = fleet, name, number
        self._first = f"{FRONT}.{number}:8080" if airlock.inside else "127.0.0.1:0"
        door = f"{BACK}.{number}:8081" if airlock.inside else "127.0.0.1:0"
        super().__init__(airlock, "--node-name", name, "--node-listen", door, *options)

    def new_key(self, name, *options):
        return self.fleet.key if name == "test" else super().new_key(name, *options)

    def start(self, **keywords):
        self.address = self.address if hasattr(self, "url") else self._first
        super().start(**keywords)

    def keeper(self, sandbox):
        """The pid of that sandbox's keeper here, or None."""
        folder = sandbox[-12:]
        for pid in self.airlock.pids("airlock-keeper"):
            with contextlib.suppress(OSError):
                held = os.readlink(f"/proc/{pid}/fd/2")
                if held.startswith(f"{self.airlock.home}/") and folder in held:
                    return pid
        return None

    def crash(self):
        """As a loss of power would, to a node with a network of its own."""
        ours = os.readlink(f"/proc/{self.airlock.inside}/ns/net")
        self.kill()
        for process in machine.descendants():
            with contextlib.suppress(OSError):
                there = os.readlink(f"/proc/{process.pid}/ns/net") == ours
                if there and process.name.startswith("airlock"):
                    os.kill(process.pid, signal.SIGKILL)


class Fleet(contextlib.ExitStack):
    """A new installation. `airlock` is the operator's, and `key` is good on every node."""

    def __init__(self, airlock, postgres, minio, network=None):
        super().__init__()
        self.airlock, self.postgres, self.network = airlock, postgres, network
        self.settings = stores.environment(airlock, postgres, minio)
        airlock.env |= self.settings
        self.key = airlock.cli("key", "create", "test", check=True).stdout.strip()
        self.nodes, self._machines = {}, {}

    def machine(self, name):
        if name not in self._machines:
            first = self.airlock
            folder = first.mkdir(first.folder / name)
            made = self._machines[name] = Machine(first.stage, folder, first.uid, first.resolver)
            made.env |= self.settings
            made.options += first.options
            self.callback(made.finish)
        return self._machines[name]

    def add(self, *names, options=()):
        """Starts a node of each name, and returns them."""
        for name in names:
            number = len(self.nodes) + 2
            if self.network:
                self.machine(name).inside = self.network.add_host(number)
            self.nodes[name] = Node(self, name, self.machine(name), number, options)
        return [self.nodes[name] for name in names]

    def __exit__(self, *failure):
        for node in self.nodes.values():
            self.callback(node.close)
            self.callback(node.process.send_signal, signal.SIGCONT)
        return super().__exit__(*failure)

    def sql(self, command):
        return self.postgres.sql(command, self.settings["AIRLOCK_DATABASE"])

    def holder(self, sandbox):
        """Its node, or None."""
        join = "holdings JOIN nodes USING (term)"
        return self.nodes.get(self.sql(f"SELECT name FROM {join} WHERE sandbox_id = '{sandbox}'"))

    def list(self):
        lines = self.airlock.cli("node", "list", "--json", check=True).stdout.splitlines()
        return {row["name"]: row for row in map(json.loads, lines)}

    def await_state(self, node, state):
        wait_until(lambda: self.list()[node.name]["state"] == state, f"{node.name} to be {state}")


def loss(api, sandbox):
    """Why the sandbox has lost something, if it says that it has."""
    conditions = api.get(f"/v1/sandboxes/{sandbox}").json()["conditions"]
    return {c["condition_type"]: c["reason"] for c in conditions}.get("state_preserved")

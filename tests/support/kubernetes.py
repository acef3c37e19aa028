"""A real control plane with no machines, and a stand-in for the kubelet that runs one pod."""

import base64
import contextlib
import json
import os
import re
import socket
import ssl
import subprocess
from pathlib import Path

import httpx

from support import PATIENCE, canary, machine, wait_until
from support.containers import USER_NAMESPACE_START, tool

CHART = machine.CHECKOUT / "deploy/helm/airlock"


def trusting(ca):
    return ssl.create_default_context(cafile=ca.path)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


class Cluster(contextlib.ExitStack):
    """etcd, kube-apiserver, and the controllers that make a StatefulSet's pods."""

    def __init__(self, folder, ca):
        super().__init__()
        machine.need_own_network()
        self.folder, token = folder, canary()
        self.env = {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        port = free_port()
        certificate, key = ca.issue("127.0.0.1")
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(ca.path)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        (folder / "kubeconfig").chmod(0o600)
        self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peers}",
        )
        api = self._start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://cluster.invalid",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
        )

        def ready():
            assert api.poll() is None, (folder / "kube-apiserver.log").read_text()
            with contextlib.suppress(httpx.TransportError):
                return client.get("/readyz").is_success

        headers = {"authorization": f"Bearer {token}"}
        options = {"headers": headers, "verify": trusting(ca), "trust_env": False}
        with httpx.Client(base_url=server["server"], **options) as client:
            wait_until(ready, "kube-apiserver")
        self._start(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--controllers=statefulset,serviceaccount,disruption",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def _start(self, name, *args):
        with (self.folder / f"{name}.log").open("w") as log:
            options = {"cwd": self.folder, "env": self.env, "stdout": log, "stderr": log}
            child = subprocess.Popen([tool(name), *args], **options)
        self.callback(child.wait)
        self.callback(child.kill)
        return child

    def call(self, name, *args, input="", check=True):
        options = {"env": self.env, "capture_output": True, "text": True, "timeout": 2 * PATIENCE}
        done = subprocess.run([tool(name), *args], input=input, **options)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def helm(self, verb, namespace, values, *args, check=True):
        """Of the release "airlock"."""
        values = {"image": {"repository": "registry.example/airlock"}} | values
        where = ["airlock", CHART, "-n", namespace, "-f", "-"]
        return self.call("helm", verb, *where, *args, input=json.dumps(values), check=check)

    def get(self, namespace, what):
        """Once it exists."""
        args = ["get", "-n", namespace, what, "-ojson", "--ignore-not-found"]
        return json.loads(wait_until(lambda: self.call("kubectl", *args).stdout, what))


class Pod:
    """Does under runc what the kubelet would, for the fields that the chart uses."""

    IP = "127.0.0.1"

    def __init__(self, cluster, pod, new_container, profiles):
        self.cluster, self.meta, self.spec = cluster, pod["metadata"], pod["spec"]
        self.new_container, self.profiles = new_container, profiles
        self.shift = 0 if self.spec.get("hostUsers", True) else USER_NAMESPACE_START
        self.volumes = {}

    def _secret(self, name):
        data = self.cluster.get(self.meta["namespace"], f"secret/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _variable(self, entry):
        match entry.get("valueFrom"):
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self._secret(name)[key]
            case {"fieldRef": {"fieldPath": path}}:
                return {"metadata.name": self.meta["name"], "status.podIP": self.IP}[path]
        return entry["value"]

    def _volume(self, name, parent):
        (volume,) = [v for v in self.spec["volumes"] if v["name"] == name]
        if "hostPath" in volume:
            below = Path(volume["hostPath"]["path"]).relative_to("/var/lib/kubelet/seccomp")
            (self.profiles / below).mkdir()
            return self.profiles / below
        folder, group = parent / name, self.spec["securityContext"].get("fsGroup")
        owner = self.shift, self.shift + (group or 0)
        folder.mkdir()
        os.chown(folder, *owner)
        folder.chmod((0o777 if "emptyDir" in volume else 0o755) | (0o2070 if group else 0))
        if secret := volume.get("secret"):
            data = self._secret(secret["secretName"])
            (folder / "..data").mkdir()
            for item in secret.get("items") or [{"key": key, "path": key} for key in data]:
                file = folder / "..data" / item["path"]
                file.write_text(data[item["key"]])
                os.chown(file, *owner)
                file.chmod(secret["defaultMode"])
                (folder / item["path"]).symlink_to(file.relative_to(folder))
        return folder

    def container(self, wanted):
        made = self.new_container()
        security = self.spec["securityContext"] | wanted["securityContext"]
        env = {entry["name"]: self._variable(entry) for entry in wanted.get("env", [])}
        made.set_env(**env)
        args = [re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], a) for a in wanted.get("args", [])]
        made.process["args"] = wanted.get("command", made.process["args"][:-1]) + args
        made.process["user"] = {"uid": security["runAsUser"], "gid": security["runAsGroup"]}
        made.process["noNewPrivileges"] = not security.get("allowPrivilegeEscalation", True)
        made.spec["root"]["readonly"] = security["readOnlyRootFilesystem"]
        if self.shift:
            made.enter_user_namespace()
        if security.get("privileged"):
            made.set_capabilities(own_capabilities())
            made.unmask()
            for mount in made.spec["mounts"]:
                if mount["destination"].startswith("/sys"):
                    mount["options"].remove("ro")
        else:
            assert security["capabilities"] == {"drop": ["ALL"]}
            made.set_capabilities([])
        if security.get("procMount") == "Unmasked":
            made.unmask()
        if profile := security.get("seccompProfile", {}).get("localhostProfile"):
            made.linux["seccomp"] = json.loads((self.profiles / profile).read_text())
        for mount in wanted.get("volumeMounts", []):
            if mount["name"] not in self.volumes:
                self.volumes[mount["name"]] = self._volume(mount["name"], made.folder)
            # A real runtime would first give the root's files to the pod's ids.
            Path(made.spec["root"]["path"] + mount["mountPath"]).mkdir(parents=True, exist_ok=True)
            options = ["ro"] * mount.get("readOnly", False)
            made.mount(self.volumes[mount["name"]], mount["mountPath"], *options)
        return made

    def prepare(self):
        for wanted in self.spec.get("initContainers", []):
            self.container(wanted).run()


def own_capabilities():
    mask = re.search(r"CapBnd:\s*(\w+)", Path("/proc/self/status").read_text())[1]
    decoded = subprocess.check_output([machine.need("capsh"), f"--decode={mask}"], text=True)
    return decoded.strip().partition("=")[2].upper().split(",")

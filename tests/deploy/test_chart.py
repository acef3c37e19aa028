"""The Helm chart on a real control plane, and its pods under runc."""

import itertools
import json
import re
import secrets
import signal
import subprocess
from pathlib import Path

import pytest

from support import PATIENCE, machine, stores, wait_until
from support.containers import tool
from support.kubernetes import CHART, Cluster, Pod, trusting
from support.served import Served

pytestmark = [pytest.mark.deploy, pytest.mark.as_root, pytest.mark.timeout(900)]
NUMBERS = itertools.count()
EVERYTHING = {
    "image": {
        "repository": "registry.example/airlock",
        "digest": "sha256:" + "0" * 64,
        "pullSecrets": [{"name": "pull"}],
    },
    "secrets": {"tls": "tls"},
    "settings": {"allow_private": ["10.1.0.0/16", "db.example"], "scrub": True, "pids": 2000000},
    "prepare": [["template", "pull", "python:3.12-slim"]],
    "pools": {
        "kvm": {"replicas": 1, "storageClass": "fast", "tolerations": [{"operator": "Exists"}]},
        "plugin": {"devices": {"devices.example/kvm": 1}, "cpu": 4},
    },
    "service": {"type": "NodePort", "annotations": {"a": "b"}},
    "networkPolicy": {"egress": [{"to": [{"ipBlock": {"cidr": "10.2.0.0/24"}}]}]},
    "env": [{"name": "A", "value": "b"}],
    "volumes": [{"name": "roots", "configMap": {"name": "roots"}}],
    "volumeMounts": [{"name": "roots", "mountPath": "/etc/airlock/roots"}],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, ca):
    with Cluster(tmp_path_factory.mktemp("cluster"), ca) as running:
        yield running


@pytest.fixture
def namespace(cluster):
    name = f"test{next(NUMBERS)}"
    cluster.call("kubectl", "create", "namespace", name)
    cluster.get(name, "serviceaccount/default")
    return name


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_the_api_server_accepts_it_and_pods_are_made(cluster, namespace, values):
    rendered = cluster.helm("template", namespace, values, "--dry-run=server").stdout
    strictly = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    cluster.call("kubectl", "create", "-n", namespace, *strictly, "-f-", input=rendered)
    cluster.helm("install", namespace, values)

    # A field behind a feature gate that is off would be dropped in silence.
    spec = cluster.get(namespace, "pod/airlock-plain-1")["spec"]
    assert spec["hostUsers"] is False
    assert spec["containers"][0]["securityContext"]["procMount"] == "Unmasked"
    pods = 4 if values else 2
    wait_until(lambda: cluster.get(namespace, "pdb/airlock")["status"]["expectedPods"] == pods)
    cluster.helm("upgrade", namespace, values | {"drainSeconds": 60})


def test_settings_become_variables_and_pools_differ(cluster, namespace):
    cluster.helm("install", namespace, EVERYTHING)
    spec = cluster.get(namespace, "pod/airlock-kvm-0")["spec"]
    env = {entry["name"]: entry.get("value") for entry in spec["containers"][0]["env"]}
    assert env["AIRLOCK_ALLOW_PRIVATE"] == "10.1.0.0/16,db.example"
    assert (env["AIRLOCK_SCRUB"], env["AIRLOCK_PIDS"]) == ("on", "2000000")
    assert [c["args"][0] for c in spec["initContainers"]] == ["kernel", "template"]
    assert spec["nodeSelector"] == {"airlock/kvm": "true"}
    (plugin,) = cluster.get(namespace, "pod/airlock-plugin-0")["spec"]["containers"]
    assert plugin["resources"]["limits"]["devices.example/kvm"] == "1"
    assert "privileged" not in plugin["securityContext"]


def test_an_empty_list_of_peers_admits_nobody(cluster, namespace):
    closed = {"networkPolicy": {"callers": [], "dns": [], "internet": False}}
    cluster.helm("install", namespace, closed)
    policy = cluster.get(namespace, "networkpolicy/airlock")["spec"]
    for direction, peers in ("ingress", "from"), ("egress", "to"):
        (rule,) = policy[direction]
        assert [port["port"] for port in rule["ports"]] == [8081]
        assert rule[peers][0]["podSelector"]["matchLabels"]["app.kubernetes.io/component"] == "node"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {}}, "set image.repository"),
        ({"pools": {"plain": {"replica": 3}}}, "replica"),
        ({"settings": {"database": "postgres://me:password@db/airlock"}}, "database"),
        ({"settings": {"min_runtme": "qemu"}}, "min_runtme"),
        ({"settings": {"upstream_proxy": "http://me:password@proxy:3128"}}, "upstream_proxy"),
        ({"secrets": {"masterKey": "00" * 32}}, "masterKey"),
    ],
)
def test_a_slip_or_a_secret_among_the_values_is_refused(cluster, namespace, values, message):
    done = cluster.helm("install", namespace, values, check=False)
    assert done.returncode != 0 and message in done.stderr


def test_the_chart_knows_the_servers_settings(airlock):
    schema = json.loads((CHART / "values.schema.json").read_text())
    known = schema["properties"]["settings"]["propertyNames"]["enum"]
    text = airlock.cli("serve", "--help").stdout
    options = {name.replace("-", "_") for name in re.findall(r"(?m)^  --([\w-]+)", text)}
    withheld = {"database", "blobs", "master_key_file", "listen", "tls_cert", "tls_key", "no_auth"}
    withheld |= {f"node_{key}" for key in ("listen", "address", "name", "lease", "drain", "memory")}
    assert set(known) == options - withheld


def test_the_chart_has_the_programs_version(airlock):
    version = airlock.cli("--version").stdout.split()[1]
    assert f"\nappVersion: {version}\n" in (CHART / "Chart.yaml").read_text()


@pytest.mark.parametrize("pool", ["plain", "kvm"])
def test_a_pod_drains_when_it_is_ended_and_another_takes_over(
    cluster, namespace, new_container, airlock, ca, postgres_store, s3_store, pool
):
    data = {
        "database": postgres_store.database(),
        "blobs": stores.bucket_url(s3_store),
        "master-key": secrets.token_hex(32),
    }
    pair = zip(["tls.crt", "tls.key"], ca.issue("127.0.0.1"), strict=True)
    for name, strings in ("airlock", data), ("tls", {k: Path(f).read_text() for k, f in pair}):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        text = json.dumps(secret | {"stringData": strings})
        cluster.call("kubectl", "create", "-n", namespace, "-f-", input=text)
    pools = {pool: {"replicas": 2, "prepare": [["template", "list"]]}}
    cluster.helm("install", namespace, {"pools": pools, "secrets": {"tls": "tls"}})
    profiles = airlock.mkdir("seccomp")
    installer = cluster.get(namespace, "daemonset/airlock-plain-seccomp")["spec"]["template"]
    Pod(cluster, installer, new_container, profiles).prepare()

    def start(number):
        found = cluster.get(namespace, f"pod/airlock-{pool}-{number}")
        pod = Pod(cluster, found, new_container, profiles)
        pod.prepare()
        (wanted,) = pod.spec["containers"]
        container, probe = pod.container(wanted), wanted["readinessProbe"]["httpGet"]
        (port,) = [p["containerPort"] for p in wanted["ports"] if p["name"] == probe["port"]]
        url = f"{probe['scheme'].lower()}://{pod.IP}:{port}"
        server = Served(url, container.start(), verify=trusting(ca))
        server.await_ready(probe["path"])
        return container, server

    container, server = start(0)
    key = container.exec("airlock", "key", "create", "test")
    server.use(key)
    sandbox = server.create()
    assert server.run(sandbox, "sh", "-c", "echo kept > ~/file").returncode == 0
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(PATIENCE) == 0

    container, server = start(1)
    server.use(key)
    if server.api.get(f"/v1/sandboxes/{sandbox}").json()["state"] == "suspended":
        server.do(sandbox, "wake")
    assert server.run(sandbox, "sh", "-c", "cat ~/file").stdout == "kept\n"
    assert f"airlock-{pool}-1" in container.exec("airlock", "node", "list")


def test_the_example_workflow_is_valid():
    workflow = machine.CHECKOUT / "deploy/github/agent.yml"
    subprocess.run([tool("actionlint"), workflow], check=True)

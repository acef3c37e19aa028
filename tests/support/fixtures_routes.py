"""The server's route table, the OpenAPI document, and one object of each kind that they name."""

import re
import subprocess
from typing import NamedTuple

import pytest

from support.policies import policy, selector
from support.tenants import create, good, import_template


class Route(NamedTuple):
    method: str
    path: str
    access: str
    keyed: bool


def shape(path):
    """A path without the names of its parameters."""
    return re.sub(r"{[^}]*}", "{}", path)


class Document:
    def __init__(self, server):
        self.json = good(server.api.get("/openapi.json"))
        self.operations = {
            (method.upper(), path): operation
            for path, item in self.json["paths"].items()
            for method, operation in item.items()
        }

    def follow(self, node):
        while "$ref" in node:
            kind, name = node["$ref"].split("/")[-2:]
            node = self.json["components"][kind][name]
        return node

    def describing(self, route):
        """The method, path and operation of each entry for a route."""
        return [
            (method, path, operation)
            for (method, path), operation in self.operations.items()
            if shape(path) == shape(route.path) and route.method in (method, "*")
        ]

    def parameters(self, operation, where):
        return [p for p in map(self.follow, operation["parameters"]) if p["in"] == where]

    def example(self, operation):
        """Keywords for httpx that make a valid request."""
        content = operation.get("requestBody", {}).get("content", {})
        query = [p for p in self.parameters(operation, "query") if p.get("required")]
        request = {"params": {p["name"]: p.get("example", "/tmp/example") for p in query}}
        if "application/json" in content:
            request["json"] = self.follow(content["application/json"]["schema"])["example"]
        return request


class Belongings:
    """A tenant with a key, and `ids`: an object of its own for each parameter of a path."""

    def __init__(self, server, tenant):
        self.key = server.new_key("app", "--tenant", tenant)
        self.client = client = server.client(self.key)
        self.sandbox = create(
            server, client, name=f"{tenant}-box", network_policy=policy("example.com")
        )
        updated = good(client.patch(self.sandbox, json={"metadata": {"owner": tenant}}))
        command = good(client.post(f"{self.sandbox}/commands", json={"command": ["sleep", "600"]}))
        self.token = command["attach"]["token"]
        with server.client(self.token).stream("GET", command["attach"]["events_url"]) as events:
            assert any("process_started" in line for line in events.iter_lines())
        secret = good(client.post("/v1/secrets", json={"name": f"{tenant}-key", "value": "x"}))
        allow = {"allow": [selector("example.com")]}
        good(client.put(f"/v1/egress-profiles/{tenant}-hosts", json=allow))
        import_template(server.airlock, f"{tenant}-tools", tenant)
        saved = server.do(updated["sandbox_id"], "checkpoint", client, name=f"{tenant}-saved")
        self.ids = {
            "sandbox_id": updated["sandbox_id"],
            "operation_id": updated["operation_id"],
            "session_id": command["session_id"],
            "process_id": command["process_id"],
            "snapshot_id": saved["snapshot_id"],
            "snapshot": f"{tenant}-saved",
            "secret": secret["name"],
            "secret_id": secret["id"],
            "profile": f"{tenant}-hosts",
            "template": f"{tenant}-tools",
        }


@pytest.fixture(scope="session")
def routes(build):
    (probe,) = (path for path in build.rglob("route_probe") if path.is_file())
    lines = subprocess.run([probe], capture_output=True, text=True, check=True).stdout.splitlines()
    return [Route(*words[:3], words[3] == "1") for words in map(str.split, lines)]


@pytest.fixture
def document(server):
    return Document(server)

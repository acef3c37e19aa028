"""What the tests of keys, tenants and their objects share."""

import base64
import json

from support import wait_until


def key_for(server, tenant, *options, name="app"):
    """A client with a new key of that tenant."""
    made = server.airlock.cli("key", "create", name, "--tenant", tenant, *options, check=True)
    return server.client(made.stdout.strip())


def good(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def refusal(response, status, code, field=None):
    """Checks an error, and returns its message."""
    assert response.status_code == status, response.text
    error = response.json()
    assert error["code"] == code
    assert field is None or {"key": "field", "value": field} in error["details"], error
    return error["message"]


def finished(client, accepted):
    """Waits for the operation of a 202, and returns it."""
    path = f"/v1/operations/{good(accepted)['operation_id']}"
    return wait_until(
        lambda: (op := good(client.get(path)))["state"] not in ("queued", "running") and op, path
    )


def create(client, headers=None, **body):
    """The path of a new, running sandbox."""
    operation = finished(client, client.post("/v1/sandboxes", json=body, headers=headers))
    assert operation["state"] == "succeeded", operation
    return f"/v1/sandboxes/{operation['target_id']}"


def set_policy(client, sandbox, document):
    mode = {"mode": "set", "policy": document} if document else {"mode": "inherit_template_default"}
    return client.patch(sandbox, json={"network_policy": mode})


def output(client, sandbox, *command):
    """What a command prints."""
    accept = {"Accept": "text/event-stream"}
    stream = client.post(f"{sandbox}/commands", json={"command": command}, headers=accept)
    assert stream.is_success, stream.text
    events = [json.loads(line[5:]) for line in stream.text.splitlines() if line.startswith("data:")]
    chunks = [base64.b64decode(e["data_base64"]) for e in events if e["type"] == "stdout"]
    return b"".join(chunks).decode()


def status_of(client, sandbox, url):
    """The status that curl gets in the sandbox."""
    return int(output(client, sandbox, "curl", "-so", "/dev/null", "-w", "%{http_code}", url))


def every_item(client, path, limit=2):
    items, cursor = [], ""
    while cursor is not None:
        page = good(client.get(path, params={"limit": limit, "cursor": cursor}))
        items, cursor = items + page["data"], page["next_cursor"]
    return items


def import_template(airlock, name, tenant, text="content"):
    """A template with one file and no program, which is enough to start a sandbox."""
    folder = airlock.mkdir(f"{tenant}-{name.replace(':', '-')}")
    airlock.write(folder / "marker", text)
    airlock.cli("template", "import", name, folder, "--tenant", tenant, check=True)

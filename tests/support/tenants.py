"""What the tests of keys, tenants and their objects share."""


def key_for(server, tenant, *options, name="app"):
    """A client with a new key of that tenant."""
    return server.client(server.new_key(name, "--tenant", tenant, *options))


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


def create(server, client, headers=None, **body):
    """The path of a new, running sandbox."""
    operation = server.wait(client.post("/v1/sandboxes", json=body, headers=headers), client)
    assert operation["state"] == "succeeded", operation
    return f"/v1/sandboxes/{operation['target_id']}"


def set_policy(client, sandbox, document):
    mode = {"mode": "set", "policy": document} if document else {"mode": "inherit_template_default"}
    return client.patch(sandbox, json={"network_policy": mode})


def status_of(server, client, sandbox, url):
    """The status that curl gets in the sandbox."""
    curl = ["curl", "-so", "/dev/null", "-w", "%{http_code}", url]
    return int(server.run(sandbox.rpartition("/")[2], *curl, api=client).stdout)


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

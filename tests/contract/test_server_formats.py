"""What an earlier server stored still opens, whole."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

FIXTURES = Path(__file__).with_name("fixtures")
KEY = "e2b_" + "0" * 64  # of the tenant acme, in each of them


@pytest.mark.parametrize("dump", ["server-1.sql"])
def test_a_database_of_every_format_opens(airlock, serve, dump):
    airlock.home.mkdir(0o700)
    with contextlib.closing(sqlite3.connect(airlock.home / "server.db")) as database:
        database.executescript((FIXTURES / dump).read_text())
    server = serve()
    api = server.client(KEY)

    (sandbox,) = api.get("/v1/sandboxes").json()["data"]
    assert (sandbox["name"], sandbox["metadata"]) == ("kept", {"n": 1})
    path = f"/v1/sandboxes/{sandbox['id']}"
    policy = api.get(f"{path}/network-policy").json()
    assert policy["egress"]["allow"] == [{"domain": "a.example.com"}]
    assert [port["port"] for port in api.get(f"{path}/ports").json()["exposures"]] == [8000]
    (snapshot,) = api.get(f"{path}/snapshots").json()["data"]
    assert (snapshot["id"], snapshot["label"]) == (sandbox["last_snapshot_id"], "first")
    assert api.get("/v1/egress-profiles/docs").json()["allow"] == [{"domain": "b.example.com"}]
    assert api.post("/v1/sandboxes", json={"actions": ["other"]}).status_code == 403
    assert '"sandboxes":7' in airlock.cli("tenant", "list", "--json").stdout
    assert server.wait(api.delete(path), api)["state"] == "succeeded"
    assert server.create(api)

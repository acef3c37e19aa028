"""What a node must have before it is given sandboxes."""

import secrets

from support.fleet import Fleet


def test_a_node_without_the_master_key_does_not_join(airlock, postgres_store, s3_store):
    with Fleet(airlock, postgres_store, s3_store) as fleet:
        fleet.add("first")
        second = fleet.machine("second")
        serve = ["serve", "--listen", "127.0.0.1:0", "--node-listen", "127.0.0.1:0"]
        wrong = second.write(second.folder / "wrong.key", secrets.token_hex(32), 0o600)

        for key, cause in (wrong, "is not the one"), (second.folder / "absent.key", "is missing"):
            done = second.cli(*serve, env={"AIRLOCK_MASTER_KEY_FILE": str(key)})
            assert done.returncode == 1
            assert f"the master key {key} {cause}" in done.stderr
        assert list(fleet.list()) == ["first"]

        fleet.add("second")
        assert fleet.list()["second"]["state"] == "ready"

"""What the keeper of a server's sandbox does, seen through the API."""

from support.policies import policy


def test_a_service_has_none_of_the_guests_descriptors(server, small_template):
    path = f"/v1/sandboxes/{server.create(template=small_template, runtime='namespace')}"
    listing = server.api.post(f"{path}/files:list", json={"path": "/proc/self/fd"}).json()
    # The fourth is the folder that is being listed.
    assert [entry["name"] for entry in listing["entries"]] == ["0", "1", "2", "3"]


def test_local_commands_take_its_id_and_never_call_it_latest(server, airlock):
    sandbox = server.create()
    file = airlock.policy_file(policy())
    assert "no sandbox has run" in airlock.cli("policy", "set", "latest", file).stderr
    airlock.cli("policy", "set", sandbox, file, check=True)
    assert airlock.audit(sandbox, reason="policy 2 is in force")


def test_stats_count_what_a_memory_limit_counts(server):
    sandbox = server.create(resources={"memory_mib": 512})
    server.run(sandbox, "sh", "-c", "head -c 30000000 /dev/zero >/dev/shm/held")
    stats = server.api.get(f"/v1/sandboxes/{sandbox}/stats").json()
    # Where no cgroup can be had, there is no limit to report.
    assert stats["memory_max"] in (0, 512 << 20)
    assert stats["memory_current"] > (30_000_000 if stats["memory_max"] else 0)

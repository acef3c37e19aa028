"""Under root, no two tenants' sandboxes have the same ids on the host."""

import pytest

from support.tenants import create, key_for

# Their hashes agree, so the search for a range starts at the same one.
ALIKE = ("aat", "aqa")


@pytest.mark.as_root
def test_tenants_whose_names_collide_have_distinct_ranges(server):
    maps = []
    for number, tenant in enumerate([*ALIKE, ALIKE[0]]):
        client = key_for(server, tenant, name=f"key-{number}")
        sandbox = create(server, client, template="host").rpartition("/")[2]
        maps.append(server.run(sandbox, "cat", "/proc/self/uid_map", api=client).stdout)
    assert maps[0] == maps[2] != maps[1]

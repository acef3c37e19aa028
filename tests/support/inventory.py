"""A home folder and a project of the test's own making, for `airlock inventory` to search."""

import json
import textwrap
from pathlib import Path

STAND_IN = "sk_airlock_placeholder"


def plant(folder, files):
    """Writes each file. Text is dedented."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)


def inventory(airlock, *args, env=None, **keywords):
    """Never reads this machine's own git settings."""
    return airlock.cli(
        "inventory", *args, env={"GIT_CONFIG_NOSYSTEM": "1", **(env or {})}, **keywords
    )


def findings(airlock, *args, **keywords):
    lines = inventory(airlock, "--json", *args, check=True, **keywords).stdout.splitlines()
    return [json.loads(line) for line in lines]


def imported(airlock, *choices, **keywords):
    options = [word for choice in choices for word in ("--import", choice)]
    return inventory(airlock, *options, **keywords)

"""The OpenAPI document against the route table and the running server, and the examples."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from openapi_spec_validator import validate

from support import PATIENCE, machine
from support.fixtures_routes import Belongings
from support.tenants import good

EXAMPLES = Path(__file__).parents[3] / "examples/api"
SECURITY = {"public": [], "key": [{"key": []}], "attach": [{"attachToken": []}]}
# For a longer search by hand: FUZZ_SECONDS=600, and pytest's --timeout=0.
FUZZ_SECONDS = os.environ.get("FUZZ_SECONDS")
SHORT = ["--phases", "examples,fuzzing", "--max-examples", "10", "--seed", "1"]
LONG = ["--max-time", FUZZ_SECONDS, "--continue-on-failure"]


def test_the_document_is_valid_under_each_of_its_names(server, document):
    validate(document.json)
    for name in ("/openapi.json", "/openapi-m1.json", "/openapi-full.json"):
        assert good(server.client("no key").get(name)) == document.json


def test_the_document_and_the_route_table_agree(routes, document):
    described = set()
    for route in routes:
        entries = document.describing(route)
        assert entries, f"{route} is not in the document"
        for method, path, operation in entries:
            described.add((method, path))
            headers = document.parameters(operation, "header")
            keyed = any(h["name"] == "Idempotency-Key" and h.get("required") for h in headers)
            assert keyed == route.keyed, route
            security = operation.get("security", document.json["security"])
            assert security[:1] == SECURITY[route.access], route
    assert described == set(document.operations)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ([sys.executable, "sandbox.py"], "hello from airlock\nexit code 0\n"),
        (["node", "task.mjs"], "the total is 42\n"),
        (["sh", "task.sh"], '"output":42'),
    ],
)
def test_an_example_runs(server, airlock, command, expected):
    env = airlock.env | {"AIRLOCK_URL": server.url, "AIRLOCK_API_KEY": server.key}
    result = subprocess.run(
        command, cwd=EXAMPLES, env=env, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert expected in result.stdout


@pytest.mark.timeout(600 + 2 * int(FUZZ_SECONDS or 0))
def test_schemathesis_finds_no_server_error(server, airlock, tmp_path):
    machine.need_own_network()  # it makes up hosts and URLs
    mine = Belongings(server, "fuzz")
    given = {"url": server.url, "key": mine.key, "token": mine.token, "ids": mine.ids}
    env = airlock.env | {
        "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schemathesis_hooks.py")),
        "BELONGINGS": json.dumps(given),
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += ["--generation-with-security-parameters", "false", "--no-shrink", "--no-color"]
    command += ["--checks", "not_a_server_error,response_schema_conformance"]
    command += ["--suppress-health-check", "all", "--request-timeout", str(PATIENCE)]
    command += LONG if FUZZ_SECONDS else SHORT
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

    answers = [(r["method"], r.get("route"), r["status"]) for r in server.log("request")]
    assert [answer for answer in answers if answer[2] >= 500] == []
    served = {answer[:2] for answer in answers if answer[2] < 300}
    print(f"{len(answers)} requests; {len(served)} routes served")
    assert len(served) >= 25, "too few requests got past the checks of their ids and fields"

"""Gives most of schemathesis' requests the ids of real objects, so that they reach the handlers."""

import json
import os
import random
import uuid

import httpx
import schemathesis

GIVEN = json.loads(os.environ["BELONGINGS"])
API = httpx.Client(
    base_url=GIVEN["url"], headers={"Authorization": f"Bearer {GIVEN['key']}"}, trust_env=False
)
CHANCE = random.Random(1)
ONE = "/v1/sandboxes/{sandbox_id}"
# These would end what the other requests need, so each gets a sandbox to itself.
DESTRUCTIVE = {"deleteSandbox", "killSandbox", "setSandboxTimeout", "updateSandbox"}


def call(method, path):
    return API.request(method, path, headers={"Idempotency-Key": str(uuid.uuid4())}, timeout=60)


def attach_token():
    """A new one, as other requests void the old. The session may have been ended too."""
    path = (ONE + "/sessions/{session_id}:token").format(**GIVEN["ids"])
    return (call("POST", path).json().get("attach") or {}).get("token", GIVEN["token"])


def never_ends(case):
    answer = case.operation.definition.raw["responses"].get("200", {})
    return list(answer.get("content", {})) == ["text/event-stream"]


@schemathesis.hook
def before_call(ctx, case, kwargs):
    parameters = case.path_parameters or {}
    if never_ends(case):
        parameters |= {name: f"{value}0" for name, value in parameters.items()}
    elif case.operation.definition.raw.get("operationId") in DESTRUCTIVE:
        parameters["sandbox_id"] = call("POST", "/v1/sandboxes").json()["sandbox_id"]
    elif CHANCE.random() < (0.05 if case.method.upper() == "DELETE" else 0.85):
        parameters |= {name: GIVEN["ids"][name] for name in parameters if name in GIVEN["ids"]}
    attaches = case.path.startswith("/v1/sessions/") and not never_ends(case)
    case.headers["Authorization"] = f"Bearer {attach_token() if attaches else GIVEN['key']}"
    # It tends to repeat a key, which would make most requests conflicts.
    if "Idempotency-Key" in case.headers and CHANCE.random() < 0.85:
        case.headers["Idempotency-Key"] = str(uuid.uuid4())


@schemathesis.hook
def after_call(ctx, case, response):
    if case.operation.definition.raw.get("operationId") in DESTRUCTIVE:
        call("DELETE", ONE.format(**case.path_parameters))
    elif case.path == "/v1/sandboxes" and response.status_code == 202:
        call("DELETE", ONE.format(**response.json()))

"""Creates a sandbox, streams a command's output and deletes it, with the standard library alone.

AIRLOCK_API_KEY=$(airlock key create example) python3 sandbox.py
"""

import base64
import json
import os
import sys
import uuid
from http.client import HTTPResponse
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = os.environ.get("AIRLOCK_URL", "http://127.0.0.1:8080")
KEY = os.environ["AIRLOCK_API_KEY"]


def call(method: str, path: str, body: object = None, accept: str = "*/*") -> HTTPResponse:
    headers = {
        "Authorization": f"Bearer {KEY}",
        "Idempotency-Key": str(uuid.uuid4()),
        "Content-Type": "application/json",
        "Accept": accept,
    }
    data = None if body is None else json.dumps(body).encode()
    try:
        response: HTTPResponse = urlopen(Request(URL + path, data, headers, method=method))
    except HTTPError as error:
        sys.exit(json.load(error)["message"])
    return response


sandbox = "/v1/sandboxes/" + json.load(call("POST", "/v1/sandboxes", {}))["sandbox_id"]
try:
    # A command waits for its sandbox to start.
    command = {"command": ["sh", "-c", "echo hello from $(hostname)"]}
    for line in call("POST", f"{sandbox}/commands", command, accept="text/event-stream"):
        if not line.startswith(b"data:"):
            continue
        event = json.loads(line[5:])
        if event["type"] in ("stdout", "stderr"):
            sys.stdout.buffer.write(base64.b64decode(event["data_base64"]))
        elif event["type"] == "process_exited":
            sys.stdout.buffer.write(b"exit code %d\n" % event["exit_code"])
finally:
    call("DELETE", sandbox)

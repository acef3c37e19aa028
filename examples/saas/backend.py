"""A SaaS backend that runs its customers' code, and keeps the payment key to itself.

usage: backend.py PORT

    POST /run/CUSTOMER   runs the body, Python code, for that customer
    POST /airlock        where airlock sends that code's host actions

It reads AIRLOCK_URL, AIRLOCK_API_KEY, WEBHOOK_SECRET, PAYMENTS_URL and PAYMENTS_KEY. A real one
would take CUSTOMER from a login.
"""

import base64
import hmac
import json
import os
import sys
import time
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

TOLERANCE_SECONDS = 300

Answer = tuple[int, Any]


def call(url: str, key: str, body: object = None) -> Answer:
    data = None if body is None else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    try:
        with urlopen(Request(url, data, headers)) as response:
            return response.status, json.load(response)
    except HTTPError as error:
        return error.code, {"error": error.read().decode(errors="replace")}


def run(customer: str, code: str) -> Answer:
    """The key supplies the actions and the webhook's URL."""
    task = {
        "code": code,
        "args": {"customer": customer},
        "metadata": {"customer": customer},
        "timeout": 30,
    }
    return call(f"{os.environ['AIRLOCK_URL']}/api/tasks", os.environ["AIRLOCK_API_KEY"], task)


def is_from_airlock(headers: Message, body: bytes) -> bool:
    """Any Standard Webhooks library does the same."""
    secret = base64.b64decode(os.environ["WEBHOOK_SECRET"].removeprefix("whsec_"))
    sent = headers.get("webhook-timestamp", "")
    mac = hmac.digest(secret, f"{headers['webhook-id']}.{sent}.".encode() + body, "sha256")
    signatures = headers.get("webhook-signature", "").encode().split()
    return (
        any(hmac.compare_digest(b"v1," + base64.b64encode(mac), s) for s in signatures)
        and abs(time.time() - int(sent)) < TOLERANCE_SECONDS
    )


def act(event: dict[str, Any]) -> Answer:
    """`data` is the code's word, and `metadata` our own."""
    customer = event["metadata"]["customer"]
    if event["action"] != "get_balance":
        return 400, {"error": "no such action"}
    if event["data"].get("customer") != customer:
        return 403, {"error": "that is another customer"}
    url = f"{os.environ['PAYMENTS_URL']}/v1/customers/{quote(customer, safe='')}"
    status, record = call(url, os.environ["PAYMENTS_KEY"])
    if status != 200:
        return 502, {"error": f"the payment API answered {status}"}
    return 200, {"balance": record["balance"], "currency": record["currency"]}


class Handler(BaseHTTPRequestHandler):
    def answer(self, body: bytes) -> Answer:
        if self.path.startswith("/run/"):
            return run(self.path.removeprefix("/run/"), body.decode())
        if self.path != "/airlock":
            return 404, {"error": "no such route"}
        if not is_from_airlock(self.headers, body):
            return 401, {"error": "bad signature"}
        return act(json.loads(body))

    def do_POST(self) -> None:
        status, value = self.answer(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode() + b"\n")


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()

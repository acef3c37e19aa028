"""Vendors' own SDKs, unmodified, against local stand-ins that repeat the key to them."""

import json
from pathlib import Path

import pytest

from security import canary_search
from support import canary
from support.messages import Response


def events(*pairs):
    body = (f"event: {name}\ndata: {json.dumps(data)}\n\n".encode() for name, data in pairs)
    return Response(body, headers={"content-type": "text/event-stream"})


def openai(request):
    words = ["got ", request.headers.get("authorization")]
    return events(*(("chunk", {"choices": [{"delta": {"content": word}}]}) for word in words))


def anthropic(request):
    words = ["got ", request.headers.get("x-api-key")]
    deltas = [{"index": 0, "delta": {"type": "text_delta", "text": word}} for word in words]
    return events(*(("content_block_delta", {"type": "content_block_delta"} | d) for d in deltas))


def stripe(request):
    name = f"got {request.headers.get('authorization')}"
    return Response(json.dumps({"id": "cus_1", "object": "customer", "name": name}))


CALLS = {
    openai: """
import openai
stream = openai.OpenAI().chat.completions.create(model="m", messages=[], stream=True)
answer = "".join(chunk.choices[0].delta.content for chunk in stream)
""",
    anthropic: """
import anthropic
stream = anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=[], stream=True)
answer = "".join(event.delta.text for event in stream)
""",
    stripe: """
import os, stripe
answer = stripe.StripeClient(os.environ["STRIPE_API_KEY"]).v1.customers.create({"name": "Ada"}).name
""",
}


@pytest.mark.parametrize("vendor", CALLS, ids=lambda vendor: vendor.__name__)
def test_an_sdk_uses_a_key_that_never_enters(airlock, origins, vendor):
    name, decoy = vendor.__name__, canary()
    api = origins.https(f"api.{name}.com", vendor)
    key = airlock.secret(name)
    sandbox = airlock.start("--with", name, "--env", f"DECOY={decoy}")
    sandbox.eval(CALLS[vendor])
    assert key in str(api.last.headers)
    assert sandbox.eval("answer").replace("Bearer ", "") == "got " + "*" * len(key)
    sandbox.eval(Path(canary_search.__file__).read_text())
    assert sandbox.eval("in_every_process(in_memory) | in_files('/')") == {decoy}

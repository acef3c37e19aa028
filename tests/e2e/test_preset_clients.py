"""GitLab's, Slack's and Gemini's usual clients, against stand-ins that repeat the key to them."""

import json

import pytest

from support import canary
from support.absence import canaries_in
from support.messages import Response

GEMINI = "generativelanguage.googleapis.com"


def as_json(value):
    return Response(json.dumps(value), headers={"content-type": "application/json"})


def gitlab(request):
    return as_json({"id": 1, "name": request.headers.get("authorization")})


def slack(request):
    return as_json({"ok": True, "message": {"text": request.headers.get("authorization")}})


def gemini(request):
    parts = [{"text": request.headers.get("x-goog-api-key")}]
    event = f"data: {json.dumps({'candidates': [{'content': {'parts': parts}}]})}\r\n\r\n"
    return Response(event, headers={"content-type": "text/event-stream"})


CLIENTS = {
    gitlab: (
        "gitlab.com",
        """
        import gitlab, os
        client = gitlab.Gitlab(private_token=os.environ["GITLAB_TOKEN"])
        ask = lambda: client.projects.get("group/project").name
        mints = [lambda: client.personal_access_tokens.rotate("self")]
        """,
    ),
    slack: (
        "slack.com",
        """
        import os, slack_sdk
        client = slack_sdk.WebClient(os.environ["SLACK_BOT_TOKEN"])
        ask = lambda: client.chat_postMessage(channel="C1", text="hi")["message"]["text"]
        mints = []
        """,
    ),
    gemini: (
        GEMINI,
        """
        from google import genai
        client = genai.Client()
        ask = lambda: next(client.models.generate_content_stream(model="m", contents="hi")).text
        others = [genai.Client(http_options={"api_version": v}) for v in ("v1alpha", "v1beta")]
        mints = [each.auth_tokens.create for each in (client, *others)]
        """,
    ),
}

FAILURE = """
    def failure(call):
        try:
            call()
        except Exception as error:
            return f"{error} {getattr(error, 'response_body', '')}"
"""


@pytest.mark.parametrize("vendor", CLIENTS, ids=lambda vendor: vendor.__name__)
def test_a_client_uses_a_key_that_never_enters(airlock, origins, vendor):
    name, decoy, (host, source) = vendor.__name__, canary(), CLIENTS[vendor]
    api, key = origins.https(host, vendor), airlock.secret(name)
    sandbox = airlock.start("--with", name, "--env", f"DECOY={decoy}")
    sandbox.eval(source)
    sandbox.eval(FAILURE)
    assert sandbox.eval("ask()").removeprefix("Bearer ") == "*" * len(key)
    assert key in str(api.last.headers)
    assert "placeholder" not in repr(api.last)
    assert canaries_in(sandbox) == {decoy}

    for error in sandbox.eval("[failure(mint) for mint in mints]"):
        assert "the policy denies" in str(error)
    airlock.cli("secret", "rm", name, check=True)
    assert f"the secret {name} is not set" in sandbox.eval("failure(ask)")
    assert len(api.requests) == 1
    sandbox.stop()
    (record,) = airlock.audit(kind="http", verdict="allow")
    assert (record["secret"], record["scrubbed"]) == (name, 1)

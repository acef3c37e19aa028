"""Stand-ins for two model APIs, which play a script of tool calls and then say DONE."""

import json

from support.messages import Response

DONE = "The script has ended."
USAGE = {"input_tokens": 1, "output_tokens": 1}


def _events(*events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Response(text, headers={"content-type": "text/event-stream"})


def anthropic(calls):
    """The Messages API. Each call is a tool's name and its input."""

    def handler(request):
        if request.path != "/v1/messages":
            return Response("{}", 404)
        asked = json.loads(request.body)
        step = sum(message["role"] == "assistant" for message in asked["messages"])
        if asked.get("tools") and step < len(calls):
            name, given = calls[step]
            block = {"type": "tool_use", "id": f"toolu_{step}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
            reason = "tool_use"
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
            reason = "end_turn"
        message = {"id": f"msg_{step}", "type": "message", "role": "assistant", "content": []}
        return _events(
            {
                "type": "message_start",
                "message": message | {"model": asked["model"], "usage": USAGE},
            },
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": USAGE},
            {"type": "message_stop"},
        )

    return handler


def openai(calls):
    """The Responses API, likewise."""

    def handler(request):
        if request.path != "/v1/responses":
            return Response("{}", 404)
        history = json.loads(request.body)["input"]
        step = sum(item.get("type") == "function_call_output" for item in history)
        if step < len(calls):
            name, given = calls[step]
            item = {"type": "function_call", "call_id": f"call_{step}", "name": name}
            item["arguments"] = json.dumps(given)
        else:
            item = {"type": "message", "role": "assistant", "id": "msg"}
            item["content"] = [{"type": "output_text", "text": DONE}]
        response = {"id": f"resp_{step}", "usage": USAGE | {"total_tokens": 2}}
        return _events(
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        )

    return handler

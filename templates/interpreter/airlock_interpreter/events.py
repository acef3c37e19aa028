"""A kernel's messages, as the events that E2B's SDKs read."""

import re
from typing import Any

Event = dict[str, Any]

DATA_TYPE = "application/vnd.airlock.table+json"
CHART_TYPE = "application/vnd.airlock.chart+json"
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    DATA_TYPE: "data",
    CHART_TYPE: "chart",
}
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def error(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def result(bundle: dict[str, Any], main: bool) -> Event:
    event: Event = {"type": "result", "is_main_result": main, "extra": {}}
    for kind, value in bundle.items():
        if kind in FORMATS:
            event[FORMATS[kind]] = value
        else:
            event["extra"][kind] = value
    text = event.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        event["text"] = text[1:-1]
    return event


def translate(message: dict[str, Any]) -> Event | None:
    content = message["content"]
    match message["msg_type"]:
        case "stream":
            when = message["header"].get("date")
            return {"type": content["name"], "text": content["text"], "timestamp": when}
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "execute_result":
            return result(content["data"], main=True)
        case "display_data" | "update_display_data":
            return result(content["data"], main=False)
        case "error":
            traceback = COLOUR.sub("", "\n".join(content["traceback"]))
            return error(content["ename"] or "Error", content["evalue"], traceback)
    return None

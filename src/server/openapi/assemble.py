"""Joins the fragments of the OpenAPI document, and writes it as a C array.

usage: assemble.py VERSION OUTPUT FRAGMENT...

A fragment is part of an OpenAPI 3.0 document, in which these may be short:

    {"$ref": "Sandbox"}               a schema among the components
    {"x-page-of": "Sandbox"}          the schema of a page of those
    "parameters": ["limit"]           parameters among the components
    "requestBody": "CreateSandbox"    a required JSON body with that schema
    "responses": {"200": "Sandbox"}   a JSON response; "" for none

Each operation gets its fragment's name as tag, the parameters that its path names, and the
flat error as default response, unless it has them.
"""

import json
import re
import sys
from http import HTTPStatus
from pathlib import Path
from typing import Any

Object = dict[str, Any]


def join(into: Object, part: Object, where: str) -> None:
    for key, value in part.items():
        if key not in into:
            into[key] = value
        elif isinstance(value, dict):
            join(into[key], value, f"{where}/{key}")
        else:
            sys.exit(f"{where}/{key} is defined twice")


def json_content(schema: str) -> Object:
    return {"content": {"application/json": {"schema": {"$ref": schema}}}}


def response(status: str, short: str | Object) -> Object:
    if not isinstance(short, str):
        return short
    phrase = "An error" if status == "default" else HTTPStatus(int(status)).phrase
    return {"description": phrase} | (json_content(short) if short else {})


def expand(path: str, operation: Object, tag: str) -> None:
    given = operation.get("parameters", [])
    spelled_out = [p["name"] for p in given if isinstance(p, dict)]
    from_path = [name for name in re.findall(r"{(\w+)}", path) if name not in spelled_out]
    operation["parameters"] = [
        {"$ref": f"#/components/parameters/{p}"} if isinstance(p, str) else p
        for p in from_path + given
    ]
    if isinstance(operation.get("requestBody"), str):
        operation["requestBody"] = {"required": True} | json_content(operation["requestBody"])
    responses = operation["responses"]
    responses.setdefault("default", "Error")
    operation["responses"] = {status: response(status, r) for status, r in responses.items()}
    operation.setdefault("tags", [tag])


def page_of(schema: str) -> Object:
    data = {"type": "array", "items": {"$ref": schema}}
    properties = {"data": data, "next_cursor": {"type": "string", "nullable": True}}
    return {"type": "object", "required": ["data"], "properties": properties}


def resolve(node: Any, document: Object) -> None:
    """Spells out each reference, and checks that it leads somewhere."""
    if isinstance(node, dict) and "x-page-of" in node:
        node |= page_of(node.pop("x-page-of"))
    if isinstance(node, dict) and "$ref" in node:
        if not node["$ref"].startswith("#"):
            node["$ref"] = "#/components/schemas/" + node["$ref"]
        kind, name = node["$ref"].split("/")[-2:]
        if name not in document["components"][kind]:
            sys.exit(f"{node['$ref']} is not defined")
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            resolve(child, document)


def assemble(version: str, fragments: list[Path]) -> Object:
    document: Object = {"openapi": "3.0.3", "info": {"version": version}}
    for file in fragments:
        fragment = json.loads(file.read_text(encoding="utf-8"))
        for path, operations in fragment.get("paths", {}).items():
            for operation in operations.values():
                expand(path, operation, file.stem)
        join(document, fragment, file.name)
    resolve(document, document)
    return document


def main() -> None:
    version, output, *fragments = sys.argv[1:]
    text = json.dumps(assemble(version, [Path(f) for f in fragments]), separators=(",", ":"))
    Path(output).write_text(
        '#include "server/openapi/document.h"\n'
        f"static const uint8_t text[] = {{{','.join(map(str, text.encode()))}}};\n"
        "const struct slice openapi_document = {text, sizeof(text)};\n"
    )


if __name__ == "__main__":
    main()

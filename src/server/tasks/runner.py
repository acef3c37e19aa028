"""Runs a task's Python code. The task comes as JSON on standard input; see language.h."""

import json
import linecache
import os
import sys
import types

TASK_FILE = "task.py"
TOP_LEVEL_AWAIT = 0x2000  # ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, without the cost of importing ast
VARARGS = 0x4  # inspect.CO_VARARGS, likewise
RETRIES = 300
RETRY_SECONDS = 0.1
TOO_MANY = 429
OK = 200


class HostRequestError(Exception):
    """A host action was refused, or has failed."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def post(body: bytes) -> "tuple[int, bytes]":
    import http.client

    connection = http.client.HTTPConnection("airlock.internal")
    try:
        connection.request("POST", "/actions", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read()
    except (OSError, http.client.HTTPException) as error:
        raise HostRequestError(f"no answer from airlock.internal: {error}") from None
    finally:
        connection.close()


def host_request(request: object) -> object:
    """Has the application carry out request["action"], and returns its result."""
    import time

    body = json.dumps(request, allow_nan=False).encode()
    for _ in range(RETRIES):
        status, answer = post(body)
        if status != TOO_MANY:  # which was not delivered
            break
        time.sleep(RETRY_SECONDS)
    if status != OK:
        raise HostRequestError(json.loads(answer)["reason"], status)
    return json.loads(answer)


def settle(value: object) -> object:
    if not isinstance(value, types.CoroutineType):
        return value
    import asyncio

    return asyncio.run(value)


def plain(value: object) -> object:
    """The nearest that JSON has."""
    if isinstance(value, (set, frozenset)):
        return list(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    return str(value)


def save(value: object, path: str) -> None:
    text = json.dumps(value, default=plain)
    finite = json.loads(text, parse_constant=lambda _: None)
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        json.dump(finite, file, ensure_ascii=False, separators=(",", ":"))


def report(error: BaseException) -> None:
    """Prints a traceback that begins and ends in the task's own lines."""
    import traceback

    summary = traceback.TracebackException.from_exception(error)
    files = [frame.filename for frame in summary.stack]
    del summary.stack[: files.index(TASK_FILE) if TASK_FILE in files else len(files)]
    summary.stack[:] = [frame for frame in summary.stack if frame.filename != "<string>"]
    print("".join(summary.format()), end="", file=sys.stderr)


def takes_nothing(function: object) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and code.co_argcount == 0 and not code.co_flags & VARARGS


def run(code: str, entrypoint: str, args: object, scope: "dict[str, object]") -> None:
    linecache.cache[TASK_FILE] = (len(code), None, code.splitlines(keepends=True), TASK_FILE)
    settle(eval(compile(code, TASK_FILE, "exec", TOP_LEVEL_AWAIT), scope))
    if not entrypoint:
        return
    function = scope.get(entrypoint)
    if not callable(function):
        sys.exit(f"the code defines no function {entrypoint}, which is the entrypoint")
    scope["output"] = settle(function() if takes_nothing(function) else function(args))


def main() -> None:
    task = json.loads(sys.stdin.buffer.read())
    path, pid = sys.argv.pop(), os.getpid()
    sys.argv[0] = TASK_FILE
    # With an entry point the code is a library, whose `if __name__ == "__main__"` must not run.
    module = types.ModuleType("task" if task["entrypoint"] else "__main__")
    scope = vars(module)
    scope.update(args=task["args"], host_request=host_request, HostRequestError=HostRequestError)
    sys.modules["airlock_runner"] = sys.modules["__main__"]
    sys.modules[module.__name__] = module
    try:
        try:
            run(task["code"], task["entrypoint"], task["args"], scope)
        finally:
            if "output" in scope and os.getpid() == pid:
                save(scope["output"], path)
    except Exception as error:
        report(error)
        sys.exit(1)


main()

"""What a task's code sees, and what becomes its output."""

import json
import math

import pytest

from support import machine, tasks

ARGS = {"n": 21, "text": 'it\'s "$HOME" `id` \\ \n é \U0001f600'}

OUTPUTS = {
    "python": [
        ("output = args", None, ARGS),
        ("print('a'); print('b')", None, "a\nb\n"),
        ("print('a'); output = None", None, None),
        ("import sys; output = 1; sys.exit(0); output = 2", None, 1),
        ("import asyncio; output = await asyncio.sleep(0, 5)", None, 5),
        ("if __name__ == '__main__': output = 'main'", None, "main"),
        ("import math; output = math.factorial(30)", None, math.factorial(30)),
        (
            "import datetime as d; output = [{1}, b'a', d.date(2000, 1, 2), 1e999, '\\ud800']",
            None,
            [[1], "a", "2000-01-02", None, "?"],
        ),
        ("import os, sys; os.close(1); output = sys.stdin.read()", None, ""),
        ("output = 0\ndef f(a): return a['n'] * 2\nif __name__ == '__main__': 1 / 0", "f", 42),
        ("import dataclasses as d\ndef f(): return d.make_dataclass('A', 'x')(1)", "f", {"x": 1}),
        ("async def f(a): return a['n']", "f", 21),
    ],
    "javascript": [
        ("const output = args", None, ARGS),
        ("let output = 1; output++ // no line end", None, 2),
        ("var output = require('path').basename('/a/b')", None, "b"),
        ("output = (await import('node:os')).EOL", None, "\n"),
        ("console.log('a')", None, "a\n"),
        ("let output; setTimeout(() => output = 'late', 10)", None, "late"),
        ("const output = Promise.resolve([new Set([1]), 2n])", None, [[1], "2"]),
        ("const args = 3, output = args; process.exit()", None, 3),
        ("import { basename } from 'path'; const output = basename('/c') + args.n", None, "c21"),
        ("function f(a) { return a.n * 2 }", "f", 42),
        ("setInterval(() => {}, 1000); const f = async (a) => a.n", "f", 21),
        ("exports.f = () => {}", "f", None),
        ("export function f(a) { return a.n }", "f", 21),
    ],
    "shell": [
        ("echo 'a'; cat", None, "a\n"),
        ("echo a; output=$(echo b); exit 0", None, "b"),
        ("trap 'echo bye' EXIT; output=b", None, "b"),
        ('f() { echo "${1%%,*}"; }', "f", '{"n":21\n'),
    ],
}


@pytest.fixture(params=OUTPUTS)
def language(request):
    if request.param == "javascript":
        machine.need("node")
    return request.param


def test_outputs(server, language):
    for code, entrypoint, expected in OUTPUTS[language]:
        fields = {"language": language, "args": ARGS, "entrypoint": entrypoint}
        assert tasks.output(server.api, code, **fields) == expected, code


def test_a_shell_gets_its_arguments_as_json(server):
    assert json.loads(tasks.output(server.api, "output=$args", language="shell", args=ARGS)) == ARGS


def test_what_is_printed_is_never_taken_for_the_result(server, language):
    code = {
        "python": "import sys; print('{\"output\": 1}'); print('e', file=sys.stderr); output = 'r'",
        "javascript": "console.log('{\"output\": 1}'); console.error('e'); output = 'r'",
        "shell": "echo '{\"output\": 1}'; echo e >&2; output=r",
    }[language]
    result = tasks.run(server.api, code, language=language)
    assert (result["output"], result["stdout"], result["stderr"]) == ("r", '{"output": 1}\n', "e\n")


def test_neither_code_nor_arguments_are_in_an_argv(server, language):
    everything = "cat /proc/[0-9]*/cmdline /proc/self/environ"
    run = "require('child_process').execSync"
    code = {
        "python": f"import os; os.system('{everything}') # in-the-code",
        "javascript": f"console.log('' + {run}('{everything}')) // in-the-code",
        "shell": f"{everything} # in-the-code",
    }[language]
    seen = tasks.run(server.api, code, language=language, args=["in-the-args"])["stdout"]
    assert "PATH=" in seen and "in-the-code" not in seen and "in-the-args" not in seen


FAILURES = {
    "python": [
        ("x = 1\ndef f():\n    x / 0\nf()", ['"task.py", line 3, in f\n    x / 0', "ZeroDivision"]),
        ("x = 1\nx = = 2", ['"task.py", line 2', "SyntaxError"]),
        (
            "0\nhost_request({'action': 'a'})",
            ['"task.py", line 2', "Error: this sandbox has no host"],
        ),
    ],
    "javascript": [
        ("0\nfunction f() {\n  null.x }\nf()", ["TypeError", "task.js:3"]),
        ("0\nlet x = = 2", ["task.js:2\nlet x = = 2", "SyntaxError"]),
        ("await host_request({action: 'a'})", ["HostRequestError: this sandbox has no host"]),
        ("setTimeout(() => { throw new Error('late') })", ["Error: late", "task.js:1"]),
        ("await new Promise(() => {})", ["nothing will settle"]),
    ],
    "shell": [
        ("true\nnothing-so-named || exit 1", ["2: nothing-so-named"]),
        ('host_request \'{"action": "a"}\'', ["this sandbox has no host actions"]),
    ],
}


def test_a_failure_shows_the_tasks_own_lines(server, language):
    for code, signs in FAILURES[language]:
        result = tasks.run(server.api, code, language=language)
        assert result["exit_code"] == 1, result
        for sign in signs:
            assert sign in result["stderr"], result["stderr"]
        assert not any(ours in result["stderr"] for ours in ("<string>", "[eval]", "name$"))
    result = tasks.run(server.api, "", language=language, entrypoint="absent")
    assert result["exit_code"] == 1 and "defines no function absent" in result["stderr"]


def test_a_missing_interpreter_is_named(server):
    response = tasks.post(server.api, "output = 1", env={"PATH": "/nowhere"})
    assert response.status_code == 412
    assert "the template has no python3" in response.json()["message"]
    assert not tasks.sandboxes(server.api)

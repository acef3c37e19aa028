"""State, variables, contexts, interruption and recovery."""

import contextlib

from e2b_code_interpreter import Sandbox

box = Sandbox.create(envs={"KEPT": "sandbox's", "PYTHONPATH": "/opt/mine"})


def text(code, **options):
    execution = box.run_code(code, **options)
    assert execution.error is None, execution.error
    return execution.text


def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except Exception as error:
        return str(error)
    raise AssertionError("it was accepted")


class Enough(Exception):
    pass


def leave(_):
    raise Enough


text("import os, time; x = 1")
assert box.run_code("x += 1; x").execution_count == 2
assert text("x, os.getcwd(), os.getuid()") == "(2, '/home/user', 0)"
assert "/opt/mine" in text("os.environ['PYTHONPATH']")

run = box.run_code("import sys; print('é😀' * 50000); print('no', file=sys.stderr); 1 / 0")
assert ("".join(run.logs.stdout), run.logs.stderr) == ("é😀" * 50000 + "\n", ["no\n"])
assert (run.error.name, run.error.value) == ("ZeroDivisionError", "division by zero")
assert "1 / 0" in run.error.traceback and "\x1b" not in run.error.traceback
assert box.run_code("input()").error.name == "StdinNotImplementedError"

awkward = "a'b\"c\\d\n$(e) `f` \t\x03é😀" + "long" * 2000
assert text(f"os.environ['KEPT'] == {awkward!r}", envs={"KEPT": awkward, "ONCE": "1"}) == "True"
assert text("os.environ['KEPT'] == \"sandbox's\", os.getenv('ONCE')") == "(True, None)"
box.run_code('printf %s "$ONCE" >once', language="bash", envs={"ONCE": awkward})
assert box.files.read("once") == awkward
assert "env_vars" in refusal(box.run_code, "1", envs={"A=B": "1"})

# Output comes while the cell runs, and a caller who leaves interrupts it.
with contextlib.suppress(Enough):
    box.run_code("print('begun', flush=True); time.sleep(3600); x = 0", on_stdout=leave)
assert text("x") == "2"

other = box.create_code_context(cwd="/tmp")
assert text("import os; y = 1; os.getcwd(), 'x' in dir()", context=other) == "('/tmp', False)"
assert box.list_code_contexts()[-1].id == other.id
box.restart_code_context(other)
assert text("import os; os.getcwd(), 'y' in dir()", context=other) == "('/tmp', False)"
run = box.run_code(
    "import time; print(flush=True); time.sleep(3600)",
    context=other,
    on_stdout=lambda _: box.remove_code_context(other),
)
assert "removed" in run.error.value
assert "not found" in refusal(box.run_code, "1", context=other)
assert "no folder /none" in refusal(box.create_code_context, cwd="/none")
assert "must be one of" in refusal(box.run_code, "1", language="cobol")
assert "no kernel called ir" in box.run_code("1", language="r").error.value

assert "has exited" in box.run_code("os._exit(1)").error.value
assert text("import os; 'x' in dir()") == "False"
box.commands.run(f"kill -9 {text('os.getppid()')}", user="root")
box.commands.run("while curl -s localhost:49999/health; do sleep 0.1; done")
assert text("6 * 7") == "42"

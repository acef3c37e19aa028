"""The code interpreter, through the real SDKs. The longer scripts are in interpreter/."""

from pathlib import Path

import pytest

from support import PATIENCE, kernel

SCRIPTS = Path(__file__).parent / "interpreter"
LONG = {"timeout": 10 * PATIENCE}

pytestmark = pytest.mark.timeout(20 * PATIENCE)


@pytest.mark.as_root
@pytest.mark.parametrize(("pair", "script"), [("old", "contexts"), ("new", "results")])
def test_python(interpreter_template, e2b, pair, script):
    e2b.python(pair, SCRIPTS / f"{script}.py", **LONG)


@pytest.mark.as_root
def test_async_python(interpreter_template, e2b, sdk):
    script = """
        import asyncio
        from e2b_code_interpreter import AsyncSandbox

        async def main():
            box = await AsyncSandbox.create()
            await box.run_code("order = []")
            cell = "import time; order.append(%d); time.sleep(0.05); order.append(%d)"
            await asyncio.gather(*(box.run_code(cell % (n, n)) for n in range(3)))
            assert (await box.run_code("order[::2] == order[1::2], len(order)")).text == "(True, 6)"

            await box.pause()
            box = await AsyncSandbox.connect(box.sandbox_id)
            assert (await box.run_code("len(order)")).text == "6"

        asyncio.run(main())
    """
    e2b.python(sdk, script, **LONG)


@pytest.mark.as_root
def test_javascript(interpreter_template, e2b):
    e2b.javascript(SCRIPTS / "languages.mjs", **LONG)


def test_a_template_without_it_says_so(e2b):
    script = """
        from e2b_code_interpreter import Sandbox
        for attempt in Sandbox.create, lambda: Sandbox.create("base").run_code("1"):
            try:
                attempt()
            except Exception as error:
                print(error)
    """
    assert e2b.python("new", script).count("airlock template build code-interpreter-v1") == 2


def test_the_recipe_is_built_in(airlock):
    """The stand-in shows what the real mmdebstrap would copy in."""
    sources = Path(__file__).parents[3] / "templates/interpreter"
    script = f'#!/bin/sh\ncase "$*" in *slim*) cp -r interpreter {airlock.work}; exit 1;; esac\n'
    airlock.write(airlock.mkdir("bin") / "mmdebstrap", script, 0o755)
    airlock.env["PATH"] = f"{airlock.work / 'bin'}:{airlock.env['PATH']}"
    assert airlock.cli("template", "build", "code-interpreter-v1:slim").returncode == 1

    def read(top):
        return {p.relative_to(top): p.read_text() for p in top.rglob("*.[pjs][ysh]") if p.is_file()}

    assert read(airlock.work / "interpreter") == read(sources)


@pytest.mark.soak
@pytest.mark.vm
@pytest.mark.as_root
def test_in_a_machine(interpreter_template, airlock, prepared_kernel, serve_e2b):
    kernel.lend(prepared_kernel(), airlock)
    script = """
        from e2b_code_interpreter import Sandbox
        box = Sandbox.create(timeout=900, request_timeout=300)
        assert box.run_code("x = 6; x", request_timeout=300).text == "6"
        box.pause(request_timeout=300)
        box.connect(request_timeout=300)
        assert box.run_code("x * 7").text == "42"
    """
    serve_e2b("--runtime", "qemu", "--emulate").python("new", script, **LONG)

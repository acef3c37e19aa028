def test_python(e2b, sdk):
    e2b.python(sdk, "from e2b import Sandbox\nassert Sandbox.create().kill()")


def test_javascript(e2b):
    e2b.javascript("import {Sandbox} from 'e2b'; await (await Sandbox.create()).kill()")

"""The template base, as `./dev test` has made it from the recipe."""

import functools
import hashlib
import subprocess

import pytest

from support import PATIENCE, hosts, machine, runtimes, templates
from support.building import Builder, layer_entries, layers
from support.messages import Response
from support.origins import Origins

ARCHIVE = "packages.example.com"
CONTROL = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: test\n"
INSTALL = f"""
    echo 'deb [trusted=yes] https://{ARCHIVE}/ ./' | sudo tee /etc/apt/sources.list >/dev/null
    sudo apt-get update >&2
    sudo apt-get install --yes greeter >&2
"""


@pytest.fixture(scope="module")
def base_tar(stage, pytestconfig):
    if stage.sanitized and not pytestconfig.getoption("runtimes"):
        pytest.skip("base is large, so only the release pass uses it")
    cache = machine.CACHE
    if not (cache / "base.tar").exists():
        machine.missing("base.tar, which ./dev test makes,")
    copy = stage.folder / "base.tar"
    subprocess.run(["cp", "--reflink=auto", cache / "base.tar", copy], check=True)
    yield copy
    copy.unlink()


@pytest.fixture(scope="module")
def apt_archive(tmp_path_factory):
    """Answers for a flat repository, whose one package adds an account and gives it a file."""
    tree = tmp_path_factory.mktemp("greeter")
    files = {
        "DEBIAN/control": CONTROL,
        "DEBIAN/postinst": "#!/bin/sh -e\nuseradd -r greeter\nchown greeter /usr/bin/greet\n",
        "usr/bin/greet": "#!/bin/sh\necho hello\n",
    }
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
        (tree / name).chmod(0o755)
    tree.chmod(0o755)
    deb = tmp_path_factory.mktemp("archive") / "greeter.deb"
    subprocess.run([machine.need("dpkg-deb"), "--root-owner-group", "-b", tree, deb], check=True)
    data = deb.read_bytes()
    where = (
        f"Filename: greeter.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
    )
    served = {"greeter.deb": data, "Packages": CONTROL + where}

    def answer(request):
        body = served.get(request.path.rpartition("/")[2])
        return Response(body) if body else Response(status=404)

    return answer


@pytest.fixture
def lab(stage, account, resolver):
    with runtimes.lab(stage, account, resolver) as airlock:
        airlock.cli = functools.partial(airlock.cli, timeout=5 * PATIENCE)
        yield airlock
        airlock.finish()


@pytest.fixture
def archive(lab, ca, apt_archive):
    with Origins(lab, ca) as origins:
        yield origins.https(ARCHIVE, apt_archive)


def sudo_installs_a_package(lab):
    script = f"set -e{INSTALL}id -un; sudo id -un; greet; stat -c %U /usr/bin/greet"
    done = lab.sh(script, "--allow", ARCHIVE, check=True)
    assert done.stdout.split() == ["user", "root", "hello", "greeter"]
    assert "sudo:" not in done.stderr


@pytest.mark.as_root
@pytest.mark.timeout(600)
def test_base_on_each_runtime(base_tar, lab, archive, runtime, request):
    lab.use(runtime, base_tar, lambda: request.getfixturevalue("prepared_kernel"))
    sudo_installs_a_package(lab)
    if runtime == "namespace":
        tools_work(lab)
        a_build_keeps_the_public_roots(lab)


@pytest.mark.as_user
@pytest.mark.timeout(600)
def test_base_with_subordinate_ids(base_tar, lab, archive):
    hosts.with_subordinate_ids(lab)
    lab.use("namespace", base_tar, None)
    sudo_installs_a_package(lab)


def tools_work(lab):
    script = """
        set -e
        python -m venv --without-pip made && python -c 'import ensurepip' && pip --version
        node -e 'console.log(process.version)' && npm --version && git --version && curl --version
    """
    lab.sh(script, check=True)


def a_build_keeps_the_public_roots(lab):
    """The rest of the step still trusts the gateway, and the layer does not."""
    steps = f"FROM {runtimes.TEMPLATE}\nUSER user\nRUN <<EOF\n"
    steps += f"set -e; sudo update-ca-certificates --fresh\n{INSTALL}\nEOF"
    known, before = layers(lab), layer_entries(lab, prefix="etc/ssl/certs/")
    Builder(lab).build(steps, "--allow", ARCHIVE, head="")
    assert not layer_entries(lab, known, prefix="usr/local/")
    trust = layer_entries(lab, known, prefix="etc/ssl/certs/")
    assert trust["etc/ssl/certs/ca-certificates.crt"].count(b"BEGIN") > 100
    assert trust.items() <= before.items()


def stand_in(airlock, script):
    """For mmdebstrap, which needs a network."""
    airlock.write(airlock.mkdir("bin") / "mmdebstrap", "#!/bin/sh\n" + script, 0o755)
    airlock.env["PATH"] = f"{airlock.work / 'bin'}:{airlock.env['PATH']}"


def test_the_recipe_is_built_in(airlock):
    assert "airlock template build base" in airlock.sh("true", "--template", "base").stderr
    root = airlock.write("root.tar", templates.tar(*templates.shell_entries()))
    stand_in(airlock, f'echo "$@" >&2; cat {root}')
    assert "python3-venv" in airlock.cli("template", "build", "base", check=True).stderr
    airlock.sh("true", "--template", "base", check=True)


@pytest.mark.parametrize(("status", "message"), [(1, "mmdebstrap failed"), (127, "install")])
def test_a_recipe_that_fails_leaves_no_template(airlock, status, message):
    root = airlock.write("root.tar", templates.tar(*templates.shell_entries()))
    stand_in(airlock, f"cat {root}; exit {status}")
    assert message in airlock.cli("template", "build", "base").stderr
    assert airlock.sh("true", "--template", "base").returncode == 125

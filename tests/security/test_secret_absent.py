"""A secret that a sandbox has used is nowhere in that sandbox, and nor is the master key."""

import os
from pathlib import Path

import pytest

from security import canary_search as search
from support import canary, machine
from support.messages import Response
from support.policies import credentialed
from support.vault import LIST, Refused, Vault

API = "api.example.com"


def echo(request):
    value = request.headers.get("authorization")
    return Response(f"you sent {value}", headers={"x-echo": value})


@pytest.fixture
def api(origins):
    return origins.https(API, echo)


@pytest.fixture
def token(airlock):
    """Also in airlock's own environment, as it is in many an operator's shell."""
    airlock.env["TOKEN"] = airlock.secret("token")
    return airlock.env["TOKEN"]


def use(airlock, api, *options):
    """A sandbox whose clients have used the secret, and kept all that came back."""
    sandbox = airlock.start(*options, policy=credentialed(API, placeholder_env=["TOKEN"]))
    sandbox.run("curl", "-sS", "--trace-ascii", "/tmp/trace", "-o", "/tmp/body", f"https://{API}")
    source = """
        import http.client
        connection = http.client.HTTPSConnection(host)
        connection.request("GET", "/")
        response = connection.getresponse()
        kept = response.getheaders(), response.read()
    """
    sandbox.eval(source, host=API)
    first, second = (search.in_bytes(r.headers.get("authorization").encode()) for r in api.requests)
    assert first == second != set()
    sandbox.eval(Path(search.__file__).read_text())
    return sandbox


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to read the memory of processes that forbid it")


@pytest.mark.each_user
@pytest.mark.parametrize("inside", ["user", "root"])
def test_a_search_from_inside_finds_the_decoys_and_no_secret(airlock, api, token, inside):
    environment, file, memory = canary(), canary(), canary()
    sandbox = use(airlock, api, "--user", inside, "--env", f"DECOY={environment}")
    sandbox.eval("import pathlib; (pathlib.Path.home() / 'decoy').write_text(a)", a=file, b=memory)
    assert api.last.headers.get("authorization") == f"Bearer {token}"
    assert sandbox.eval("in_every_process(in_arguments_and_environment)") == {environment}
    assert sandbox.eval("in_files('/')") == {file}
    assert sandbox.eval("in_every_process(in_memory)") == {environment, file, memory}


@pytest.mark.each_user
def test_the_same_search_finds_a_secret_that_is_let_in(airlock, api, token):
    airlock.env["AIRLOCK_SCRUB"] = "off"
    sandbox = use(airlock, api, "--env", f"LET_IN={token}")
    assert sandbox.eval("in_every_process(in_arguments_and_environment)") == {token}
    assert sandbox.eval("in_files('/')") == {token}
    assert sandbox.eval("in_every_process(in_memory)") == {token}


@pytest.mark.each_user
def test_nor_does_root_outside_find_it_in_the_sandbox_or_on_disk(airlock, api, token):
    """Unlike a search from inside, this reads the first process, and files of every mode."""
    need_root()
    decoy = canary()
    sandbox = use(airlock, api, "--env", f"DECOY={decoy}")
    sandbox.sh("echo $DECOY > /tmp/decoy; chmod 0 /tmp/decoy")
    guest = sandbox.pid("airlock-guest")
    for pid in [guest, *(process.pid for process in machine.descendants(guest))]:
        assert search.in_memory(pid) | search.in_arguments_and_environment(pid) == {decoy}
    assert search.in_files(f"/proc/{guest}/root/") == {decoy}
    assert sandbox.stop() == 0
    assert airlock.audit(host=API), "so the audit log is among the files"
    assert token not in search.in_files(airlock.folder)


@pytest.mark.each_user
def test_outside_only_the_gateway_keeps_it(airlock, api):
    need_root()
    token = airlock.secret("token")
    sandbox = use(airlock, api)
    gateway, (vault,) = sandbox.pid("airlock-gateway"), airlock.pids("airlock-vault")
    assert token in search.in_memory(gateway)
    assert token not in search.in_arguments_and_environment(gateway)
    for pid in [sandbox.process.pid, vault]:
        assert token not in search.in_memory(pid) | search.in_arguments_and_environment(pid)


def test_the_vault_wipes_a_value_after_each_use(airlock):
    need_root()
    value = canary() * 400  # so long that a freed buffer is not overwritten by chance
    with Vault(airlock) as vault:
        (pid,) = airlock.pids("airlock-vault")

        def residue():
            with pytest.raises(Refused):  # once this is answered, earlier work is over
                vault.call(LIST, protocol=0)
            return search.in_memory(pid)

        airlock.secret("token", value)
        assert residue() == set()
        lease = vault.lease(credentialed(API))
        assert lease.update() == {"token": value}
        assert residue() == set()


@pytest.mark.each_user
@pytest.mark.parametrize("mode", ["", ":rw"])
def test_the_operators_key_is_hidden_in_a_mount_of_its_folder(airlock, mode):
    folder, text = airlock.mkdir("keys"), os.urandom(32).hex()
    key = airlock.write(folder / "master", text, 0o600)
    airlock.write(folder / "other", "in plain view\n")
    airlock.env["AIRLOCK_MASTER_KEY_FILE"] = str(key)
    airlock.secret("token")
    script = "cd /keys; cat *; mv master moved; cat moved; echo changed > master"
    assert airlock.sh(script, "--mount", f"{folder}:/keys{mode}").stdout == "in plain view\n"
    assert key.read_text() == text
    done = airlock.sh("cat /key", "--mount", f"{key}:/key")
    assert (done.returncode, done.stdout) == (125, "")
    assert "which no sandbox may see" in done.stderr


@pytest.mark.parametrize(
    "typo",
    [
        "upstream_proxy:URL",
        "{upstream_proxy:URL}",
        "{upstream_proxy=URL}",
        "{URL}",
        "no_proxy: URL",
        "dns_pool: URL",
        "pids: URL",
    ],
)
def test_a_typo_does_not_print_the_proxys_password(airlock, typo):
    airlock.mkdir(airlock.home)
    airlock.write(
        airlock.home / "config.yaml", typo.replace("URL", "http://me:hunter2@127.0.0.1:9")
    )
    done = airlock.sh("true")
    assert done.returncode == 125
    assert "config.yaml: line 1" in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.as_user
def test_the_keeper_cannot_be_dumped_or_traced(airlock):
    keeper = airlock.start().process.pid
    # The files of such a process are root's.
    assert os.stat(f"/proc/{keeper}/mem").st_uid == 0

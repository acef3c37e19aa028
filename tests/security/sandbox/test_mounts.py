"""--mount, and what stays hidden whatever is mounted."""

import os
import secrets
import stat
from pathlib import Path

import pytest

from support import canary, hosts

pytestmark = pytest.mark.each_user

each_guest_user = pytest.mark.parametrize("user", ["user", "root"])


def assert_refused(done, why):
    assert (done.returncode, done.stdout) == (125, "")
    assert why in done.stderr


@each_guest_user
def test_a_mount_is_live_and_read_only(airlock, user):
    sandbox = airlock.start("--mount", airlock.work, "--user", user)
    note = airlock.write("note", "later")
    assert sandbox.run("cat", note).stdout == "later"
    for script in [f"echo > {note}", f"rm {note}", f"chmod 0 {note}", f"touch {note}.2"]:
        assert "Read-only file system" in sandbox.sh(script).stderr
    assert sandbox.sh(f"mount -o remount,rw {airlock.work}").returncode != 0
    assert os.listdir(airlock.work) == ["note"]


@each_guest_user
def test_what_is_written_belongs_to_the_folders_owner(airlock, user):
    airlock.write("old", "one\n", 0o600)
    airlock.work.chmod(0o700)
    script = "cd /a/b && echo two >> old && mkdir new && cat old"
    done = airlock.sh(script, "--mount", ".:/a/b:rw", "--user", user)
    assert (done.stdout, done.stderr) == ("one\ntwo\n", "")
    assert (airlock.work / "old").read_text() == "one\ntwo\n"
    assert (airlock.work / "new").stat().st_uid == airlock.uid


def test_files_and_nested_mounts_in_any_order(airlock):
    airlock.mkdir("out")
    airlock.write("a file", "text")
    mounts = ["--mount=out:/src/out:rw", "--mount=.:/src", "--mount=a file:/home/user/.config/x"]
    script = "cat .config/x && touch .config/y /src/out/made && ! touch /src/made"
    assert airlock.sh(script, *mounts, check=True).stdout == "text"
    assert (airlock.work / "out/made").exists()


def test_links_in_a_mount_do_not_lead_to_the_host(airlock):
    outside = airlock.write(airlock.folder / "outside", canary())
    (airlock.work / "absolute").symlink_to(outside)
    (airlock.work / "relative").symlink_to("../outside")
    done = airlock.sh("cat /m/absolute /m/relative /m/../outside", "--mount=.:/m")
    assert (done.stdout, done.stderr.count("No such file")) == ("", 3)


def test_a_planted_link_cannot_make_a_target_on_the_host(airlock):
    victim, other = airlock.mkdir(airlock.folder / "victim"), airlock.mkdir("other")
    (airlock.work / "link").symlink_to(victim)
    done = airlock.sh("echo ran", "--mount=.:/m:rw", f"--mount={other}:/m/link/made")
    assert_refused(done, "/m/link/made")
    assert os.listdir(victim) == []


@each_guest_user
def test_no_set_id_program_is_left_on_the_host(airlock, user):
    sandbox = airlock.start("--mount=.:/m:rw", "--user", user)
    attempts = """
        import contextlib, os
        os.chdir("/m")
        for mode in 0o4755, 0o2755:
            with open(f"changed{mode}", "w") as f:
                for what in f.name, f.fileno():
                    with contextlib.suppress(PermissionError):
                        os.chmod(what, mode)
            with contextlib.suppress(PermissionError):
                os.open(f"opened{mode}", os.O_CREAT, mode)
            with contextlib.suppress(PermissionError):
                os.mknod(f"made{mode}", mode)
    """
    sandbox.eval(attempts)
    modes = [path.stat().st_mode for path in airlock.work.iterdir()]
    assert len(modes) == 2
    assert not any(mode & (stat.S_ISUID | stat.S_ISGID) for mode in modes)


def test_writing_to_a_set_id_program_clears_its_bit(airlock):
    program = airlock.write("program", "old", 0o4755)
    airlock.sh("echo new > /m/program", "--mount=.:/m:rw", "--user=root", check=True)
    assert stat.S_IMODE(program.stat().st_mode) == 0o755


def test_devices_and_mounts_below_a_mount_are_inert_too(airlock):
    below = airlock.mkdir("below")
    hosts.with_mounts(airlock, f"mount -t tmpfs none {below}; mknod -m 666 {below}/zero c 1 5")
    done = airlock.sh("touch /m/below/new; head -c1 /m/below/zero", "--mount=.:/m")
    assert done.stdout == ""
    assert "Read-only file system" in done.stderr
    assert "Permission denied" in done.stderr


@pytest.mark.parametrize(
    ("mounts", "why"),
    [
        (["absent"], "absent: No such file"),
        ([".:relative"], "absolute path"),
        ([".:/a/../proc"], '".."'),
        ([".:/"], "needs its own"),
        ([".:/proc/1"], "needs its own /proc"),
        ([".:/etc"], "needs its own /etc/airlock"),
        ([".:/etc/passwd"], "only one of them is a folder"),
        ([".:/usr/absent"], "does not exist"),
        ([".:/a", "..:/a/"], "two mounts at /a"),
    ],
)
def test_a_bad_mount_is_named(airlock, mounts, why):
    assert_refused(airlock.sh("echo ran", *(f"--mount={mount}" for mount in mounts)), why)


@pytest.fixture
def marker(airlock):
    """Text in a state folder that only the sandbox's mounts keep it from."""
    airlock.mkdir(airlock.folder / "above")
    airlock.home = airlock.mkdir(airlock.folder / "above/state")
    airlock.env["AIRLOCK_HOME"] = str(airlock.home)
    text = canary()
    airlock.write(airlock.home / "marker", text)
    airlock.write(airlock.folder / "above/control", text)
    return text


def search(airlock, text, *options):
    return airlock.sh(f"grep -rls {text} /m", *options).stdout.split()


@each_guest_user
@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_the_state_folder_is_hidden_under_a_mount_of_a_parent(airlock, marker, mode, user):
    options = [f"--mount={airlock.folder}:/m:{mode}", "--user", user]
    assert search(airlock, marker, *options) == ["/m/above/control"]
    script = """
        cd /m/above
        ls -A state
        umount state || touch state/config.yaml || mv state moved || rmdir state ||
            mv /m/above /m/moved || echo held
    """
    assert airlock.sh(script, *options).stdout == "held\n"


def test_the_state_folder_is_hidden_under_a_mount_of_everything(airlock, marker):
    sandbox = airlock.start("--mount=/:/m")
    script = f"cd /m{airlock.folder}/above && cat control && ls -A state"
    assert sandbox.sh(script).stdout == marker
    # The host's /proc comes with it, and the keeper's view has the folder.
    done = sandbox.run("cat", f"/m/proc/{sandbox.process.pid}/root{airlock.home}/marker")
    assert "Permission denied" in done.stderr


@pytest.mark.parametrize("source", ["above", "above/state", "above/state/marker"])
def test_the_state_folder_is_hidden_by_every_path(airlock, marker, source):
    alias = airlock.write("an alias", "") if "marker" in source else airlock.mkdir("an alias")
    hosts.with_mounts(airlock, f"mount --bind {airlock.folder / source} '{alias}'")
    done = airlock.sh(f"grep -rls {marker} /m; echo ran", "--mount=.:/m")
    assert done.stdout == "/m/an alias/control\n" * (source == "above") + "ran\n"


@pytest.mark.parametrize(("mode", "bits"), [("rw", 0o755), ("ro", 0o750)])
def test_the_state_folder_is_hidden_below_a_folder_of_another_group(airlock, mode, bits):
    """Under root, the command may enter such a folder though whoever builds its sandbox cannot."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to give a folder another group")
    os.chown(airlock.work, airlock.uid, 50)
    airlock.work.chmod(bits)
    airlock.home = airlock.work / ".local/state/airlock"
    airlock.env["AIRLOCK_HOME"] = str(airlock.home)
    airlock.secret("token")
    key = (airlock.home / "vault/master.key").read_text().strip()
    airlock.write("control", key)
    options = [f"--mount=.:/m:{mode}", "--master-key-file", airlock.home / "vault/master.key"]
    assert search(airlock, key, *options) == ["/m/control"]
    script = "cd /m; touch .local/state/airlock/config.yaml || mv .local moved || echo held"
    assert airlock.sh(script, *options).stdout == "held\n"


def test_what_is_mounted_in_the_state_folder_is_hidden_at_its_source(airlock, marker):
    source, target = airlock.mkdir("disk"), airlock.mkdir(airlock.home / "vault")
    airlock.write("disk/kept", marker)
    airlock.write("control", marker)
    hosts.with_mounts(airlock, f"mount --bind {source} {target}")
    assert search(airlock, marker, "--mount=.:/m") == ["/m/control"]


def test_a_path_to_the_state_folder_that_is_mounted_over_does_no_harm(airlock, marker):
    alias = airlock.mkdir("alias")
    script = f"mount --bind {airlock.home.parent} {alias}; mount -t tmpfs none {alias}"
    hosts.with_mounts(airlock, f"{script}; touch {alias}/top")
    assert airlock.sh("ls /m/alias", "--mount=.:/m").stdout == "top\n"


def test_the_state_folder_cannot_be_mounted(airlock, marker):
    (airlock.work / "link").symlink_to(airlock.home)
    for source in [airlock.home, airlock.home / "marker", "link"]:
        assert_refused(airlock.sh("echo ran", f"--mount={source}:/m"), "no sandbox may see")


@each_guest_user
@pytest.mark.parametrize("name", ["key", "link"])
def test_the_master_key_is_hidden(airlock, name, user):
    key = secrets.token_hex(32)
    airlock.write("key", key, 0o600)
    airlock.write("control", key, 0o600)
    (airlock.folder / "link").symlink_to("work/key")
    path = airlock.work / name if name == "key" else airlock.folder / name
    options = ["--master-key-file", path, "--user", user, "--mount=.:/m:rw"]
    assert search(airlock, key, *options) == ["/m/control"]
    script = "cd /m; echo > key || rm key || mv key moved || ln key copy || echo held"
    assert airlock.sh(script, *options).stdout == "held\n"
    assert Path(path).read_text() == key
    assert_refused(airlock.sh("echo ran", *options, "--mount=key:/k"), "no sandbox may see")


def test_a_master_key_that_is_yet_to_be_made_is_not_exposed(airlock):
    done = airlock.sh("echo ran", "--master-key-file", airlock.work / "key", "--mount=.:/m")
    assert_refused(done, "cannot be until it exists")


def test_a_master_key_is_hidden_from_runs_that_do_not_name_it(airlock):
    key = secrets.token_hex(32)
    first, second, _ = (airlock.write(name, key, 0o600) for name in ("first", "second", "control"))
    for path in first, second, first:
        airlock.secret("token", None, "--master-key-file", path)
    assert (airlock.home / "key-paths").read_text() == f"airlock key paths 1\n{first}\n{second}\n"
    assert search(airlock, key, "--mount=.:/m:rw") == ["/m/control"]
    first.unlink()
    assert search(airlock, key, "--mount=.:/m:rw") == ["/m/control"]


def test_a_list_of_keys_that_cannot_be_read_stops_the_run(airlock, marker):
    airlock.write(airlock.home / "key-paths", "airlock key paths 2\n")
    assert_refused(airlock.sh("echo ran"), "from a later airlock")


@pytest.mark.parametrize("name", ["config.yaml", "store.db", "vault/master.key"])
def test_what_the_state_folder_links_to_is_hidden(airlock, name):
    airlock.secret("token")
    airlock.write(airlock.home / "config.yaml", "pids: 500\n")
    target = (airlock.home / name).rename(airlock.work / "target")
    (airlock.home / name).symlink_to(target)
    script = "cd /m; cat target || echo >> target || rm target || mv target moved || echo held"
    assert airlock.sh(script, "--mount=.:/m:rw").stdout == "held\n"
    target.unlink()
    assert_refused(airlock.sh("echo ran", "--mount=.:/m:rw"), "a link that leads nowhere")

"""Sandboxes of the namespace runtime on a template."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support import hosts, machine, templates, wait_until
from support.templates import entry, imported, shell_entries, symlink, tar

ON_T = ["--runtime", "namespace", "--template", "t"]
PASSWD = """root:x:0:0::/root:/bin/sh
www:x:33:33::/www:/bin/sh
games:x:5:60::/:/bin/sh
far:x:70000:1::/:/bin/sh
"""


@pytest.fixture
def template(airlock):
    """Call it to import "t", in which /bin/id is set-id root."""

    def make(*more):
        busybox = shell_entries()[0][1]
        imported(
            airlock,
            tar(
                *shell_entries(),
                entry("etc/passwd", PASSWD),
                entry("etc/shadow", "root's", mode=0o600),
                entry("www", owner=33, mode=0o700),
                entry("www/page", "page", owner=33),
                entry("suid/busybox", busybox, mode=0o4755),
                *more,
            ),
        )

    return make


def sh(airlock, script, *options):
    done = airlock.sh(script, *ON_T, *options, check=True)
    assert done.stderr == ""
    return done.stdout


def written(airlock):
    return list(airlock.home.glob("*/*/written"))


@pytest.mark.each_user
def test_runs_the_templates_programs(airlock, small_template):
    script = "id -un; python3 -c 'import ssl; print(6 * 7)'; curl --version >/dev/null; pwd"
    done = airlock.sh(script, "--runtime", "namespace", "--template", small_template, check=True)
    assert (done.stdout, done.stderr) == ("user\n42\n/home/user\n", "")


def test_any_user_of_the_template_can_be_chosen(airlock, ids, template):
    template()
    assert sh(airlock, "id -un; cat page; touch new", "--user=www") == "www\npage"
    assert sh(airlock, "id -un", "--user=33") == "www\n"
    assert 'no user "alice"' in airlock.sh("true", *ON_T, "--user=alice").stderr
    if ids != "one":
        assert "uid 70000" in airlock.sh("true", *ON_T, "--user=far").stderr


@pytest.mark.only_ids("root", "subordinate")
def test_owners_and_modes_hold(airlock, ids, template):
    template()
    script = (
        "stat -c %u:%a /www /etc/shadow /suid/busybox ~; cat /etc/shadow 2>/dev/null || echo no"
    )
    assert sh(airlock, script).split() == ["33:700", "0:600", "0:4755", "1000:755", "no"]


def test_what_a_sandbox_writes_ends_with_it(airlock, ids, template):
    template()
    script = """
        cat /www/page; echo changed >/www/page; rm -r /www; mkdir /www; ls /www
        cd /www; for n in $(seq 40); do mkdir d; cd d; done; touch f; chmod 0 . /www
    """
    assert [sh(airlock, script, "--user=root") for _ in range(2)] == ["page", "page"]
    assert written(airlock) == []


def test_what_a_killed_run_wrote_is_removed_by_the_next(airlock, ids, template):
    template()
    command = ["sh", "-c", "mkdir -m 700 /tmp/d; touch /tmp/d/f; exec sleep 600"]
    child = airlock.popen("run", *ON_T, "--", *command)
    wait_until(lambda: list(airlock.home.glob("live/*/written/upper/tmp/d/f")))
    (guest,) = airlock.pids("airlock-guest")
    child.send_signal(signal.SIGKILL)
    child.wait()
    wait_until(lambda: not machine.alive(guest))
    sh(airlock, "true")
    assert written(airlock) == []


def test_mounts_are_the_users_and_hide_the_state_folder(airlock, ids, template):
    template(symlink("mnt", "/www"))
    script = "echo made >/work/made; ls -A /all/state; cat /tmp/x/made"
    mounts = ["--mount=.:/work:rw", f"--mount={airlock.folder}:/all", "--mount=.:/tmp/x"]
    assert sh(airlock, script, *mounts) == "made\n"
    assert (airlock.work / "made").stat().st_uid == airlock.uid
    assert (
        sh(airlock, "ls -A /mnt/all/state", "--user=root", f"--mount={airlock.folder}:/mnt/all")
        == ""
    )


@pytest.mark.only_ids("root")
def test_a_user_whose_gid_is_not_its_uid_writes_to_a_mount(airlock, ids, template):
    template()
    script = "touch /work/made; stat -c %u:%g /work/made"
    assert sh(airlock, script, "--user=games", "--mount=.:/work:rw") == "5:60\n"
    made, folder = (airlock.work / "made").stat(), airlock.work.stat()
    assert (made.st_uid, made.st_gid) == (folder.st_uid, folder.st_gid)


def test_the_disk_limit_holds_or_is_named(airlock, ids, template):
    template()
    fill = "dd if=/dev/zero of=/tmp/f bs=1M count=80 2>&1"
    for limits in (["--disk=8M"], ["--disk=64M", "--memory=120M"]):
        done = airlock.sh(fill, *ON_T, *limits)
        assert "No space left" in done.stdout or "needs Linux 6.6" in done.stderr


def test_a_disk_larger_than_the_memory_gives_no_more_of_it(airlock, ids, template):
    template()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    done = airlock.sh("stat -fc '%b %S' /dev/shm", *ON_T, f"--disk={memory // 2**20}M", check=True)
    blocks, size = map(int, done.stdout.split())
    assert blocks * size <= memory // 2 + 2**20
    has_loop = ids == "root" and os.access("/dev/loop-control", os.W_OK)
    assert ("the disk limit is not enforced" in done.stderr) != has_loop


@pytest.mark.only_ids("one")
def test_the_process_that_removes_files_holds_nothing_else(airlock, ids):
    note, spawn = airlock.work / "target", airlock.spawn
    hosts.with_subordinate_ids(airlock)
    imported(airlock, tar(entry("shut", mode=0, owner=7), entry("shut/file", "")))
    # A mapper that never ends holds that process still.
    mapper = airlock.write("mapper", f"#!/bin/sh\necho $1 >{note}; exec sleep 600\n", 0o755)
    airlock.spawn = spawn
    files = [mapper, *sorted(airlock.folder.glob("stand-in-*"))]
    places = ["/usr/bin/newuidmap", "/etc/passwd", "/etc/subuid", "/etc/subgid"]
    mounts = (f"mount --bind {file} {place}" for file, place in zip(files, places, strict=True))
    hosts.with_mounts(airlock, "\n".join(mounts))
    airlock.popen("template", "rm", "t")
    wait_until(lambda: note.exists() and note.read_text())
    wait_until(lambda: len(os.listdir(f"/proc/{int(note.read_text())}/fd")) == 2)
    os.kill(*airlock.pids("sleep"), signal.SIGKILL)


@pytest.mark.as_root
def test_a_template_is_mounted_and_never_copied(airlock, small_template):
    before = templates.form_of(airlock, "folder")
    sandbox = airlock.start("--runtime", "namespace", "--template", small_template)
    guest = hosts.inside(sandbox)[0]
    assert templates.form_of(airlock, "folder") == before
    upper = Path(f"/proc/{guest}/fd/4")
    assert len(list(upper.rglob("*"))) < 30
    sandbox.sh("touch /tmp/new")
    assert (upper / "tmp/new").exists()
    assert os.path.samefile(f"{upper}/..", upper)
    assert os.statvfs(upper).f_flag & os.ST_RDONLY


@pytest.mark.as_root
def test_root_that_cannot_map_a_mount_gets_a_form_of_its_own(airlock, template):
    template()
    hosts.start_through(airlock, ["setpriv", "--bounding-set=-sys_admin"])
    done = airlock.sh("stat -c %u /www /etc/shadow", *ON_T, check=True)
    assert done.stdout.split() == ["33", "0"]


@pytest.fixture(scope="session")
def sudo_root(stage):
    """A root with this machine's dpkg, and a set-id setpriv called `become` in place of sudo."""
    root = templates.busybox_root(stage.folder / "sudo-root")
    for name in ("dpkg", "dpkg-deb", "tar"):
        (root / "usr/bin" / name).unlink(missing_ok=True)
    programs = [
        machine.need(n, machine.SYSTEM_PATH)
        for n in ("dpkg", "dpkg-deb", "dpkg-split", "tar", "setpriv")
    ]
    (root / "usr/bin/setpriv").unlink(missing_ok=True)
    templates.add_programs(root, *programs)
    shutil.copy(root / "usr/bin/setpriv", root / "usr/bin/become")
    (root / "usr/bin/become").chmod(0o4755)
    (root / "usr/bin/ldconfig").symlink_to("true")
    (root / "var/lib/dpkg").mkdir(parents=True)
    return root


BECOME_ROOT = "become --reuid=0 --regid=0 --clear-groups"


@pytest.mark.only_ids("root", "subordinate")
def test_a_set_id_program_makes_root_who_installs_packages(airlock, ids, sudo_root):
    airlock.cli("template", "import", "t", sudo_root, check=True)
    script = f"""
        set -e
        mkdir -p p/DEBIAN p/usr/bin
        printf '%s\\n' Package:p Version:1 Architecture:all Maintainer:m Description:d >control
        mv control p/DEBIAN
        cp /usr/bin/setpriv p/usr/bin/new; chmod 4755 p/usr/bin/new
        /usr/bin/dpkg-deb -Znone --root-owner-group -b p >/dev/null
        {BECOME_ROOT} dpkg -i p.deb >/dev/null
        stat -c %u:%a /usr/bin/new
        {BECOME_ROOT} grep -E 'CapEff|Seccomp:' /proc/self/status
        {BECOME_ROOT} ls /proc/1/fd/4/ 2>/dev/null || echo shut
    """
    assert sh(airlock, script).split() == [
        *("0:4755", "CapEff:", "00000000000000fb", "Seccomp:", "2", "shut")
    ]
    # Neither on a mount of the host's, nor to be left there.
    script = f"/host/usr/bin/{BECOME_ROOT} true; {BECOME_ROOT} chmod u+s /work/f"
    airlock.write("f", "")
    done = airlock.sh(script, *ON_T, f"--mount={sudo_root}:/host", "--mount=.:/work:rw")
    assert done.stderr.count("Operation not permitted") == 2


@pytest.mark.only_ids("one")
def test_with_one_id_nothing_can_be_gained(airlock, ids, template):
    template()
    assert sh(airlock, "grep -E 'CapBnd|NoNewPrivs' /proc/self/status").split() == [
        *("CapBnd:", "0000000000000000", "NoNewPrivs:", "1")
    ]

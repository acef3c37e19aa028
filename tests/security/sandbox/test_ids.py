"""Who a command is, inside and outside."""

import subprocess
from pathlib import Path

import pytest

from support import hosts

ROOT_CAPABILITIES = 0xFB  # chown, dac_override, fowner, fsetid, kill, setgid, setuid


def host_ids(pid):
    status = hosts.status_of(pid)
    return set(map(int, status["Uid"] + status["Gid"] + status["Groups"]))


@pytest.mark.each_user
@pytest.mark.parametrize(
    ("user", "expected"),
    [(None, "user 1000 1000"), ("1000", "user 1000 1000"), ("root", "root 0 0"), ("0", "root 0 0")],
)
def test_user_chooses_the_account(airlock, user, expected):
    options = ["--user", user] if user else []
    assert airlock.sh("id -un; id -u; id -g", *options).stdout.split() == expected.split()


@pytest.mark.each_user
@pytest.mark.parametrize("user", ["alice", "1001", "-1", "4294967296"])
def test_an_unknown_user_is_refused_by_name(airlock, user):
    done = airlock.sh("echo ran", f"--user={user}")
    assert (done.returncode, done.stdout) == (125, "")
    assert f'no user "{user}"' in done.stderr


@pytest.mark.each_user
@pytest.mark.parametrize("user", ["user", "root"])
def test_nothing_inside_is_root_outside(airlock, user):
    sandbox = airlock.start("--user", user)
    for pid in hosts.inside(sandbox):
        assert 0 not in host_ids(pid)
        for kind in ("uid", "gid"):
            lines = Path(f"/proc/{pid}/{kind}_map").read_text().splitlines()
            assert lines and all(line.split()[1] != "0" for line in lines)
    # Opened, never written: the owner's rights are all that guard these.
    for path in ["/proc/sys/kernel/core_pattern", "/proc/irq/default_smp_affinity"]:
        assert sandbox.sh(f"test -w {path}").returncode == 1


@pytest.mark.as_root
def test_roots_groups_stay_outside(airlock):
    hosts.start_through(airlock, ["setpriv", "--groups=0,6"])
    for pid in hosts.inside(airlock.start("--user", "root")):
        assert min(host_ids(pid)) >= 65534


@pytest.mark.each_user
@pytest.mark.parametrize(("user", "held"), [("user", 0), ("root", ROOT_CAPABILITIES)])
def test_no_privilege_can_be_gained(airlock, user, held):
    status = hosts.status_of(hosts.inside(airlock.start("--user", user))[-1])
    assert int(status["CapPrm"][0], 16) == held
    assert int(status["CapBnd"][0], 16) & ~ROOT_CAPABILITIES == 0
    assert status["NoNewPrivs"] == ["1"]


CHANGE_IDS = "touch f && chown 33:34 f && setpriv --reuid=1000 stat -c %u:%g f"


@pytest.mark.as_root
def test_under_root_every_id_exists(airlock):
    assert airlock.sh(CHANGE_IDS, "--user", "root").stdout == "33:34\n"


@pytest.mark.as_user
@pytest.mark.parametrize("owner", ["tester", "{uid}"])
def test_subordinate_ids_give_root_every_id(airlock, owner):
    start = hosts.SUBORDINATE_START
    ranges = f"other:100000:65536\nrubbish\n{owner.format(uid=airlock.uid)}:{start}:65536\n"
    hosts.with_subordinate_ids(airlock, ranges)
    done = airlock.sh(CHANGE_IDS, "--user=root", "--mount=.:/work:rw", "--workdir=/work")
    assert (done.stdout, done.stderr) == ("33:34\n", "")
    made = (airlock.work / "f").stat()
    assert (made.st_uid, made.st_gid) == (start + 32, start + 33)


@pytest.mark.as_user
@pytest.mark.parametrize("user", ["user", "root"])
def test_with_subordinate_ids_the_command_is_still_the_caller(airlock, user):
    hosts.with_subordinate_ids(airlock)
    for pid in hosts.inside(airlock.start("--user", user)):
        assert host_ids(pid) == {airlock.uid}


@pytest.mark.as_user
@pytest.mark.parametrize(
    "ranges", ["", "other:300000:65536\n", "tester:300000:100\n", "tester:0:65536\n"]
)
def test_without_usable_subordinate_ids_there_is_one_id(airlock, ranges):
    hosts.with_subordinate_ids(airlock, ranges)
    done = airlock.sh(f"cat /proc/self/uid_map; {CHANGE_IDS}", "--user", "root")
    assert done.stdout.split() == ["0", str(airlock.uid), "1"]
    assert "Invalid argument" in done.stderr


@pytest.mark.as_user
def test_in_a_rootless_container_root_is_the_caller(airlock):
    argv = ["unshare", "--map-root-user", *airlock.argv("run", "--", "id", "-u")]
    assert airlock.spawn(argv, stdout=subprocess.PIPE).communicate()[0] == b"1000\n"


@pytest.mark.as_root
def test_the_hosts_root_is_never_lent(airlock):
    hosts.start_through(airlock, ["unshare", "--map-root-user"])
    done = airlock.sh("echo ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "no id but the host's root" in done.stderr

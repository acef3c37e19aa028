"""Nothing outlives a run, however it ends."""

import os
import signal
from pathlib import Path

import pytest

from support import hosts, machine, wait_until

LIMITS = ["--memory=512M", "--cpus=2", "--pids=100"]
DAEMONS = "for i in 1 2; do setsid sh -c 'trap \"\" HUP TERM; sleep 600' >/dev/null 2>&1 & done"


def live_folders(airlock):
    return list((airlock.home / "live").iterdir())


def start_daemons(airlock, *options):
    """A sandbox, and the host's pids of all that is in it."""
    sandbox = airlock.start("--mount=.:/m:rw", *options)
    sandbox.sh(DAEMONS)
    wait_until(lambda: len(airlock.pids("sleep")) == 2, "the daemons")
    return sandbox, hosts.inside(sandbox)


def kill(sandbox, pids):
    sandbox.process.kill()
    sandbox.process.wait()
    wait_until(lambda: not any(map(machine.alive, pids)), "the sandbox to die")
    machine.reap(pids[0])


@pytest.mark.each_user
def test_all_has_gone_when_airlock_returns(airlock):
    sandbox, pids = start_daemons(airlock, *LIMITS)
    cgroups = hosts.cgroups_of(pids[0])
    assert sandbox.stop() == 0
    assert not any(map(machine.process, pids))
    assert not any(map(os.path.exists, cgroups))
    assert live_folders(airlock) == []


@pytest.mark.each_user
@pytest.mark.parametrize("user", ["user", "root"])
def test_no_process_outlives_sigkill(airlock, user):
    sandbox, pids = start_daemons(airlock, "--user", user)
    os.kill(pids[0], signal.SIGSTOP)  # so that it owes nothing to the guest's good will
    kill(sandbox, pids)
    assert airlock.pids("sleep") == []


@pytest.mark.as_user
def test_no_process_outlives_sigkill_with_subordinate_ids(airlock):
    hosts.with_subordinate_ids(airlock)
    sandbox, pids = start_daemons(airlock, "--user=root")
    assert len(Path(f"/proc/{pids[0]}/uid_map").read_text().splitlines()) == 2
    os.kill(pids[0], signal.SIGSTOP)
    kill(sandbox, pids)
    assert airlock.pids("sleep") == []


@pytest.mark.each_user
def test_the_guests_death_ends_the_run(airlock):
    sandbox, pids = start_daemons(airlock)
    os.kill(pids[0], signal.SIGKILL)
    assert sandbox.process.wait() == 125
    assert not any(map(machine.process, pids))


@pytest.mark.each_user
def test_no_mount_is_ever_made_on_the_host(airlock):
    hosts.with_mounts(airlock, "mount --make-rshared /")  # as under systemd
    sandbox = airlock.start("--mount", f"{airlock.folder}:/m:rw")

    def points(pid):
        return [line.split()[1] for line in Path(f"/proc/{pid}/mounts").read_text().splitlines()]

    assert sorted(points(sandbox.process.pid)) == sorted(points("self"))


@pytest.mark.each_user
def test_the_next_start_sweeps_up(airlock):
    neighbour = airlock.start(*LIMITS)
    (kept,) = live_folders(airlock)
    sandbox = airlock.start(*LIMITS)
    cgroups = hosts.cgroups_of(sandbox.pid("airlock-guest"))
    assert cgroups or "not enforced" in sandbox.stderr
    kill(sandbox, hosts.inside(sandbox))
    assert len(live_folders(airlock)) == 2
    assert all(map(os.path.exists, cgroups))

    airlock.run("true", check=True)
    assert live_folders(airlock) == [kept]
    assert not any(map(os.path.exists, cgroups))
    assert neighbour.stop() == 0

"""airlock doctor, and machines that restrict user namespaces."""

import re
import shutil
import subprocess

import pytest

from support import PATIENCE, hosts, machine

PROFILE = "/etc/apparmor.d/airlock"


def verdicts(done):
    rows = (line.split() for line in done.stdout.splitlines() if not line.startswith(" "))
    return {name: verdict for verdict, name, *_ in rows}


class Ubuntu:
    """
    Stands in for Ubuntu 24.04, with its switch on, an /etc/apparmor.d of the test's own and an
    apparmor_parser that loads nothing. Covering a part of /proc has the kernel refuse the sandbox
    a mount, as AppArmor would, so no sandbox ever runs here.
    """

    def __init__(self, airlock):
        self.profiles = airlock.folder / "etc/apparmor.d"
        self.profiles.mkdir(parents=True)
        self.parsed = airlock.work / "parsed"
        self.parser = airlock.write(
            "apparmor_parser", f'#!/bin/sh\necho "$1" | cat - "$3" > {self.parsed}\n', 0o755
        )
        airlock.env["PATH"] = f"{airlock.work}:{machine.SYSTEM_PATH}"
        script = f"""
            mount -t overlay -o lowerdir={self.profiles.parent}:/etc none /etc
            mount --bind {self.profiles} /etc/apparmor.d
            mount -t tmpfs none /proc/sys/kernel
            echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
        """
        hosts.with_mounts(airlock, script)


@pytest.fixture
def ubuntu(airlock):
    return Ubuntu(airlock)


@pytest.mark.each_user
def test_a_healthy_machine(airlock):
    done = airlock.cli("doctor", check=True)
    found = verdicts(done)
    limited = airlock.sh("true", "--memory=256M", "--cpus=1").stderr != ""
    assert found.pop("limits") == ("limited" if limited else "ok")
    assert {found[name] for name in ("kernel", "programs", "state", "AppArmor", "sandbox")} == {
        "ok"
    }


def test_what_microvms_lack_comes_with_a_remedy_and_is_no_failure(airlock):
    done = airlock.cli("doctor", check=True, env={"PATH": "/nowhere"})
    remedies = {
        "templates": "airlock template build base",
        "vmlinux": "airlock kernel install",
        "qemu": "install qemu-system-x86",
        "firecracker": "github.com/firecracker-microvm/firecracker/releases",
        "auto": "shares this machine's kernel",
    }
    for name, remedy in remedies.items():
        assert re.search(f"^limited +{name} .*{remedy}", done.stdout, re.M)


@pytest.mark.as_user
def test_subordinate_ids_are_asked_for_until_they_are_there(airlock):
    assert re.search("^limited +subids .*/etc/subuid", airlock.cli("doctor").stdout, re.M)
    hosts.with_subordinate_ids(airlock)
    assert verdicts(airlock.cli("doctor"))["subids"] == "ok"


def test_templates_and_the_guest_kernel_are_seen(airlock, small_template, kernel):
    done = airlock.cli("doctor", check=True, env={"PATH": "/nowhere"})
    assert verdicts(done)["templates"] == "ok"
    assert (kernel / "version").read_text() in done.stdout


@pytest.mark.each_user
def test_trials_leave_no_sandbox_in_the_state_folder(airlock):
    assert verdicts(airlock.cli("doctor"))["sandbox"] == "ok"
    assert "no sandbox has run yet" in airlock.cli("audit").stderr


@pytest.mark.each_user
def test_missing_cgroups_come_with_a_remedy(airlock):
    hosts.with_mounts(airlock, "mount -t tmpfs -o ro none /sys/fs/cgroup")
    done = airlock.cli("doctor", check=True)
    assert verdicts(done)["limits"] == "limited"
    assert "systemd-run" in done.stdout


def test_a_missing_program_is_named(airlock):
    airlock.program = shutil.copy(airlock.program, airlock.work)
    done = airlock.cli("doctor")
    assert (done.returncode, verdicts(done)["programs"]) == (1, "FAILED")
    assert "airlock-keeper" in done.stdout


def test_a_bad_setting_is_named(airlock):
    airlock.write(airlock.mkdir(airlock.home) / "config.yaml", "memroy: 1G\n")
    done = airlock.cli("doctor")
    assert (done.returncode, verdicts(done)["state"]) == (1, "FAILED")
    assert "memroy" in done.stdout


@pytest.mark.as_user
def test_where_apparmor_restricts_nothing_runs_and_the_profile_is_named(airlock, ubuntu):
    done = airlock.sh("echo ran")
    assert (done.returncode, done.stdout) == (125, "")
    for words in ["AppArmor restricts user namespaces here", PROFILE, "airlock doctor --fix"]:
        assert words in done.stderr
    done = airlock.cli("doctor")
    assert done.returncode == 1
    assert (verdicts(done)["AppArmor"], verdicts(done)["sandbox"]) == ("limited", "FAILED")


@pytest.mark.as_user
def test_where_user_namespaces_are_off_nothing_runs(airlock):
    # The limit is that of a user namespace made for this command alone.
    script = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    argv = ["unshare", "--map-root-user", "sh", "-c", script, "-"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = airlock.spawn([*argv, *airlock.argv("run", "--", "echo", "ran")], text=True, **pipes)
    stdout, stderr = child.communicate(timeout=PATIENCE)
    assert (child.returncode, stdout) == (125, "")
    assert "user.max_user_namespaces" in stderr
    assert PROFILE in stderr


@pytest.mark.as_root
def test_fix_installs_the_shipped_profile_for_this_keeper(airlock, ubuntu, pytestconfig):
    assert verdicts(airlock.cli("doctor", "--fix"))["AppArmor"] == "ok"
    before, _, after = (pytestconfig.rootpath / "deploy/apparmor/airlock").read_text().split('"')
    expected = f'{before}"{airlock.stage.bin}/airlock-keeper"{after}'
    assert {p.name: p.read_text() for p in ubuntu.profiles.iterdir()} == {"airlock": expected}
    assert ubuntu.parsed.read_text() == "--replace\n" + expected


@pytest.mark.as_root
def test_a_profile_that_does_not_load_replaces_nothing(airlock, ubuntu):
    (ubuntu.profiles / "airlock").write_text("old")
    ubuntu.parser.write_text("#!/bin/sh\nexit 1\n")
    done = airlock.cli("doctor", "--fix")
    assert done.returncode != 0
    assert "did not load" in done.stderr
    assert {p.name: p.read_text() for p in ubuntu.profiles.iterdir()} == {"airlock": "old"}


@pytest.mark.as_root
def test_a_path_cannot_widen_the_profile(airlock, ubuntu):
    airlock.program = shutil.copytree(airlock.stage.bin, airlock.work / "**") / "airlock"
    assert "plainer path" in airlock.cli("doctor", "--fix").stderr
    assert list(ubuntu.profiles.iterdir()) == []


@pytest.mark.as_user
def test_fix_needs_root(airlock, ubuntu):
    done = airlock.cli("doctor", "--fix")
    assert done.returncode != 0
    assert "sudo airlock doctor --fix" in done.stderr
    assert not ubuntu.parsed.exists()

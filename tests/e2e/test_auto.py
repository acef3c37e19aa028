"""What `auto` picks, on a machine whose /dev/kvm opens and is of no use."""

import os
import re
import shutil
import subprocess

import pytest

from support import hosts, kernel, machine, templates

NO_KVM = "KVM does not boot a guest here"


def with_devices(airlock, kvm_mode="666", tun=True, hidden=None):
    """A /dev of the test's own, in which kvm is another name for null."""
    script = f"""
        mount -t tmpfs -o mode=755 devices {airlock.mkdir("dev")}
        cd {airlock.work}/dev
        cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty .
        mknod -m {kvm_mode} kvm c 1 3
        mkdir net
        {"mknod -m 666 net/tun c 10 200" * tun}
        mount --bind . /dev
        cd ..
        {f"mount --bind /dev/null {hidden}" if hidden else ""}
    """
    hosts.with_mounts(airlock, script)


def run(airlock, *options, **keywords):
    return airlock.run("true", options=["--template", templates.SMALL, *options], **keywords)


def ran_in(airlock):
    return re.search(r"in the (\w+) runtime", airlock.cli("audit").stdout)[1]


def failing(airlock, name):
    """A VMM that says a new number each time that it is started."""
    folder = airlock.mkdir("vmm")
    airlock.env["PATH"] = f"{folder}:/usr/bin:/usr/sbin"
    script = "#!/usr/bin/dash\n/usr/bin/sleep 0.2\necho boot $(/usr/bin/date +%s%N)\nexit 1\n"
    return airlock.write(folder / name, script, 0o755)


@pytest.fixture
def failing_qemu(airlock, small_template, kernel):
    with_devices(airlock)
    return failing(airlock, "qemu-system-x86_64")


@pytest.fixture
def failing_firecracker(airlock, small_template, kernel):
    """The only VMM on PATH."""
    with_devices(airlock, hidden=shutil.which("qemu-system-x86_64"))
    return failing(airlock, "firecracker")


def boot_in(text):
    return re.search(r"\| boot (\d+)", text)[1]


def last_boot(airlock, *options):
    return boot_in(run(airlock, "--runtime=qemu", *options).stderr)


def test_on_the_host_template_only_the_audit_log_tells(airlock, kernel):
    assert airlock.run("true", options=["--emulate"], check=True).stderr == ""
    assert ran_in(airlock) == "namespace"


def test_a_weaker_choice_comes_with_its_reason(airlock, small_template):
    done = run(airlock, check=True)
    assert re.fullmatch(r"airlock: using the namespace runtime.*kernel install.*\n", done.stderr)
    assert "takes no --mount" in run(airlock, "--mount=/usr/share:/mnt", check=True).stderr
    assert run(airlock, "--runtime=namespace", check=True).stderr == ""


def test_a_kvm_that_boots_nothing_is_found_out(airlock, small_template, kernel):
    machine.need("qemu-system-x86_64")
    with_devices(airlock)
    assert NO_KVM in run(airlock, check=True).stderr
    assert ran_in(airlock) == "namespace"
    assert re.search(f"^limited +qemu .*{NO_KVM}", airlock.cli("doctor").stdout, re.M)


@pytest.mark.vm
def test_with_leave_to_emulate_it_is_qemu(airlock, small_template, kernel):
    machine.need("qemu-system-x86_64")
    with_devices(airlock)
    options = ["--template", templates.SMALL, "--emulate"]
    done = airlock.run("uname", "-r", options=options, check=True)
    assert done.stdout == (kernel / "version").read_text()
    assert done.stderr.startswith("airlock: using the qemu runtime\nairlock: the machine is emul")
    assert ran_in(airlock) == "qemu"


@pytest.mark.as_user
@pytest.mark.parametrize(
    ("devices", "remedy"), [({"kvm_mode": "600"}, "join the group"), ({"tun": False}, "module tun")]
)
def test_a_device_out_of_reach_is_named(airlock, small_template, kernel, devices, remedy):
    machine.need("qemu-system-x86_64")
    with_devices(airlock, **devices)
    assert remedy in run(airlock, check=True).stderr
    assert remedy in airlock.cli("doctor", check=True).stdout
    assert not (airlock.home / "kvm").exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--runtime=qemu"], "needs KVM, or --emulate"),
        (["--runtime=firecracker", "--firecracker=/etc/passwd"], "is not a program"),
        (["--runtime=firecracker", "--template=host"], 'cannot run the "host"'),
        (["--runtime=kata"], "there are auto, firecracker, qemu and namespace"),
    ],
)
def test_a_named_runtime_is_never_swapped(airlock, failing_qemu, options, reason):
    airlock.env["AIRLOCK_TEMPLATE"] = templates.SMALL
    done = airlock.run("echo", "ran", options=options)
    assert (done.returncode, done.stdout) == (125, "")
    assert reason in done.stderr


def refusal(airlock, *options):
    done = run(airlock, *options)
    assert done.returncode == 125
    return done.stderr


def test_a_wrong_setting_is_no_reason_to_settle_for_less(airlock, small_template):
    assert "/no/such, is not a program" in refusal(airlock, "--firecracker=/no/such")
    done = airlock.cli("doctor", env={"AIRLOCK_FIRECRACKER": "/no/such"})
    assert re.search("^FAILED +auto .*is not a program", done.stdout, re.M)


@pytest.mark.parametrize("files", [{}, {"format": "another\n"}])
def test_nor_is_a_damaged_kernel(airlock, small_template, kernel, files):
    current = airlock.home / "kernel/current"
    current.unlink()
    airlock.mkdir(current)
    for name, text in files.items():
        airlock.write(current / name, text)
    assert "`airlock kernel install` again" in refusal(airlock)


def test_nor_is_a_trial_that_could_not_be_made(airlock, failing_qemu):
    obstacle = airlock.mkdir(airlock.mkdir(airlock.home / "kvm") / "initramfs")
    assert "cannot try whether KVM boots" in refusal(airlock)
    obstacle.rmdir()
    assert last_boot(airlock)


def test_without_mke2fs_no_microvm_is_chosen(airlock, small_template, kernel):
    with_devices(airlock, hidden="/sbin/mke2fs")
    assert "install e2fsprogs" in run(airlock, check=True).stderr
    assert re.search("^limited +mke2fs .*e2fsprogs", airlock.cli("doctor").stdout, re.M)


@pytest.mark.as_user
def test_a_vmm_that_fails_is_named_before_one_that_is_missing(airlock, failing_firecracker):
    assert NO_KVM in run(airlock, check=True).stderr


@pytest.mark.as_user
def test_firecracker_by_name_blames_kvm_and_remembers(airlock, failing_firecracker):
    said = refusal(airlock, "--runtime=firecracker")
    assert re.search(f"needs KVM.*doctor.*--emulate.*{NO_KVM}", said)
    assert boot_in(said) == boot_in(refusal(airlock, "--runtime=firecracker"))


def test_doctor_takes_no_success_back(airlock, failing_qemu):
    last_boot(airlock)
    record = airlock.home / "kvm/QEMU"
    success = re.sub("(?s)fails, .*", "boots\n", record.read_text())
    record.write_text(success)
    assert re.search(f"^limited +qemu .*{NO_KVM}", airlock.cli("doctor").stdout, re.M)
    assert record.read_text() == success


@pytest.mark.as_root
def test_root_runs_no_firecracker_without_its_jailer(airlock, small_template):
    program = shutil.copy("/usr/bin/true", airlock.work / "firecracker")
    done = run(airlock, "--runtime=firecracker", "--firecracker", program, env={"PATH": "/none"})
    assert done.returncode == 125
    assert "only under its jailer" in done.stderr


def test_sandboxes_that_start_together_share_one_trial(airlock, failing_qemu):
    args = "run", "--runtime=qemu", "--template", templates.SMALL, "--", "true"
    children = [airlock.popen(*args, stderr=subprocess.PIPE, text=True) for _ in range(4)]
    boots = {boot_in(child.communicate()[1]) for child in children}
    assert boots == {last_boot(airlock)}


def test_the_answer_stands_until_something_changes(airlock, failing_qemu):
    record, current = airlock.home / "kvm/QEMU", airlock.home / "kernel/current"

    def new_kernel():
        current.unlink()
        kernel.prepare(airlock.program, airlock.home)

    def reboot():
        record.write_text(re.sub("(?m)^boot .", "boot _", record.read_text()))

    changes = [
        failing_qemu.touch,
        new_kernel,
        reboot,
        lambda: os.utime(record, (0, 0)),
        lambda: record.write_text("junk"),
    ]
    before = last_boot(airlock)
    for change in changes:
        assert last_boot(airlock) == before
        change()
        assert before != (before := last_boot(airlock))
    again = boot_in(airlock.cli("doctor").stdout)
    assert before != again == last_boot(airlock)
    assert last_boot(airlock, "--boot-timeout=1m") != again

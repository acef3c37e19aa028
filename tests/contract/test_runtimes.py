"""
What `airlock run` does alike in every runtime, and then what only a virtual machine must.
A boot is dear, so the tests of a class share one sandbox.
"""

import ctypes
import errno
import hashlib
import os
import random
import re
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import PATIENCE, SLOW, clients, hosts, machine, runtimes, wait_until
from support.dns import Resolver
from support.messages import Response
from support.origins import Origins
from support.policies import credentialed
from support.sandbox import GuestError
from support.scene import API, OTHER, token_in
from support.terminal import Terminal

pytestmark = pytest.mark.timeout(300 * SLOW)

GUEST, GATEWAY = "169.254.0.21", "169.254.0.22"
ELSEWHERE = "203.0.113.7"  # set aside for examples
BULK = random.Random(0).randbytes(1 << 20)


@pytest.fixture(scope="module")
def dns():
    with Resolver() as server:
        yield server


@pytest.fixture(scope="module")
def equip(request, runtime, python_root):
    return lambda lab: lab.use(
        runtime, python_root, lambda: request.getfixturevalue("prepared_kernel")
    )


@pytest.fixture(scope="module")
def lab(stage, dns, equip):
    with runtimes.lab(stage, os.geteuid(), dns) as made:
        equip(made)
        yield made
        made.finish()


@pytest.fixture(scope="module")
def thorough(stage, runtime, pytestconfig):
    """For the tests that are left out of the sample which a sanitized build boots."""
    if stage.sanitized and runtime != "namespace" and not pytestconfig.getoption("runtimes"):
        pytest.skip("boots only in the build without sanitizers")


def failure(sandbox, source):
    """The class of the exception that the code raises there."""
    with pytest.raises(GuestError) as raised:
        sandbox.eval(source)
    return raised.value.kind


def plain(stderr):
    """Less the warning that an emulated machine always has."""
    return re.sub("airlock: the machine is emulated.*\n", "", stderr)


def footprint(sandbox):
    """The host's processes and cgroups that a running sandbox has."""
    pids = [p.pid for p in machine.descendants(sandbox.process.pid) if p.name != "airlock-vault"]
    return pids, {folder for pid in pids for folder in hosts.cgroups_of(pid)}


def knobs(sandbox, *names):
    """The first words of the files of these names in its cgroups."""
    paths = (Path(folder) / name for folder in footprint(sandbox)[1] for name in names)
    return {path.read_text().split()[0] for path in paths if path.exists()}


def vmm_of(sandbox):
    below = machine.descendants(sandbox.process.pid)
    (pid,) = (p.pid for p in below if p.name.startswith(("qemu", "firecracker")))
    return pid


class TestAnOrdinarySandbox:
    @pytest.fixture(scope="class")
    @classmethod
    def origin(cls, lab, ca):
        def answer(request):
            if request.path == "/bulk":
                return Response(hashlib.sha256(request.body).digest() + BULK)
            return Response(f"you sent {token_in(request)}")

        before = list(lab.options)
        with Origins(lab, ca) as origins:
            origins.tcp("db.example.com", 5432, lambda sock: sock.sendall(b"speaks first"))
            yield origins.https(API, answer, http2=True)
        lab.options = before

    @pytest.fixture(scope="class")
    @classmethod
    def token(cls, lab):
        return lab.secret("token")

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, lab, origin, token):
        policy = credentialed(API, {"domain": "db.example.com", "ports": [5432]})
        started = lab.start("--env=GIVEN=a b", "--workdir=/opt", policy=policy)
        yield started
        assert started.stop() == 0

    def test_commands_run_as_user(self, sandbox):
        done = sandbox.sh("echo $(id -u) $(id -g) $(id -un) $HOME")
        assert done.stdout == "1000 1000 user /home/user\n"

    def test_the_environment_and_the_working_folder_are_as_given(self, sandbox):
        assert sandbox.sh('echo "$GIVEN,$PWD,$AIRLOCK_HOME"').stdout == "a b,/opt,\n"

    def test_it_sees_only_its_own_processes(self, sandbox):
        names = sandbox.sh("exec cat /proc/[0-9]*/comm").stdout.split()
        assert names == ["airlock-guest", "python3", "cat"]

    def test_the_guest_is_out_of_reach(self, sandbox):
        assert failure(sandbox, "open('/proc/1/mem', 'rb')") == "PermissionError"

    def test_its_name_resolves(self, sandbox):
        name = sandbox.eval("socket.gethostname()")
        assert name == "airlock"
        assert sandbox.eval("socket.gethostbyname(name)", name=name) == "127.0.1.1"

    def test_the_clock_is_right(self, sandbox):
        before = time.time()
        there = sandbox.eval("import time; time.time()")
        assert before - 5 * SLOW < there < time.time() + 5 * SLOW

    @pytest.mark.parametrize("folder", ["/home/user", "/tmp", "/dev/shm"])
    def test_files_can_be_written_and_run(self, sandbox, folder):
        script = f"cd {folder}; printf '#!/bin/sh\\necho ran' > a; chmod +x a; mv a b; ./b"
        assert sandbox.sh(script).stdout == "ran\n"

    def test_the_template_is_there(self, sandbox):
        assert sandbox.sh("cat /opt/kept").stdout == "from the template\n"

    def test_the_usual_devices_work(self, sandbox):
        script = "head -c 9 /dev/zero /dev/urandom /dev/random > /dev/null && echo ok > /dev/stdout"
        assert sandbox.sh(script).stdout == "ok\n"
        assert sandbox.eval("import os; os.ttyname(os.openpty()[1])").startswith("/dev/pts/")

    @pytest.mark.parametrize("address", ["127.0.0.1", GUEST])
    def test_it_can_serve_itself(self, sandbox, address):
        source = """
            with socket.create_server(("", 80)) as server, socket.socket(type=2) as udp:
                socket.create_connection((address, 80)).sendall(b"tcp")
                udp.bind(("", 443))
                udp.sendto(b"udp", (address, 443))
                got = server.accept()[0].recv(9), udp.recv(9)
            got
        """
        assert sandbox.eval(source, address=address) == (b"tcp", b"udp")

    @clients.each_tls_way
    def test_the_origin_gets_the_secret_and_the_sandbox_never(self, sandbox, origin, token, way):
        response = clients.connect(sandbox, API, way).request("GET", "/")
        assert origin.last.headers.get("authorization") == f"Bearer {token}"
        assert response.body.startswith(b"you sent ")
        assert token.encode() not in response.body
        assert token not in sandbox.sh("env; cat /proc/cmdline").stdout

    def test_bulk_crosses_whole_both_ways(self, sandbox):
        source = """
            import hashlib, os, ssl
            sent = os.urandom(1 << 20)
            tls = ssl.create_default_context().wrap_socket(
                socket.create_connection((host, 443)), server_hostname=host)
            tls.sendall(b"POST /bulk HTTP/1.1\\r\\nhost: %s\\r\\nconnection: close\\r\\n"
                b"content-length: %d\\r\\n\\r\\n%s" % (host.encode(), len(sent), sent))
            got = tls.makefile("rb").read()
            hashlib.sha256(sent).digest() in got, len(got)
        """
        intact, received = sandbox.eval(source, host=API)
        assert intact
        assert received > len(BULK)

    def test_other_protocols_pass_where_allowed(self, sandbox):
        assert sandbox.connect("db.example.com", 5432).read_all() == b"speaks first"

    @clients.each_way
    def test_a_denial_explains_itself(self, sandbox, way):
        response = clients.connect(sandbox, OTHER, way).request("GET", "/")
        assert clients.refusal(response)["host"] == OTHER

    def test_an_address_is_denied_too(self, sandbox):
        assert clients.connect(sandbox, ELSEWHERE, "plain").request("GET", "/").status == 403

    def test_lookups_are_answered_here_whoever_is_asked(self, sandbox, dns):
        query = b"\0\1\1\0\0\1\0\0\0\0\0\0\3api\7example\3com\0\0\1\0\1"
        source = """
            with socket.socket(type=socket.SOCK_DGRAM) as udp:
                udp.sendto(query, (resolver, 53))
                answer, sender = udp.recvfrom(512)
            socket.inet_ntoa(answer[-4:]), sender
        """
        address = sandbox.eval("socket.gethostbyname(name)", name=API)
        assert sandbox.eval(source, query=query, resolver=ELSEWHERE) == (address, (ELSEWHERE, 53))
        assert dns.queries == []

    def test_other_udp_and_ipv6_fail_at_once(self, sandbox):
        udp = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('{ELSEWHERE}', 443))"
        assert failure(sandbox, udp) == "PermissionError"
        ipv6 = "import errno; errno.errorcode[socket.socket(10).connect_ex(('2001:db8::1', 443))]"
        assert sandbox.eval(ipv6) == "ENETUNREACH"

    def test_the_audit_log_has_the_requests(self, sandbox, lab):
        clients.connect(sandbox, API).request("GET", "/noted")
        wait_until(lambda: lab.audit(host=API, path="/noted"), "the record")

    def test_the_vmm_is_confined(self, machine_only, sandbox, lab):
        pid = vmm_of(sandbox)
        status = hosts.status_of(pid)
        assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
        assert int(status["CapPrm"][0], 16) == 0
        assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
        for kind in "mnt", "pid", "net", "ipc":
            assert os.readlink(f"/proc/{pid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
        root = Path(f"/proc/{pid}/root")
        for path in lab.home, "/proc", "/etc/passwd", "/home":
            assert not (root / str(path).lstrip("/")).exists()
        for name in "vmlinux", "root.ext4", *["usr"] * (root / "usr").exists():
            assert os.statvfs(root / name).f_flag & os.ST_RDONLY
        assert Path(f"/proc/{pid}/environ").read_bytes() == b""

    def test_the_vmm_is_limited(self, machine_only, sandbox, runtime):
        pid = vmm_of(sandbox)
        limits = Path(f"/proc/{pid}/limits").read_text()
        assert int(re.search(r"Max file size +\d+ +(\d+)", limits)[1]) < 11 << 30
        if not hosts.cgroups_of(pid):
            pytest.skip("airlock cannot make a cgroup here")
        (memory,) = knobs(sandbox, "memory.max", "memory.limit_in_bytes")
        ram = (1024 + 32 + 80) << 20
        # Once it has been saved, as the first machine is, Firecracker has room for that file.
        spare = {64 << 20, (64 << 20) + ram} if runtime == "firecracker" else {128 << 20, 384 << 20}
        assert int(memory) - ram - ram // 128 in spare
        assert knobs(sandbox, "pids.max") <= {"257", "258"}

    def test_its_memory_is_not_merged_with_others(self, machine_only, sandbox):
        maps = Path(f"/proc/{vmm_of(sandbox)}/smaps").read_text()
        assert "VmFlags" in maps
        assert not re.search("VmFlags:.* mg", maps)

    def test_emulation_is_named(self, sandbox, runtime, lab):
        if runtime == "qemu" and os.geteuid() != 0:
            pytest.skip("needs a machine without KVM, which root makes")
        assert ("the machine is emulated" in sandbox.stderr) == (runtime == "qemu")
        wait_until(lambda: ("is emulated" in str(lab.audit())) == (runtime == "qemu"), "the record")

    def test_the_kernel_keeps_its_defences(self, machine_only, sandbox):
        options = sandbox.sh("cat /proc/cmdline").stdout
        assert "console=" in options
        assert not re.search("mitigations|init_on_alloc|nopti|nosm[ae]p", options)

    def test_it_is_offered_no_nested_machines(self, machine_only, sandbox):
        flags = sandbox.sh("grep ^flags /proc/cpuinfo").stdout.split()
        assert "sse2" in flags
        assert not {"vmx", "svm"} & set(flags)

    def test_the_disk_is_sparse(self, machine_only, sandbox, lab):
        (disk,) = (os.stat(folder / "disk.ext4") for folder in lab.live())
        assert disk.st_size > 10 << 30
        assert disk.st_blocks * 512 < 32 << 20


@pytest.mark.usefixtures("thorough")
class TestRoot:
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, lab):
        started = lab.start("--user=root", "--memory=96M")
        yield started
        started.stop()

    def test_root_changes_the_template_for_itself_alone(self, sandbox, lab):
        script = "cd /opt; echo new > changed; rm removed; mkdir /new; id -u; cat changed; ls"
        assert sandbox.sh(script).stdout.split() == ["0", "new", "changed", "kept"]
        after = lab.sh("cat /opt/changed /opt/removed; ls -d /new")
        assert after.stdout == "from the template\n" * 2

    def test_files_have_owners(self, sandbox, runtime):
        if runtime == "namespace" and os.geteuid() != 0:
            pytest.skip("needs more ids than one")
        script = "touch /tmp/f; chown 12:34 /tmp/f; stat -c %u:%g /tmp/f /home/user"
        assert sandbox.sh(script).stdout.split() == ["12:34", "1000:1000"]
        assert "Permission denied" in sandbox.sh("su user -c 'echo > /opt/kept'").stderr

    def test_the_guest_is_out_of_reach(self, sandbox):
        assert failure(sandbox, "open('/proc/1/mem', 'rb')") == "PermissionError"

    def test_it_cannot_write_to_the_template_or_its_cgroup(self, machine_only, sandbox):
        for path in "/dev/vda", "/sys/fs/cgroup/memory.max":
            assert failure(sandbox, f"open('{path}', 'r+b', 0).write(b'max')") == "PermissionError"

    def test_nothing_but_the_gateway_hears_its_frames(self, machine_only, sandbox):
        def listen_beside_the_gateway():
            with open(f"/proc/{vmm_of(sandbox)}/ns/net") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
            udp = socket.socket(type=socket.SOCK_DGRAM)
            udp.bind(("", 4000))
            return udp, socket.create_server(("", 4000))

        if os.geteuid() != 0:
            pytest.skip("needs root, to listen in the sandbox's network")
        with ThreadPoolExecutor(1) as thread:
            udp, tcp = thread.submit(listen_beside_the_gateway).result()
        source = """
            import struct
            socket.gethostbyname("example.com")
            mac = bytes.fromhex(open("/proc/net/arp").readlines()[1].split()[3].replace(":", ""))
            raw = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(0x800))
            for sender in elsewhere, guest:
                head = struct.pack(">BBHIBBH", 0x45, 0, 28, 0, 64, 17, 0)
                head += socket.inet_aton(sender) + socket.inet_aton(gateway)
                total = sum(struct.unpack(">10H", head)) % 0xFFFF
                head = head[:10] + struct.pack(">H", 0xFFFF - total) + head[12:]
                body = struct.pack(">4H", 4000, 4000, 8, 0)
                raw.sendto(head + body, ("eth0", 0x800, 0, 0, mac))
            while (packet := raw.recv(2000))[9] != socket.IPPROTO_ICMP:
                pass
            socket.inet_ntoa(packet[16:20]), packet[20], packet[21]
        """
        with udp, tcp:
            refusal = sandbox.eval(source, guest=GUEST, gateway=GATEWAY, elsewhere=ELSEWHERE)
            assert refusal == (GUEST, 3, 3)  # port unreachable
            response = clients.connect(sandbox, GATEWAY, "plain", 4000).request("GET", "/")
            assert response.status == 403
            for listener, take in (udp, lambda: udp.recv(9)), (tcp, tcp.accept):
                listener.setblocking(False)
                with pytest.raises(BlockingIOError):
                    take()
        assert "tap0" not in Path(f"/proc/{vmm_of(sandbox)}/net/if_inet6").read_text()

    def test_frames_from_another_address_are_dropped(self, machine_only, sandbox):
        """Of the outcome: it holds even without the tap's rule on senders."""

        def delivered():
            lines = Path(f"/proc/{vmm_of(sandbox)}/net/snmp").read_text().splitlines()
            names, values = (line.split() for line in lines if line.startswith("Udp:"))
            return int(values[names.index("InDatagrams")])

        source = """
            import struct
            query = bytes.fromhex("000101000001000000000000" "016100" "00010001")
            raw = socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_RAW)
            head = struct.pack(">BBHIBBH", 0x45, 0, 0, 0, 64, 17, 0)
            head += socket.inet_aton(elsewhere) + socket.inet_aton(gateway)
            body = struct.pack(">4H", 4000, 53, 8 + len(query), 0) + query
            raw.sendto(head + body, (gateway, 0))
            with socket.socket(type=socket.SOCK_DGRAM) as udp:
                udp.sendto(query, (gateway, 53))
                udp.recv(512)
        """
        before = delivered()
        sandbox.eval(source, gateway=GATEWAY, elsewhere=ELSEWHERE)
        assert delivered() == before + 1

    def test_a_panic_fails_the_sandbox_with_its_reason(self, machine_only, sandbox):
        """And not with that of a kill which it has outlived."""
        assert sandbox.sh("python3 -c 'b\"x\" * (110 << 20)'; echo $?").stdout == "137\n"
        sandbox.begin(r"""
            open("/dev/kmsg", "wb", 0).write(b"<0>last words \033]0;title\007\n")
            open("/proc/sysrq-trigger", "wb", 0).write(b"c")
        """)
        assert sandbox.process.wait(PATIENCE) == 125
        assert "machine stopped: Kernel panic - not syncing: sysrq triggered" in sandbox.stderr
        assert re.search(r"\n  \| .*last words .x1b\]0;title", sandbox.stderr)
        assert "\033" not in sandbox.stderr


@pytest.mark.usefixtures("thorough")
class TestLimits:
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, lab):
        limits = "--memory=96M", "--pids=10", "--disk=16M", "--cpus=0.9", "--disk-rate=8M"
        started = lab.start(*limits)
        yield started
        started.stop()

    @pytest.fixture
    def enforced(self, sandbox):
        if "cannot make a cgroup" in sandbox.stderr:
            pytest.skip(sandbox.stderr)

    def test_processes(self, sandbox):
        source = """
            import os, signal
            children = []
            try:
                while len(children) < 50:
                    children.append(os.fork() or signal.pause())
            except BlockingIOError:
                pass
            for child in children:
                os.kill(child, 9)
                os.waitpid(child, 0)
            len(children)
        """
        assert sandbox.eval(source) == 9

    def test_disk(self, sandbox):
        done = sandbox.sh("""
            cd; dd if=/dev/zero of=a bs=1M count=16 && dd if=/dev/zero of=b bs=1M count=16
            cat a b | wc -c; rm a b
        """)
        assert "No space left" in done.stderr
        assert 16 << 20 <= int(done.stdout) <= 19 << 20

    def test_disk_rate(self, sandbox, runtime):
        """However slow the machine, this cannot be fast."""
        if runtime == "namespace":
            assert "the disk rate is not enforced" in sandbox.stderr
            return
        started = time.monotonic()
        script = "cd; for n in 1 2 3; do dd if=/dev/zero of=a bs=1M count=10 conv=fsync; done; rm a"
        assert sandbox.sh(script).returncode == 0
        assert time.monotonic() - started > 2
        if runtime != "firecracker":  # an emulated machine may be as slow with no limit
            arguments = Path(f"/proc/{vmm_of(sandbox)}/cmdline").read_text()
            assert arguments.count(f"throttling.bps-total={8 << 20}\0") == 2

    def test_cpu(self, sandbox, enforced):
        assert knobs(sandbox, "cpu.max", "cpu.cfs_quota_us") == {"90000"}

    def test_memory(self, sandbox, runtime, request):
        if runtime == "namespace":
            request.getfixturevalue("enforced")
        allocate = "python3 -c 'b\"x\" * ({} << 20)'; echo $?"
        assert sandbox.sh(allocate.format(48)).stdout == "0\n"
        assert sandbox.sh(allocate.format(110)).stdout == "137\n"
        assert sandbox.stop() == 0
        assert "a process was killed at the memory limit of 96M" in sandbox.stderr


def test_streams_and_the_status_arrive_and_nothing_is_left(lab):
    done = lab.sh("cat; echo aside >&2; sleep 999 & exit 42", input=BULK, text=False)
    assert (done.returncode, plain(done.stderr.decode())) == (42, "aside\n")
    assert done.stdout == BULK
    assert lab.live() == []
    assert all(path.name.startswith("audit") for path in lab.home.glob("ended/*/*"))


@pytest.mark.usefixtures("thorough")
class TestEndings:
    def test_a_missing_command(self, lab):
        done = lab.run("no-such-program")
        assert done.returncode == 127
        assert "no-such-program" in done.stderr

    def test_an_unknown_user(self, lab):
        done = lab.run("true", options=["--user=nemo"])
        assert done.returncode == 125
        assert "nemo" in done.stderr

    def test_the_time_limit(self, lab):
        done = lab.run("sleep", "999", options=["--timeout=1s"])
        assert (done.returncode, plain(done.stderr)) == (124, "airlock: timed out after 1s\n")

    def test_a_terminal(self, lab):
        terminal = Terminal(lab)
        script = "trap 'stty size' WINCH; echo $TERM $(stty size); read x; echo got $x; "
        process = terminal.run(script + "while :; do read x; done")
        terminal.expect("vt220 24 80\r\n")
        terminal.type("a line\n")
        terminal.expect("got a line\r\n")
        terminal.resize(50, 132)
        terminal.expect("50 132\r\n")
        terminal.type("\x03")
        assert process.wait(PATIENCE) in (128 + signal.SIGINT, -signal.SIGINT)
        assert terminal.modes == terminal.first_modes
        terminal.close()

    @pytest.mark.parametrize("account", ["root", "user"], indirect=True)
    def test_it_dies_with_its_keeper_and_is_swept(self, lab, stage, dns, equip, account):
        with runtimes.lab(stage, account, dns) as other:
            if account == lab.uid:
                other = lab
            else:
                equip(other)
            sandbox = other.start("--pids=100")
            assert sandbox.sh("id -u").stdout == "1000\n"
            pids, cgroups = footprint(sandbox)
            for pid in pids:  # so that none can end merely because its stream has
                os.kill(pid, signal.SIGSTOP)
            sandbox.process.kill()
            try:
                wait_until(lambda: not any(map(machine.alive, pids)), "its processes to end")
            finally:
                for pid in filter(machine.alive, pids):
                    os.kill(pid, signal.SIGKILL)
            for pid in pids:
                machine.reap(pid)
            assert len(other.live()) == 1
            other.run("true", options=["--runtime=namespace", "--template=host"], check=True)
            assert other.live() == []
            assert not any(map(os.path.exists, cgroups))
            assert not list(other.home.glob("ended/*/*.ext4"))


@pytest.mark.usefixtures("machine_only")
class TestAMachineThatFails:
    @pytest.mark.parametrize(
        ("option", "named"), [("--template=host", '"host"'), ("--mount=/usr/share:/mnt", "--mount")]
    )
    def test_what_no_machine_can_do_is_refused_by_name(self, lab, option, named):
        done = lab.run("true", options=[option])
        assert done.returncode == 125
        assert named in done.stderr
        assert "namespace" in done.stderr

    def test_kvm_is_never_done_without_unasked(self, lab, runtime, monkeypatch):
        if runtime != "qemu" or os.geteuid() != 0:
            pytest.skip("needs a machine without KVM, which root makes for qemu")
        monkeypatch.setattr(lab, "options", [])
        done = lab.run("true")
        assert done.returncode == 125
        assert "--emulate" in done.stderr

    def test_a_failure_to_set_up_names_its_cause(self, lab, thorough):
        current = lab.home / "kernel" / "current"
        whole, broken = current.readlink(), lab.folder / "broken"
        shutil.copytree(whole, broken)
        modules = (broken / "modules.cpio").read_bytes()
        (broken / "modules.cpio").write_bytes(modules.replace(b"overlay.ko\n", b"missing.ko\n"))
        current.unlink()
        current.symlink_to(broken)
        try:
            done = lab.run("true")
        finally:
            current.unlink()
            current.symlink_to(whole)
        assert done.returncode == 125
        assert "load /modules/missing.ko: No such file or directory" in done.stderr

    @pytest.fixture
    def stand_in(self, lab, runtime):
        """Has a script stand in for QEMU, to do what no sound one would. Gives the environment."""
        if runtime != "qemu":
            pytest.skip("what is under test is the same for every VMM")

        def install(script):
            folder = lab.work_path("stand-in")
            folder.mkdir(exist_ok=True)
            text = f"#!/usr/bin/dash\n{script}\nexec /usr/bin/sleep 999\n"
            lab.write(folder / "qemu-system-x86_64", text, 0o755)
            return {"PATH": f"{folder}:{machine.SYSTEM_PATH}", "AIRLOCK_COLD_BOOT": "true"}

        return install

    READY = r"printf 'airlock-init: ready\n' >&4;"
    # The keeper's greeting will do for the guest's.
    HELLO = "/usr/bin/python3 -c 'import os; os.set_blocking(4, 1); os.write(4, os.read(4, 10))';"

    @pytest.mark.parametrize(
        ("script", "reason"),
        [
            ("", "did not boot within 1s"),
            ("exit 3", "QEMU exited with status 3"),
            ("echo garbage >&4", "sent garbage"),
            (READY + "echo garbage >&4", "the sandbox's first process"),
            (READY + HELLO, "has not answered"),
        ],
        ids=["silent", "exits", "garbage", "garbage-later", "hangs-later"],
    )
    def test_one_that_misbehaves(self, lab, stand_in, script, reason):
        flood = r"/usr/bin/seq 20000; printf 'last \033[2J words\n'"
        env = stand_in(f"{flood}\n{script}")
        done = lab.run("true", options=[f"--boot-timeout={SLOW}s"], env=env)
        assert done.returncode == 125
        assert reason.replace("1s", f"{SLOW}s") in done.stderr
        assert done.stderr.endswith("  | 20000\n  | last \\x1b[2J words\n")
        assert lab.live() == []

    @pytest.mark.parametrize(
        ("console", "status"),
        [
            ("out of memory: Killed\nairlock-init: the guest was ended by signal 9", 137),
            ("out of memory: Killed\nKernel panic", 125),
            ("airlock-init: the guest was ended by signal 9", 125),
        ],
        ids=["for-memory", "after-a-kill", "for-another-reason"],
    )
    def test_only_an_end_for_memory_has_its_status(self, lab, stand_in, console, status):
        env = stand_in(f"{self.READY}{self.HELLO} echo '{console}'; exit")
        assert lab.run("true", env=env).returncode == status

    def test_a_vmm_that_is_taken_over_is_filtered(self, lab, stand_in):
        source = """if True:
            import ctypes, errno, resource
            libc = ctypes.CDLL(None, use_errno=True)
            def call(*numbers):
                failed = libc.syscall(*map(ctypes.c_long, numbers)) < 0
                return errno.errorcode[ctypes.get_errno()] if failed else "allowed"
            disk = open("/disk.ext4", "r+b")
            print("keyctl", call(250, 0, -2, 0), "io_uring", call(425, 0, 0))
            print("vsock", call(41, 40, 1, 0), "bpf", call(321, -1, 0, 0))
            print("fallocate", call(285, disk.fileno(), 1, 1 << 30, 4096))
            print("reserve", call(16, disk.fileno(), 0x40305828, 0))
            print("threads", resource.getrlimit(resource.RLIMIT_NPROC)[1])
        """
        done = lab.run("true", env=stand_in(f"/usr/bin/python3 -c '{source}'; exit"))
        assert re.findall(r"  \| (.*)", done.stderr) == [
            "keyctl ENOSYS io_uring ENOSYS",
            "vsock EAFNOSUPPORT bpf EPERM",
            f"fallocate {errno.errorcode[errno.EOPNOTSUPP]}",
            "reserve ENOTTY",
            "threads 257",
        ]

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
    def test_a_signal_during_the_boot_leaves_nothing(self, lab, stand_in, number):
        process = lab.popen("run", *lab.options, "--", "true", env=stand_in(""))
        wait_until(
            lambda: any(p.name == "sleep" for p in machine.descendants(process.pid)), "the VMM"
        )
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
        assert lab.live() == []

    def test_a_limit_that_is_lowered_is_named(self, lab, thorough):
        done = lab.run("true", options=["--disk=9T"])
        assert "the disk limit is lowered to 8T" in done.stderr

"""What a namespace sandbox's files keep over a stop, under each kind of ids."""

import textwrap

import pytest

from support.airlock import PYTHON
from support.lasting import Lasting

MAKE = """
import os, socket, struct
os.chdir(os.environ["HOME"])
def write(path, text, mode=0o644):
    with open(path, "w") as file:
        file.write(text)
    os.chmod(path, mode)
os.makedirs("a/closed/inner")
write("a/plain", "plain" * 50_000)
write("a/unreadable", "private", 0)
write("a/set-id", "", 0o4755)
write("a/closed/inner/file", "inside")
write(b"a/.wh.odd\\n\\xff" + b"x" * 240, "odd")
os.link("a/plain", "a/second-name")
os.symlink("/nowhere", "a/dangling")
os.mkfifo("a/fifo", 0o640)
with open("a/sparse", "wb") as file:
    file.seek(9 << 30)
    file.write(b"far")
    file.truncate(10 << 30)
os.setxattr("a/plain", "user.note", b"\\0value")
os.setxattr("a", "user.empty", b"")
write("a/listed", "read-only, by an ACL")
acl = b"".join(struct.pack("<HHi", tag, 6, -1) for tag in (1, 4, 16, 32))
os.setxattr("a/listed", "system.posix_acl_access", struct.pack("<I", 2) + acl)
os.setxattr("a/listed", "user.note", b"after the ACL")
os.chmod("a/listed", 0o444)
os.utime("a/plain", ns=(0, 1_234_567_890_123_456_789))
os.utime("a/dangling", ns=(0, 5), follow_symlinks=False)
os.chmod("a/closed", 0)
if os.getuid() == 0:
    os.chown("a/unreadable", 12, 34)
    os.chown("a/dangling", 56, 78, follow_symlinks=False)
socket.socket(socket.AF_UNIX).bind("/tmp/socket")
"""

# Opens up what is closed, and closes it again.
DESCRIBE = """
import hashlib, os, stat, sys
def describe(path):
    st = os.lstat(path)
    facts = [oct(st.st_mode), st.st_uid, st.st_gid, st.st_mtime_ns]
    if stat.S_ISLNK(st.st_mode):
        facts.append(os.readlink(path))
    elif not stat.S_ISFIFO(st.st_mode):
        if closed := not st.st_mode & 0o400:
            os.chmod(path, 0o700)
        facts.append({name: os.getxattr(path, name) for name in sorted(os.listxattr(path))})
        if stat.S_ISDIR(st.st_mode):
            for name in sorted(os.listdir(path)):
                describe(os.path.join(path, name))
        else:
            with open(path, "rb") as file:
                file.seek(9 << 30 if st.st_size > 1 << 30 else 0)
                digest = hashlib.sha256(file.read(1 << 20)).hexdigest()
            facts += [st.st_size, st.st_nlink, st.st_blocks < 2000, digest]
        if closed:
            os.chmod(path, st.st_mode)
    print(ascii(path), *facts)
for path in sys.argv[1:]:
    describe(os.path.expanduser(path))
"""


def python(box, code, *argv, **fields):
    done = box.server.run(box.id, PYTHON, "-Bc", textwrap.dedent(code), *argv, **fields)
    assert done.returncode == 0, done.stderr
    return done.stdout


def restart(box):
    box.do("stop", "stopped")
    box.do("start", "running")


@pytest.mark.only_ids("root", "one")
def test_on_the_host_template(serve, ids):
    box = Lasting(serve(), template="host", runtime="namespace")
    python(box, MAKE)
    box.sh("echo kept >/tmp/file; touch /dev/shm/memory")
    before = python(box, DESCRIBE, "~", "/tmp/file")
    restart(box)
    assert python(box, DESCRIBE, "~", "/tmp/file") == before
    assert box.sh("ls /tmp /dev/shm") == "/dev/shm:\n\n/tmp:\nfile\n"


def test_on_a_template(ids, small_template, serve):
    box = Lasting(serve(), template=small_template, runtime="namespace")
    user = {"user": "user" if ids == "one" else "root"}
    python(box, MAKE, **user)
    box.sh(
        """
        cd /usr/lib/python3*
        rm this.py; rm -r wsgiref; echo changed >>antigravity.py
        rm -r xmlrpc; mkdir xmlrpc; touch xmlrpc/only
        rm -r curses; echo now a file >curses
        rm glob.py; mkdir glob.py
        chmod 555 html
        echo 127.0.0.9 mine >>/etc/hosts
        mkdir /top; ln -s "$PWD" /top/library
        """,
        **user,
    )
    look = "cd /top/library; ls -A . xmlrpc; cat curses /etc/hosts; stat -c %a . html glob.py"
    before = python(box, DESCRIBE, "~/a", "/top", **user), box.sh(look)
    for _ in range(2):  # what was put back is saved as well
        restart(box)
        assert (python(box, DESCRIBE, "~/a", "/top", **user), box.sh(look)) == before
    assert box.sh("tail -c8 /top/library/antigravity.py") == "changed\n"


def test_a_checkpoint_stops_the_others_and_leaves_them_as_they_were(serve):
    box = Lasting(serve(), template="host", runtime="namespace")
    box.sh("head -c 20000000 /dev/zero >between")
    box.background("""
        import itertools, os
        first, last = (os.open(name, os.O_WRONLY | os.O_CREAT, 0o644) for name in "az")
        for n in itertools.count():
            for file in first, last:
                os.pwrite(file, b"%20d" % n, 0)
            if n == 0:
                print("ready")
    """)
    snapshot = box.do("checkpoint", "running")["snapshot_id"]
    box.sh('old=$(cat a); while [ "$(cat a)" = "$old" ]; do :; done')
    box.do("rollback", "running", snapshot_name=snapshot, auto_restart=True)
    first, last = map(int, box.sh("cat a z").split())
    assert first - last in (0, 1)

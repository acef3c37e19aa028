"""--workspace on the namespace runtime. tests/contract has what every runtime must do."""

import fcntl
import os
import signal
import stat
import struct

import pytest

from support import PATIENCE, canary, hosts, templates, wait_until
from support.checkouts import Checkout, reported


@pytest.fixture
def project(airlock):
    return Checkout(airlock)


def done(sandbox, script):
    result = sandbox.sh("set -e\n" + script)
    assert result.returncode == 0, result.stderr
    return result.stdout


def left(airlock):
    return [line.split()[1] for line in airlock.cli("workspace", "list").stdout.splitlines()]


@pytest.mark.each_user
def test_every_kind_of_change_arrives_at_the_end(airlock, project):
    project.host("""
        mkdir -p gone/deep remade becomes-file moved
        for f in same edited removed gone/deep/x remade/old becomes-file/x becomes-folder moved/x
        do echo old > $f; done
    """)
    before = project.files()
    sandbox = project.start()
    script = """
        pwd; touch same; echo new >> edited; rm -r removed gone remade becomes-file becomes-folder
        mkdir -p remade becomes-folder empty sealed; mv moved there
        for f in remade/new becomes-file becomes-folder/x sealed/x tool; do echo new > $f; done
        ln -s ../edited remade/link; ln tool twin; mkfifo pipe
        chmod 755 tool; chmod 555 sealed; touch -d @1000000000 tool
    """
    assert done(sandbox, script) == "/workspace\n"
    assert project.files() == before
    assert sandbox.stop() == 0
    new = ["remade/new", "becomes-file", "becomes-folder/x", "sealed/x", "tool", "twin"]
    assert project.files() == dict.fromkeys(new, "new") | {
        "same": "old",
        "edited": "old\nnew",
        "there/x": "old",
        "remade/link": "-> ../edited",
    }
    tool = (project / "tool").stat()
    assert (stat.S_IMODE(tool.st_mode), tool.st_mtime, tool.st_uid) == (0o755, 1e9, airlock.uid)
    assert stat.S_IMODE((project / "sealed").stat().st_mode) == 0o555
    assert (project / "empty").is_dir() and not (project / "gone").exists()
    assert "8 added, 1 changed, 6 deleted\n" in sandbox.stderr
    assert reported(sandbox.stderr, "changed") == {"edited"}
    assert not list(airlock.home.glob("workspaces/*"))


def test_files_come_back_as_the_owners_whoever_wrote_them(airlock, ids, small_template):
    project = Checkout(airlock)
    project.host("echo old > private; chmod 600 private")
    for number, template in enumerate(["host", templates.SMALL]):
        script = f"echo new >> private; mkdir d{number}; echo x > d{number}/f; chmod 0 d{number}/f"
        project.inside(script, "--user", "root", "--template", template)
    assert (project / "private").read_text() == "old\nnew\nnew\n"
    assert {path.lstat().st_uid for path in project.path.rglob("*")} == {airlock.uid}
    assert not list(airlock.home.glob("workspaces/*"))


@pytest.mark.as_root
def test_root_writes_as_the_folders_owner(project):
    project.host("echo old > file; chown -R 4321:4322 .; chmod 700 .")
    project.inside("echo new > file; echo new > more")
    assert {(p.stat().st_uid, p.stat().st_gid) for p in project.path.iterdir()} == {(4321, 4322)}
    assert project.files() == {"file": "new", "more": "new"}


def test_a_failed_command_keeps_its_status_and_its_changes(project):
    assert project.inside("echo a > a; exit 3", check=False).returncode == 3
    assert project.inside("true").stderr == ""
    assert project.files() == {"a": "a"}


def test_a_sparse_file_stays_so(project):
    project.inside("echo head > big; truncate -s 100G big; echo tail >> big")
    big = (project / "big").stat()
    assert (big.st_size, big.st_blocks < 1024) == ((100 << 30) + 5, True)


@pytest.mark.each_user
def test_read_only_and_discard_leave_the_folder_alone(airlock, project):
    project.host("echo old > file; echo key > .env")
    script = "ls -A; echo new > file; cat file"
    frozen = airlock.sh(script, "--workspace", "project:ro", "--hide", ".env")
    assert frozen.stdout == "file\nold\n" and "Read-only file system" in frozen.stderr
    assert airlock.sh(script, "--workspace", "project:discard").stdout == ".env\nfile\nnew\n"
    assert project.files() == {"file": "old", ".env": "key"}
    assert not list(airlock.home.glob("workspaces/*"))


def test_both_versions_stay_where_the_host_changed_meanwhile(project):
    project.host("""
        mkdir folder swapped other
        for f in both agreed removed folder/a folder/b kind swapped/x; do echo old > $f; done
        echo elsewhere > other/x
    """)
    sandbox = project.start()
    script = """
        rm -r removed folder kind; mkdir kind
        for f in both agreed fresh kind/x swapped/x; do echo theirs > $f; done
    """
    done(sandbox, script)
    project.host("""
        for f in both removed folder/a folder/c fresh kind; do echo ours > $f; done
        echo theirs > agreed; rm -r swapped; mv other swapped
    """)
    assert sandbox.stop() == 0
    ours = ["both", "removed", "folder/a", "folder/c", "fresh", "kind"]
    theirs = ["agreed", "both.airlock", "fresh.airlock", "kind.airlock/x", "swapped/x.airlock"]
    expected = dict.fromkeys(ours, "ours") | dict.fromkeys(theirs, "theirs")
    assert project.files() == expected | {"swapped/x": "elsewhere"}
    assert reported(sandbox.stderr, "conflict") == {*ours, "swapped/x"}


def test_the_other_names_of_a_file_are_not_taken_for_changed(airlock, project):
    """Replacing one name sets the change time of the rest, as in cargo's target folder."""
    project.host("echo old > a; for f in b c d e; do ln a $f; done")
    sandbox = project.start()
    done(sandbox, "rm a b c; echo new > b")
    airlock.cli("workspace", "apply", check=True)
    airlock.cli("workspace", "apply", check=True)
    done(sandbox, "rm d; echo new > d")
    airlock.cli("workspace", "apply", check=True)
    done(sandbox, "rm e")
    project.host("echo mine > e")
    assert sandbox.stop() == 0
    assert project.files() == {"b": "new", "d": "new", "e": "mine"}


def is_only_in_memory(path):
    """Whether the file system has yet to find a place for it. See FS_IOC_FIEMAP."""
    request = bytearray(struct.pack("QQIIII56x", 0, 1 << 30, 0, 0, 1, 0))
    with open(path) as file:
        try:
            fcntl.ioctl(file, 0xC020660B, request)
        except OSError:
            return False
    return bool(struct.unpack_from("I", request, 72)[0] & 4)


@pytest.mark.parametrize("count", [2, 300])
def test_changes_are_on_the_disk_before_their_source_is_dropped(project, count):
    project.host("echo plain > ../plain")
    if not is_only_in_memory(project / "../plain"):
        pytest.skip("this file system does not tell")
    project.inside(f"mkdir d; cd d; seq {count} | split -l1")
    assert sum(not is_only_in_memory(path) for path in (project / "d").iterdir()) == count


def test_writing_back_on_demand_is_not_taken_for_the_users_work(airlock, project):
    project.host("echo 0 > again")
    sandbox = project.start()
    done(sandbox, "mkdir brief; for f in again brief/x taken clash; do echo 1 > $f; done")
    assert "3 added, 1 changed" in airlock.cli("workspace", "apply", check=True).stderr
    assert project.files() == dict.fromkeys(["again", "brief/x", "taken", "clash"], "1")
    assert airlock.cli("workspace", "apply", check=True).stderr == ""
    project.host("echo mine > taken; echo mine > clash")
    done(sandbox, "echo 2 > again; echo 2 > clash; rm -r brief")
    assert sandbox.stop() == 0
    assert project.files() == {"again": "2", "taken": "mine", "clash": "mine", "clash.airlock": "2"}
    assert not (project / "brief").exists()


@pytest.mark.each_user
def test_nothing_is_lost_when_airlock_is_killed(airlock, project):
    project.host("echo old > a; echo old > b; echo old > c")
    sandbox = project.start()
    done(sandbox, "echo new > a; echo new > b; rm c")
    assert "is running" in airlock.cli("workspace", "discard", "latest").stderr
    sandbox.process.kill()
    sandbox.process.wait()
    project.host("echo mine > b")
    notice = project.inside("true").stderr
    assert left(airlock) == ["unwritten"]
    airlock.cli(*notice.split("`")[1].split()[1:], check=True)
    assert project.files() == {"a": "new", "b": "mine", "b.airlock": "new"}
    assert left(airlock) == []


@pytest.mark.as_user
def test_a_write_back_that_fails_keeps_the_changes_for_another_try(airlock, project):
    sandbox = project.start()
    done(sandbox, "echo new > file")
    project.path.rename(airlock.work / "moved")
    assert sandbox.stop() == 125
    assert "--to DIR" in sandbox.stderr and left(airlock) == ["unwritten"]
    os.chown(airlock.work / "moved", 0, 0)
    refused = airlock.cli("workspace", "apply", "--to", "moved")
    assert (refused.returncode, reported(refused.stderr, "failed")) == (1, {"file"})
    airlock.own(airlock.work / "moved")
    airlock.cli("workspace", "apply", "--to", "moved", check=True)
    assert (airlock.work / "moved/file").read_text() == "new\n" and left(airlock) == []


def test_a_write_back_that_is_killed_can_be_finished(airlock, project):
    sandbox = project.start()
    done(sandbox, "mkdir many; cd many; seq 200 | split -l1 -a4 -d")
    sandbox.process.kill()
    sandbox.process.wait()
    writer = airlock.popen("workspace", "apply")
    wait_until((project / "many/x0000").exists, "the write-back to begin")
    writer.send_signal(signal.SIGKILL)
    writer.wait()
    airlock.cli("workspace", "apply")
    assert project.files() == {f"many/x{n:04}": str(n + 1) for n in range(200)}


@pytest.mark.each_user
def test_what_is_hidden_is_neither_seen_nor_changed(airlock, project):
    secret = canary()
    hidden = [".env", "a/b/.env", "a/key.pem", "conf/private/x"]
    project.host(f"""
        mkdir -p a/b conf/private b/conf/private; echo plain > b/conf/private/x
        for f in {" ".join(hidden)}; do echo {secret} > $f; done
    """)
    sandbox = project.start(*(f"--hide={g}" for g in [".env", "*.pem", "conf/private", "later"]))
    project.host(f"echo {secret} > later; echo {secret} > new; mv new .env")
    assert done(sandbox, "find . -type f") == "./b/conf/private/x\n"
    done(sandbox, "echo forged > .env; rm -r a conf; echo forged > conf; ln -s .env leak")
    assert sandbox.stop() == 0
    untouched = dict.fromkeys([*hidden, "later"], secret)
    assert project.files() == untouched | {"b/conf/private/x": "plain", "conf.airlock": "forged"}
    assert reported(sandbox.stderr, "held back") == {".env", "leak"}
    assert airlock.cli("workspace", "held", "latest", ".env").stdout == "forged\n"


@pytest.mark.each_user
def test_a_mount_below_the_folder_is_not_shown(airlock, project):
    if os.geteuid() != 0:
        pytest.skip("only root can mount")
    project.host("mkdir mounted; touch plain")
    hosts.with_mounts(airlock, f"mount -t tmpfs other {project / 'mounted'}")
    result = project.inside("ls", check=False)
    if airlock.uid == 0:
        assert result.stdout == "plain\n"
    else:
        assert result.returncode == 125 and "nothing mounted in it" in result.stderr


def test_the_state_folder_cannot_be_in_a_workspace(airlock):
    result = airlock.run("true", options=["--workspace", airlock.folder])
    assert result.returncode == 125 and "must not hold each other" in result.stderr


def test_git_inside_commits_as_the_user_and_has_none_of_the_credentials(project):
    secret = canary()
    project.init_git().host(f"""
        git init -q ../library; git -C ../library commit -qm first --allow-empty
        git -c protocol.file.allow=always submodule -q add ../library deps/library
        git commit -qm second; git init -q nested; echo nested > .git/info/exclude
        for folder in . deps/library nested; do
            git -C $folder config remote.hub.url https://ada:{secret}@example.com/a.git
            git -C $folder config http.https://example.com/.extraheader "Authorization: {secret}"
            git -C $folder config url.https://{secret}@example.com/.insteadof https://example.com/
        done
        GIT_REFLOG_ACTION="pull https://{secret}@example.com" \
            git -C nested commit -qmx --allow-empty
        git config credential.helper "store --file=.git/logins"
        git config include.path more; cp .git/config .git/config.bak
        printf '[github]\\n token = {secret}\\n' > .git/more
        for f in .git/logins .git-credentials; do echo https://a:{secret}@example.com > $f; done
    """)
    settings = (project / ".git/config").read_text()
    result = project.inside(f"""
        grep -rl {secret} . || true; env | grep {secret} || true
        git remote get-url hub; git -C deps/library status --short
        git checkout -qb work; echo two > file; git commit -qam third
    """)
    assert result.stdout == "https://example.com/a.git\n"
    assert not reported(result.stderr, "held back") | reported(result.stderr, "conflict")
    log = project.host("git fsck 2>&1; git status -sbuno; git log -1 --format='%an <%ae> %s'")
    assert log == "## work\nAda O'Example <ada@example.com> third\n"
    assert (project / ".git/config").read_text() == settings


def test_commits_on_both_sides_are_all_kept(project):
    project.init_git()
    sandbox = project.start()
    done(sandbox, "echo a > a; git add a; git commit -qm theirs")
    project.host("echo b > b; git add b; git commit -qm ours")
    assert sandbox.stop() == 0
    log = project.host("git fsck; git branch --format='%(subject)'; git status --short")
    assert log == "ours\ntheirs\n?? a\n"


def test_an_editors_git_status_does_not_undo_a_commit(project):
    project.init_git()
    sandbox = project.start()
    done(sandbox, "echo two > file; git commit -qam second; git gc -q")
    project.host("git update-index --force-write-index")
    assert sandbox.stop() == 0
    assert project.host("git fsck; git status --short; git log --format=%s") == "second\nfirst\n"


@pytest.mark.each_user
def test_a_name_keeps_inside_what_was_held_back(airlock, project):
    name = ("--name", "myapp")
    first = project.start(*name)
    done(first, "mkdir venv; ln -s /usr/bin/env venv/tool; echo 1 > file")
    assert airlock.sh("cat file; echo 2 > joined", *name).stdout == "1\n"
    other = airlock.sh("true", *name, "--workspace", "project:ro")
    assert other.returncode == 125 and "--workspace" in other.stderr
    airlock.cli("workspace", "apply", "myapp", check=True)
    assert project.files() == {"file": "1", "joined": "2"}
    done(first, "echo 3 > file")
    assert first.stop() == 0
    assert reported(first.stderr, "changed") == {"file"}
    project.host("echo 4 >> file")
    assert project.inside("venv/tool cat file; rm venv/tool", *name).stdout == "3\n4\n"
    assert project.inside("ls venv", *name).stdout == "" and left(airlock) == []


def test_a_held_file_stays_inside_only_until_the_hosts_changes(airlock, project):
    name = ("--name", "myapp")
    project.init_git()
    assert not reported(project.inside("git branch x; git branch -D x", *name).stderr, "held back")
    project.inside("git remote add theirs /a; ln -s /usr/bin/env tool", *name)
    airlock.sh("true", *name, "--workspace", "project:ro", check=True)
    airlock.sh("true", *name, check=True)
    assert project.inside("./tool git remote", *name).stdout == "theirs\n"
    project.host("git remote add ours /b")
    result = project.inside("./tool git remote", *name)
    assert result.stdout == "ours\n"
    review = result.stderr.split("`")[1].split()[1:]
    assert "theirs" in airlock.cli(*review, ".git/config", check=True).stdout


def test_a_name_keeps_a_discarded_overlay_and_never_writes_it(airlock, project):
    project.host("echo old > a; echo old > b")
    options = ("--name", "myapp", "--workspace", "project:discard")
    airlock.sh("echo new > a; rm b", *options, check=True)
    assert airlock.sh("ls; cat a", *options).stdout == "a\nnew\n"
    assert "never written back" in airlock.cli("workspace", "apply", "myapp").stderr
    writing = project.inside("ls", "--name", "myapp")
    assert writing.stdout == "a\nb\n" and "left out" in writing.stderr
    assert project.files() == {"a": "old", "b": "old"}


def test_a_named_sandbox_writes_back_when_its_terminal_is_killed(project):
    sandbox = project.start("--name", "myapp")
    done(sandbox, "echo new > file")
    sandbox.process.kill()
    sandbox.process.wait(PATIENCE)
    assert project.inside("cat file", "--name", "myapp").stdout == "new\n"
    assert project.files() == {"file": "new"}

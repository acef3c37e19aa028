"""airlock template import, list, rm and prune."""

import gzip
import hashlib
import os
import signal
import subprocess
import tarfile

import pytest

from support import machine, templates, wait_until
from support.templates import (
    docker_save,
    entry,
    form_of,
    hardlink,
    imported,
    listed,
    oci_layout,
    shell_entries,
    symlink,
    tar,
)

HELLO = tar(entry("hello", "hello\n"))
CONFIG = {"Env": ["PATH=/bin", "GREETING=100% é\nsecond line"], "WorkingDir": "/app"}


def sh(airlock, template, script, *options):
    options = ["--runtime", "namespace", "--template", template, *options]
    return airlock.sh(script, *options, check=True).stdout


def debugfs(airlock, request):
    argv = [machine.need("debugfs", machine.SYSTEM_PATH), "-R", request, form_of(airlock, "block")]
    return subprocess.run(argv, capture_output=True, check=True).stdout


@pytest.mark.parametrize("program", ["cat", "gzip", "xz", "zstd", "bzip2"])
def test_a_tar_comes_through_standard_input(airlock, program):
    data = subprocess.check_output([machine.need(program)], input=HELLO)
    imported(airlock, data)
    assert (form_of(airlock, "folder") / "hello").read_text() == "hello\n"
    assert debugfs(airlock, "cat /hello") == b"hello\n"


@pytest.mark.each_user
def test_a_folder_gives_the_same_digest_each_time(airlock):
    root = airlock.mkdir("root")
    airlock.write(root / "naïve name", "one")
    os.link(root / "naïve name", root / "again")
    (root / "outside").symlink_to("/etc")
    first, second = (airlock.cli("template", "import", n, root, check=True).stdout for n in "ab")
    assert first == second
    form = form_of(airlock, "folder")
    assert (form / "again").samefile(form / "naïve name")
    assert os.readlink(form / "outside") == "/etc"
    assert b"User:     0   Group:     0" in debugfs(airlock, "stat /again")


def layered():
    lower = tar(
        *shell_entries(),
        *(entry(name, "old") for name in ("gone", "kept", "dir/old", "tree/deep/file", "real/x")),
        symlink("way", "/real"),
        symlink("was-link", "real"),
        entry("app"),
    )
    upper = tar(
        entry("dir/new", "new"),
        *(entry(name, "") for name in (".wh.gone", ".wh.tree", "dir/.wh..wh..opq")),
        entry("way/y", "new"),
        entry("was-link"),
        entry("was-link/.wh..wh..opq", ""),
        hardlink("same", "kept"),
    )
    return [lower, upper]


@pytest.mark.parametrize("form", ["oci", "oci folder", "docker", "docker folder"])
def test_an_image_keeps_its_layers_and_config(airlock, form):
    lower, upper = layered()
    files = (
        oci_layout([lower, gzip.compress(upper)], CONFIG)
        if form.startswith("oci")
        else docker_save([lower, upper], CONFIG)
    )
    path = templates.save(files, airlock.work / "image", folder=form.endswith("folder"))
    airlock.cli("template", "import", "t", path, check=True)
    script = 'pwd; echo "$GREETING"; cd /; ls -d gone kept same tree dir/* real/* was-link/* || :'
    assert sh(airlock, "t", script).splitlines() == [
        *("/app", "100% é", "second line"),
        *("dir/new", "kept", "real/x", "real/y", "same"),
    ]


@pytest.mark.parametrize("transport", ["oci-archive", "docker-archive"])
def test_what_skopeo_writes_is_imported(airlock, transport):
    layout = templates.save(oci_layout([HELLO], CONFIG), airlock.work / "layout", folder=True)
    copy = [machine.need("skopeo"), "--insecure-policy", "copy", f"oci:{layout}"]
    assert airlock.spawn([*copy, f"{transport}:image.tar"]).wait() == 0
    airlock.cli("template", "import", "t", "image.tar", check=True)
    assert (form_of(airlock, "folder") / "hello").exists()


@pytest.mark.parametrize("folder", [False, True])
@pytest.mark.parametrize("make", [oci_layout, docker_save])
def test_stray_files_do_not_make_an_image_a_root(airlock, make, folder):
    files = {"._index.json": b"", "notes/README": b"text"} | make([HELLO], {})
    path = templates.save(files, airlock.work / "image", folder)
    airlock.cli("template", "import", "t", path, check=True)
    assert (form_of(airlock, "folder") / "hello").exists()


def test_a_root_may_have_a_manifest_of_its_own(airlock):
    imported(airlock, tar(entry("manifest.json", "{}"), entry("index.json", "{}"), entry("app")))
    assert (form_of(airlock, "folder") / "manifest.json").read_text() == "{}"


def test_a_layer_may_be_empty(airlock):
    layers = [HELLO, gzip.compress(bytes(1024))]
    imported(airlock, templates.save(oci_layout(layers, {}), airlock.work / "i").read_bytes())
    assert (form_of(airlock, "folder") / "hello").exists()


def test_docker_save_may_link_a_repeated_layer(airlock):
    files = docker_save([HELLO, HELLO], {})
    first, second = (name for name in files if name.endswith("layer.tar"))
    entries = [entry(name, data) for name, data in files.items() if name != second]
    imported(airlock, tar(*entries, symlink(second, f"../{first}"), compression="gz"))
    assert (form_of(airlock, "folder") / "hello").exists()


def test_an_image_for_another_machine_is_refused(airlock):
    path = templates.save(oci_layout([HELLO], {}, ["s390x"]), airlock.work / "image")
    done = airlock.cli("template", "import", "t", path)
    assert done.returncode == 1 and "only for linux/s390x" in done.stderr


@pytest.mark.each_user
def test_the_block_form_is_a_sound_ext4_with_the_owners(airlock):
    large = os.urandom(3 * 2**20 + 1)
    imported(
        airlock,
        tar(
            entry("program", large, mode=0o6750, owner=70000),
            hardlink("again", "program"),
            entry("shut", "secret", mode=0),
            entry("pipe", kind=tarfile.FIFOTYPE),
            *(symlink(f"link{n}", "x" * n) for n in (59, 60, 3000)),
            *(entry(f"many/{n:0{n % 250}}") for n in range(300)),
        ),
    )
    check = [machine.need("e2fsck", machine.SYSTEM_PATH), "-fn", form_of(airlock, "block")]
    assert subprocess.run(check, capture_output=True).returncode == 0
    facts = debugfs(airlock, "stat /again").decode()
    assert "Mode:  06750" in facts and "User: 70000" in facts and "Links: 2" in facts
    assert hashlib.sha256(debugfs(airlock, "cat /again")).digest() == hashlib.sha256(large).digest()
    assert debugfs(airlock, "cat /shut") == b"secret"
    assert b"user:*:1000:1000:" in debugfs(airlock, "cat /etc/passwd")


@pytest.mark.each_user
@pytest.mark.parametrize(
    "odd",
    [
        [],
        [symlink("etc/resolv.conf", "../run/stub"), symlink("etc/hosts", "/proc/version")],
        [symlink(name, "/bin") for name in ("dev", "proc", "sys")],
        [entry("etc", "a file"), symlink("run", "run"), symlink("home", "/nowhere")],
        [
            entry("store/passwd", "node:x:1000:1000::/:/bin/sh"),
            symlink("etc/passwd", "/store/passwd"),
        ],
    ],
    ids=["bare", "linked files", "linked mount points", "no folders", "uid taken"],
)
def test_any_image_gets_what_a_sandbox_needs(airlock, odd):
    imported(airlock, tar(*shell_entries(), *odd))
    script = "touch ~/f /tmp/f; echo $HOME >/dev/stdout; id -u; cat /etc/resolv.conf /proc/1/comm"
    assert sh(airlock, "t", script).split() == [
        *("/home/user", "1000", "nameserver", "169.254.0.22", "airlock-guest")
    ]


def test_a_missing_form_is_made_again(airlock):
    imported(airlock, tar(*shell_entries(), entry("hello", "hello")))
    subprocess.run(["rm", "-r", form_of(airlock, "folder")], check=True)
    assert sh(airlock, "t", "cat /hello") == "hello"


def test_names_tags_and_digests(airlock):
    one = imported(airlock, tar(*shell_entries(), entry("n", "1")), "app")
    two = imported(airlock, tar(*shell_entries(), entry("n", "2")), "example.com:5000/team/app:2")
    assert [(t["name"], t["tag"], t["digest"]) for t in listed(airlock)] == [
        ("app", "latest", one),
        ("example.com:5000/team/app", "2", two),
    ]
    assert listed(airlock)[0]["size_bytes"] > len(shell_entries()[0][1])
    assert one[:19] in airlock.cli("template", "list").stdout.splitlines()[0]
    for name, text in [(f"app@{one[:19]}", "1"), (two, "2"), ("example.com:5000/team/app:2", "2")]:
        assert sh(airlock, name, "cat /n") == text
    for name in ["app:2", f"app@{two}", "example.com:5000/team/app"]:
        done = airlock.sh("true", "--template", name)
        assert done.returncode == 125 and f'no template "{name}"' in done.stderr
    assert done.stderr.endswith("the tags of that name are: 2\n")


def test_a_bad_name_is_refused(airlock):
    for name in ["host", "..", "a/../b", "/steps", "+steps", "a:", "a b", "x" * 256, "sha256:00"]:
        done = airlock.cli("template", "import", name, "-", input=HELLO)
        assert done.returncode == 1 and name in done.stderr, name
    done = airlock.cli("template", "import", "--tenant=../x", "t", "-", input=HELLO)
    assert "cannot name a tenant" in done.stderr


def test_tenants_share_room_but_not_names(airlock):
    digest = imported(airlock, HELLO, "t", "--tenant=acme")
    assert listed(airlock) == []
    assert "no template" in airlock.sh("true", "--template", digest).stderr
    assert "no template" in airlock.cli("template", "rm", digest).stderr
    assert imported(airlock, HELLO, "mine") == digest
    airlock.cli("template", "rm", "mine", check=True)
    assert [t["name"] for t in listed(airlock, "--tenant=acme")] == ["t"]
    assert form_of(airlock, "folder").exists()


def test_no_time_tells_of_another_tenants_import(airlock):
    imported(airlock, HELLO, "t", "--tenant=acme")
    for path in airlock.home.glob("templates/*/*/**/*"):
        os.utime(path, (0, 0), follow_symlinks=False)
    imported(airlock, HELLO, "t:1")
    (first,) = listed(airlock)
    assert first["built_at"] == first["named_at"] > "2000"
    os.utime(airlock.home / "templates/names/default/t/1", (60, 60), follow_symlinks=False)
    imported(airlock, HELLO, "another")
    assert [t["built_at"] for t in listed(airlock)] == ["1970-01-01T00:01:00Z"] * 2


def test_rm_and_prune_free_the_room(airlock, ids):
    shut = entry("shut", mode=0, owner=7)
    imported(airlock, tar(shut, entry("shut/file", "old")), "t:1")
    for name in ("t:1", "t:2"):
        imported(airlock, tar(shut, entry("shut/file", "new")), name)
    assert airlock.cli("template", "prune").stdout == "removed 1 unused template\n"
    airlock.cli("template", "rm", "t:1", check=True)
    assert [t["tag"] for t in listed(airlock)] == ["2"]
    assert airlock.cli("template", "rm", "t", check=True).stderr == ""
    assert templates.leftovers(airlock) == []


def test_prune_spares_what_a_sandbox_uses(airlock, small_template):
    sandbox = airlock.start("--runtime", "namespace", "--template", small_template)
    airlock.cli("template", "rm", small_template, check=True)
    assert airlock.cli("template", "prune").stdout == "removed 0 unused templates\n"
    assert sandbox.run("curl", "--version").returncode == 0
    sandbox.stop()
    airlock.cli("template", "prune", check=True)
    assert templates.leftovers(airlock) == []


def begin_import(airlock):
    child = airlock.popen("template", "import", "t", "-", stdin=subprocess.PIPE)
    child.stdin.write(HELLO[:1024])
    child.stdin.flush()
    wait_until(
        lambda: [p for p in airlock.home.glob("templates/staging/*/blob-*") if p.stat().st_size]
    )
    return child


def test_prune_spares_an_import_under_way(airlock):
    child = begin_import(airlock)
    airlock.cli("template", "prune", check=True)
    child.communicate(HELLO[1024:])
    assert child.returncode == 0 and len(listed(airlock)) == 1


def test_a_killed_import_leaves_no_half_template(airlock):
    child = begin_import(airlock)
    child.send_signal(signal.SIGKILL)
    child.communicate()
    assert listed(airlock) == []
    airlock.cli("template", "prune", check=True)
    assert templates.leftovers(airlock) == []


def test_imports_of_the_same_content_may_race(airlock):
    path = airlock.write("hello.tar", HELLO)
    children = [
        airlock.popen("template", "import", f"t{n}", path, stdout=subprocess.PIPE) for n in range(4)
    ]
    assert len({child.communicate()[0] for child in children}) == 1
    assert len(listed(airlock)) == 4 and len(templates.leftovers(airlock)) == 1
    assert [child.returncode for child in children] == [0] * 4

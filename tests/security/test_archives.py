"""Archives and images that must not become templates."""

import gzip
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from support import hosts, templates, wait_until
from support.templates import docker_save, entry, hardlink, imported, oci_layout, symlink, tar

HELLO = tar(entry("hello", "hello\n"))


def refused(airlock, source, *options):
    """Imports bytes or a path in vain, and returns the reason."""
    path = airlock.write("input", source) if isinstance(source, bytes) else source
    done = airlock.cli("template", "import", *options, "t", path)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert templates.leftovers(airlock) == []
    assert list(airlock.home.glob("templates/names/*/*/*")) == []
    return done.stderr


def device(name, major, minor, kind=tarfile.CHRTYPE):
    return entry(name, kind=kind, device=(major, minor))


def escapes(outside):
    """Each tries to reach `outside`, a folder that holds the file "kept"."""
    climb = "../" * 20 + str(outside).lstrip("/")
    return {
        "dots": ([entry(f"{climb}/new", "x")], 'has ".." in it'),
        "inner dots": ([entry("a"), entry(f"a/{climb}/kept", "x")], 'has ".." in it'),
        "absolute": ([entry(f"{outside}/new", "x")], "is an absolute path"),
        "climbing link": ([symlink("a/b", climb)], "leaves the template"),
        "through a link": ([symlink("a", outside), entry("a/new", "x")], "would escape"),
        "through two": (
            [symlink("a", outside), symlink("b", "a"), entry("b/kept", "x")],
            "would escape",
        ),
        "hard link up": ([hardlink("a", f"{climb}/kept")], 'has ".." in it'),
        "hard link absolute": ([hardlink("a", outside / "kept")], "is an absolute path"),
        "hard link through": ([symlink("a", outside), hardlink("b", "a/kept")], "would escape"),
        "hard link to nothing": ([hardlink("a", "b")], "no file in the archive"),
        "hard link to a folder": ([entry("a"), hardlink("a/b", "a")], "no file in the archive"),
        "whiteout": ([entry(f"{climb}/.wh.kept", "")], 'has ".." in it'),
        "loop": ([symlink("a", "a"), entry("a/b", "x")], "loop of links"),
        "long way": (
            [entry("d"), symlink("a", "./" * 2000 + "d"), entry("a/b", "x")],
            "too long a way",
        ),
        "depth": ([entry("a/" * 300 + "b", "x")], "too deep"),
        "root as a link": ([symlink(".", outside)], "its root is no folder"),
        "disk": ([device("dev/sda", 8, 0, tarfile.BLKTYPE)], "is a device"),
        "memory as null": ([device("dev/null", 1, 1)], "is a device"),
        "null elsewhere": ([device("null", 1, 3)], "is a device"),
    }


@pytest.fixture
def outside(airlock):
    folder = airlock.mkdir("outside")
    before = airlock.write(folder / "kept", "kept").stat()
    yield folder
    assert os.listdir(folder) == ["kept"]
    assert (folder / "kept").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("case", escapes(Path("/")))
def test_an_escape_is_refused(airlock, outside, case):
    entries, reason = escapes(outside)[case]
    assert reason in refused(airlock, tar(entry("first", "fine"), *entries))


def test_links_of_lower_layers_lead_only_into_the_template(airlock, outside):
    lower = tar(symlink("a", outside), symlink("b", outside / "kept"), symlink("c", outside))
    upper = tar(entry("a/new", "x"), entry("b", "x"), entry("c/.wh.kept", ""))
    path = templates.save(oci_layout([lower, upper], {}), airlock.work / "image")
    airlock.cli("template", "import", "t", path, check=True)
    assert (templates.form_of(airlock, "folder") / outside.relative_to("/") / "new").exists()


def test_what_airlock_adds_follows_no_link_out(airlock, outside):
    links = [symlink(name, outside) for name in ("etc", "home", "run", "tmp", "root")]
    imported(airlock, tar(*links))
    assert (templates.form_of(airlock, "folder") / "etc/passwd").is_file()


def test_the_usual_devices_are_left_out(airlock):
    imported(airlock, tar(device("./dev/null", 1, 3), device("dev/console", 5, 1)))
    assert os.listdir(templates.form_of(airlock, "folder") / "dev") == []


def test_a_set_id_file_at_rest_is_no_accounts(airlock, ids):
    imported(airlock, tar(entry("program", "x", mode=0o6755)))
    facts = (templates.form_of(airlock, "folder") / "program").stat()
    if ids == "one":
        assert facts.st_mode & 0o6000 == 0
    else:
        unused = hosts.SUBORDINATE_START if ids == "subordinate" else 0x7FFD0000
        assert (facts.st_uid, facts.st_gid, facts.st_mode & 0o6000) == (unused, unused, 0o6000)


def zeros(size):
    """A few kilobytes that unpack to this much."""
    info = tarfile.TarInfo("zeros")
    info.size = size
    return gzip.compress(info.tobuf()) + gzip.compress(bytes(2**24)) * (size // 2**24 + 1)


@pytest.mark.parametrize("inside_image", [False, True])
def test_a_bomb_is_refused_by_its_ratio(airlock, inside_image):
    bomb = zeros(2**30)
    source = templates.save(oci_layout([bomb], {}), airlock.work / "i") if inside_image else bomb
    assert "decompression bomb" in refused(airlock, source)


def test_padding_earns_a_bomb_nothing(airlock):
    repeated = [tar(entry("noise", os.urandom(100_000)))] * 200
    path = templates.save(oci_layout([*repeated, zeros(2**30)], {}), airlock.work / "i", True)
    assert "decompression bomb" in refused(airlock, path)
    padded = oci_layout([zeros(2**30) + bytes(2**24)], {})
    twice = gzip.compress(templates.save(padded, airlock.work / "padded").read_bytes())
    assert "decompression bomb" in refused(airlock, twice)


def test_the_limits_count_all_layers(airlock):
    layers = [tar(*(entry(f"{n}-{i}", bytes(100_000)) for i in range(6))) for n in range(2)]
    path = templates.save(oci_layout(layers, {}), airlock.work / "image", folder=True)
    assert "layer 2 of 2: it unpacks to more than 1M" in refused(airlock, path, "--max-size=1M")
    assert "layer 2 of 2: it holds more than 10 files" in refused(airlock, path, "--max-files=10")
    airlock.cli("template", "import", "--max-size=2M", "--max-files=12", "t", path, check=True)


def test_folders_that_an_archive_only_implies_count(airlock):
    assert "more than 50" in refused(airlock, tar(entry("a/" * 60 + "b", "")), "--max-files=50")


@pytest.mark.parametrize(
    "names",
    [[f"{n}/{'a/' * 190}f" for n in range(2)], [str(n) for n in range(300)]],
    ids=["implied folders", "small files"],
)
def test_each_file_and_folder_counts_as_a_block(airlock, names):
    bomb = tar(*(entry(name, "x") for name in names), compression="gz")
    assert "decompression bomb" in refused(airlock, bomb, "--max-size=1M")


def repeated(airlock, entries, times):
    layers = [tar(*entries, compression="gz")] * times
    return templates.save(oci_layout(layers, {}), airlock.work / "i", folder=True)


def test_a_layer_counts_each_time_that_it_is_named(airlock):
    path = repeated(airlock, [entry("f", ""), *(hardlink(str(n), "f") for n in range(99))], 3)
    assert "layer 3 of 3: it unpacks to more than 1M" in refused(airlock, path, "--max-size=1M")
    assert "layer 2 of 3: it holds more than 150" in refused(airlock, path, "--max-files=150")


def test_no_allowance_lets_links_fill_the_memory(airlock):
    path = repeated(airlock, [symlink(str(n), "x" * 4000) for n in range(500)], 140)
    assert "names and links take more" in refused(airlock, path, "--max-size=1G")


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"no archive" * 200,
        HELLO[:515],
        gzip.compress(tar(entry("f", os.urandom(9999))))[:5000],
    ],
    ids=["empty", "text", "cut", "cut gzip"],
)
def test_a_damaged_archive_is_refused(airlock, data):
    assert "not a tar archive, or a damaged one" in refused(airlock, data)


@pytest.mark.parametrize("folder", [False, True])
@pytest.mark.parametrize("part", [b"hello\n", b"linux"], ids=["layer", "document"])
@pytest.mark.parametrize("make", [oci_layout, docker_save])
def test_a_wrong_digest_is_refused(airlock, make, part, folder):
    files = {name: data.replace(part, part.upper()) for name, data in make([HELLO], {}).items()}
    assert "wrong digest" in refused(airlock, templates.save(files, airlock.work / "i", folder))


def test_an_image_cannot_name_a_file_of_the_hosts(airlock):
    files = docker_save([HELLO], {})
    path = templates.save(files, airlock.work / "image", folder=True)
    layer = path / next(iter(files))
    layer.unlink()
    layer.symlink_to(airlock.write("private.tar", HELLO))
    assert "leaves the image" in refused(airlock, path)


def test_the_state_folder_never_enters_a_template(airlock):
    assert "state folder" in refused(airlock, airlock.folder)
    assert "state folder" in refused(airlock, airlock.mkdir(airlock.home / "inner"))


@pytest.mark.parametrize("way", ["configured", "once used", "symbolic link", "hard link"])
def test_the_master_key_never_enters_a_template(airlock, way):
    key, usual = airlock.mkdir("root") / "key", airlock.home / "vault/master.key"
    if way in ("configured", "once used"):
        airlock.write(key, os.urandom(32).hex(), 0o600)
        airlock.env["AIRLOCK_MASTER_KEY_FILE"] = str(key)
    if way != "configured":
        airlock.secret("name")
        airlock.env.pop("AIRLOCK_MASTER_KEY_FILE", None)
    if way == "symbolic link":
        usual.symlink_to(usual.rename(key))
    if way == "hard link":
        os.link(usual, key)
    assert "./key is airlock's" in refused(airlock, key.parent)


def test_archives_are_parsed_in_a_jail(airlock):
    argv = [airlock.stage.bin / "airlock-builder", "--unpack"]
    child = airlock.spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    wait_until(lambda: hosts.status_of(child.pid)["Seccomp"] == ["2"], "its filter")
    status = hosts.status_of(child.pid)
    assert int(status["CapPrm"][0], 16) == 0 and "0" not in status["Uid"]
    child.communicate(HELLO)
    assert child.returncode == 0

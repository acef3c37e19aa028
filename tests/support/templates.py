"""Templates made of this machine's own programs, and archives made to measure."""

import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from support import machine

SMALL = "small"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
PYTHON_LEFT_OUT = shutil.ignore_patterns(
    "config-*", "distutils", "ensurepip", "idlelib", "lib2to3", "pydoc_data", "test", "tkinter",
    "sitecustomize*", "turtledemo", "_test*", "_tk*", "_curses*", "_dbm*", "_gdbm*", "nis.*",
)  # fmt: skip


def _copy(path, root):
    target = root / str(path).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    if not target.exists():
        shutil.copy2(path, target)


def add_programs(root, *programs):
    """Copies programs of this machine into a root, with the libraries that they need."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False)
    for path in {*map(str, programs), *re.findall(r"\s(/\S+) \(0x", listing.stdout)}:
        _copy(path, root)


def busybox_root(root):
    """Fills a new folder with a shell and the usual commands, and no /etc."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    busybox = machine.need("busybox", machine.SYSTEM_PATH)
    add_programs(root, busybox)
    for name in subprocess.check_output([busybox, "--list"], text=True).split():
        if name != "busybox":
            (root / "usr/bin" / name).symlink_to(busybox)
    return root


def small_root(root):
    """The same with curl and python3."""
    busybox_root(root)
    python = Path(machine.need("python3", "/usr/bin")).resolve()
    library = Path("/usr/lib") / python.name
    copy = shutil.copytree(library, root / "usr/lib" / python.name, ignore=PYTHON_LEFT_OUT)
    modules = [library / "lib-dynload" / path.name for path in copy.glob("lib-dynload/*.so")]
    add_programs(root, machine.need("curl", machine.SYSTEM_PATH), python, *modules)
    (root / "usr/bin/python3").symlink_to(python.name)
    return root


def lend(source, airlock):
    """Gives a test's state folder the templates of another, as hard links."""
    if not airlock.home.exists():
        airlock.home.mkdir(0o700)
        airlock.own(airlock.home)
    subprocess.run(["cp", "-al", source / "templates", airlock.home], check=True)


def entry(name, content=None, *, kind=None, link="", mode=None, owner=0, device=(0, 0)):
    """For tar(): a file if it has content, else a folder, unless `kind` says otherwise."""
    data = content.encode() if isinstance(content, str) else content or b""
    info = tarfile.TarInfo(name)
    info.type = kind or (tarfile.DIRTYPE if content is None else tarfile.REGTYPE)
    info.mode = mode if mode is not None else 0o755 if info.isdir() else 0o644
    info.size, info.linkname, info.uid, info.gid = len(data), os.fspath(link), owner, owner
    info.devmajor, info.devminor = device
    return info, data


def symlink(name, target):
    return entry(name, kind=tarfile.SYMTYPE, link=target)


def hardlink(name, target):
    return entry(name, kind=tarfile.LNKTYPE, link=target)


def tar(*entries, compression=""):
    """The bytes of an archive of these entries, compressed with "gz", "xz" or "bz2"."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=f"w:{compression}") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def shell_entries():
    """What a root needs to run `sh`, which knows the other commands by itself."""
    busybox = Path(machine.need("busybox", machine.SYSTEM_PATH)).read_bytes()
    return [entry("bin/busybox", busybox, mode=0o755), symlink("bin/sh", "busybox")]


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def _config(layers, config, architecture):
    rootfs = {"type": "layers", "diff_ids": list(map(digest_of, layers))}
    return json.dumps(
        {"os": "linux", "architecture": architecture, "config": config, "rootfs": rootfs}
    ).encode()


def oci_layout(layers, config, architectures=("s390x", ARCHITECTURE)):
    """The files of an OCI layout whose one entry is an index of these platforms."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        files[f"blobs/{digest_of(data).replace(':', '/')}"] = data
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}

    def image(architecture):
        parts = {
            "schemaVersion": 2,
            "config": blob("config.v1+json", _config(layers, config, architecture)),
            "layers": [blob("layer.v1.tar", layer) for layer in layers],
        }
        platform_ = {"os": "linux", "architecture": architecture}
        return blob("manifest.v1+json", parts) | {"platform": platform_}

    def index(*manifests):
        return {"schemaVersion": 2, "manifests": manifests}

    platforms = blob("index.v1+json", index(*map(image, architectures)))
    return files | {"index.json": json.dumps(index(platforms)).encode()}


def docker_save(layers, config):
    """The files that `docker save` wrote before it took up OCI's layout."""
    files = {f"{number:064x}/layer.tar": layer for number, layer in enumerate(layers)}
    document = _config(layers, config, ARCHITECTURE)
    name = f"{digest_of(document)[7:]}.json"
    manifest = [{"Config": name, "RepoTags": ["t:latest"], "Layers": list(files)}]
    return files | {name: document, "manifest.json": json.dumps(manifest).encode()}


def save(files, path, folder=False):
    """Writes them as an archive, or as a folder."""
    if not folder:
        path.write_bytes(tar(*(entry(name, data) for name, data in files.items())))
    for name, data in files.items() if folder else ():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path


def imported(airlock, archive, name="t", *options):
    """Imports these bytes, and returns the digest."""
    done = airlock.cli("template", "import", *options, name, "-", input=archive, check=True)
    return done.stdout.strip()


def listed(airlock, *options):
    lines = airlock.cli("template", "list", "--json", *options, check=True).stdout.splitlines()
    return list(map(json.loads, lines))


def form_of(airlock, kind):
    """The "folder" or "block" form of the only template."""
    (path,) = airlock.home.glob(f"templates/roots/*/{kind}-*")
    return path


def leftovers(airlock):
    """All that takes up room among the templates."""
    areas = ("roots", "staging", "unpacked")
    return [path for area in areas for path in airlock.home.glob(f"templates/{area}/*")]

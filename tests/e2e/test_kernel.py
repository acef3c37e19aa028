"""airlock kernel install. Most kernels here are made up, and are never booted."""

import gzip
import hashlib
import io
import lzma
import struct
import subprocess
import tarfile

import pytest

from support import machine

RELEASE = "9.9.1-test"
BUILT_IN = "kernel/fs/ext4/ext4.ko\nkernel/drivers/char/virtio_console.ko\n"
MODULES = {
    "virtio_mmio": "",
    "virtio_blk": "",
    "virtio_net": "net_failover",
    "net-failover": "failover",
    "failover": "",
    "overlay": "",
    "vmw_vsock_virtio_transport": "vsock",
    "vsock": "",
    "floppy": "",
}


def elf(kind, section, content):
    names = b"\0.shstrtab\0" + section + b"\0"
    table = 64 + len(names) + len(content)
    header = struct.pack("<7s9xHHI16xQ10xHHH", b"\x7fELF\2\1\1", kind, 62, 1, table, 64, 3, 1)
    rows = [(0, 0, 0), (1, 64, len(names)), (11, 64 + len(names), len(content))]
    return header + names + content + b"".join(struct.pack("<I20xQQ24x", *row) for row in rows)


def vmlinux(release=RELEASE):
    return elf(2, b".rodata", f"Linux version %s\0Linux version {release} (a@b) #1\n\0".encode())


def module(depends, release=RELEASE):
    return elf(1, b".modinfo", f"depends={depends}\0vermagic={release} SMP\0".encode())


def bzimage(image, compress):
    payload = compress(image) + struct.pack("<I", len(image)) * (compress is not gzip.compress)
    setup = bytearray(1024)
    setup[0x1F1], setup[0x202:0x206] = 1, b"HdrS"
    setup[0x248:0x250] = struct.pack("<II", 16, len(payload))
    return bytes(setup) + bytes(16) + payload + b"the decompressor"


def tree(modules=MODULES, release=RELEASE):
    files = {f"{n}.ko.xz": lzma.compress(module(needs, release)) for n, needs in modules.items()}
    return files | {"modules.builtin": BUILT_IN.encode()}


def package(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    out = b"!<arch>\n"
    for name, content in ("debian-binary", b"2.0\n"), ("data.tar.gz", data.getvalue()):
        out += f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n".encode()
        out += content + b"\n" * (len(content) % 2)
    return out


def kernel_package(modules=None, release=RELEASE):
    files = {f"./lib/modules/x/{n}": c for n, c in (modules or tree(release=release)).items()}
    return package({"./boot/vmlinuz-x": bzimage(vmlinux(release), lzma.compress), **files})


def install(airlock, content, **keywords):
    return airlock.cli("kernel", "install", "--from", airlock.write("k.deb", content), **keywords)


def unpack(prepared):
    """The files of modules.cpio, by another's reader."""
    folder = prepared.parents[2] / "unpacked"
    folder.mkdir()
    with (prepared / "modules.cpio").open("rb") as archive:
        subprocess.run([machine.need("busybox"), "cpio", "-i"], stdin=archive, cwd=folder)
    return {path.name: path.read_bytes() for path in folder.glob("modules/*")}


def current(airlock):
    return airlock.home / "kernel/current"


def test_debians_package(prepared_kernel):
    assert (prepared_kernel / "vmlinux").read_bytes().startswith(b"\x7fELF")
    assert (prepared_kernel / "version").read_text().endswith("-cloud-amd64\n")
    files = unpack(prepared_kernel)
    order = files["vsock.list"].decode().split()
    assert order.index("failover.ko") < order.index("net_failover.ko")
    assert order.index("vsock.ko") < order.index("vmw_vsock_virtio_transport.ko")
    assert all(files[name].startswith(b"\x7fELF") for name in order)


def test_only_what_a_guest_needs_is_kept_and_in_order(airlock):
    assert install(airlock, kernel_package(), check=True, umask=0o77).stdout == RELEASE + "\n"
    files = unpack(current(airlock))
    common = ["virtio_mmio", "virtio_blk", "failover", "net-failover", "virtio_net", "overlay"]
    vsock = [*common, "vsock", "vmw_vsock_virtio_transport"]
    assert files.pop("serial.list").decode().split() == [f"{name}.ko" for name in common]
    assert files.pop("vsock.list").decode().split() == [f"{name}.ko" for name in vsock]
    assert files == {f"{name}.ko": module(MODULES[name]) for name in vsock}
    assert (current(airlock) / "vmlinux").stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize(
    "image",
    [vmlinux(), gzip.compress(vmlinux()), bzimage(vmlinux(), gzip.compress)],
    ids=["elf", "gzip", "bzImage"],
)
def test_an_operators_kernel_needs_no_modules(airlock, image):
    airlock.cli("kernel", "install", "--kernel", airlock.write("image", image), check=True)
    assert (current(airlock) / "vmlinux").read_bytes() == vmlinux()
    assert (current(airlock) / "modules.cpio").read_bytes() == b""


def test_an_operators_modules_without_vsock_serve_qemu_alone(airlock):
    folder = airlock.mkdir("modules")
    for name, content in tree({n: d for n, d in MODULES.items() if "vsock" not in n}).items():
        airlock.write(folder / name, content)
    options = ["--kernel", airlock.write("image", vmlinux()), "--modules", folder]
    done = airlock.cli("kernel", "install", *options, check=True)
    assert "will not boot on firecracker" in done.stderr
    assert "overlay.ko" in unpack(current(airlock))


BAD = {
    "not a Debian package": b"junk",
    "holds no vmlinuz": package({"./README": b"hello"}),
    "not an x86-64 kernel": package({"./boot/vmlinuz": b"#!/bin/sh\n"}),
    "not that of Linux": package({"./boot/vmlinuz": elf(2, b".text", b"hello")}),
    "runcated": kernel_package()[:-100],
    "overlay is neither a module nor built in": kernel_package(
        tree({n: d for n, d in MODULES.items() if n != "overlay"})
    ),
    'is for Linux "1.0"': kernel_package(tree(release="1.0")),
    "more than 64 MiB": kernel_package(
        tree() | {"overlay.ko.xz": gzip.compress(bytes(65 << 20), 1)}
    ),
}


def test_a_bad_package_is_named_and_changes_nothing(airlock):
    install(airlock, kernel_package(release="1.1"), check=True)
    for words, content in BAD.items():
        done = install(airlock, content)
        assert done.returncode == 1
        assert words in done.stderr
    assert [path.name for path in (airlock.home / "kernel").iterdir()] == ["current"]
    assert (current(airlock) / "version").read_text() == "1.1\n"


def test_names_in_a_package_are_never_paths(airlock):
    outside = airlock.work / "outside.ko"
    files = {"../../vmlinuz": vmlinux(), str(outside): module(""), **tree()}
    install(airlock, package(files), check=True)
    assert not outside.exists()
    assert list(airlock.folder.rglob("vmlinuz")) == []


def test_installs_at_once_leave_a_whole_kernel_and_the_one_before(airlock):
    files = [airlock.write(f"{n}.deb", kernel_package(release=f"1.{n}")) for n in range(4)]
    quiet = {"stdout": subprocess.DEVNULL}
    children = [airlock.popen("kernel", "install", "--from", file, **quiet) for file in files]
    assert [child.wait() for child in children] == [0] * 4
    folders = sorted((airlock.home / "kernel").iterdir())
    assert [folder.name for folder in folders] == ["current", "previous"]
    for folder in folders:
        release = (folder / "version").read_text().strip()
        assert (folder / "vmlinux").read_bytes() == vmlinux(release)


@pytest.mark.each_user
def test_apt_gives_the_newest_even_with_no_index(airlock):
    machine.need("apt-get")
    archive, index = airlock.mkdir("archive"), ""
    for release in "6.1.0-59", "6.12", "6.12.9", "6.12.10":
        content = kernel_package(release=release)
        airlock.write(archive / f"{release}.deb", content)
        index += (
            f"Package: linux-image-{release}-cloud-amd64\nVersion: 1\nArchitecture: all\n"
            f"Filename: ./{release}.deb\nSize: {len(content)}\nDescription: a kernel\n"
            f"SHA256: {hashlib.sha256(content).hexdigest()}\n\n"
        )
    airlock.write(archive / "Packages", index)
    apt = airlock.mkdir("apt")
    airlock.write(apt / "sources.list", f"deb [trusted=yes] copy:{archive} ./\n")
    settings = f'Dir::Etc "{apt}"; Dir::State "{apt}"; Dir::Cache "{apt}";\n'
    airlock.env["APT_CONFIG"] = str(airlock.write("apt.conf", settings))
    assert airlock.cli("kernel", "install", check=True).stdout == "6.12.10\n"
    assert [path.name for path in (airlock.home / "kernel").iterdir()] == ["current"]


def test_without_apt_the_other_ways_are_named(airlock):
    done = airlock.cli("kernel", "install", env={"PATH": "/nowhere"})
    assert done.returncode == 1
    assert "--from" in done.stderr

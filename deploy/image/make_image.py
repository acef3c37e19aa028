"""
usage: make_image.py ROOT.tar PACKAGE.deb OUTPUT.tar

Writes an OCI image, as an archive, of two layers: what root.sh made, and the package's files.
The same inputs give the same image.
"""

import gzip
import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

MEDIA = "application/vnd.oci.image"
ARCHITECTURES = {"armhf": "arm", "i386": "386", "ppc64el": "ppc64le"}
CONFIG = {
    "User": "1000:1000",
    "Entrypoint": ["airlock-reaper", "--", "airlock"],
    "Cmd": ["serve"],
    "Env": [
        "PATH=/usr/local/bin:/usr/bin:/usr/sbin",
        "AIRLOCK_HOME=/var/lib/airlock/state",
        "AIRLOCK_LISTEN=0.0.0.0:8080",
    ],
    "ExposedPorts": {"8080/tcp": {}},
    "Volumes": {"/var/lib/airlock": {}},
    "WorkingDir": "/",
}

Descriptor = dict[str, object]


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


class Layout:
    def __init__(self, folder: Path) -> None:
        self.folder, self.draft = folder, folder / "draft"
        (folder / "blobs/sha256").mkdir(parents=True)

    def _keep_draft(self, kind: str) -> Descriptor:
        name, size = digest(self.draft), self.draft.stat().st_size
        self.draft.rename(self.folder / "blobs" / name.replace(":", "/"))
        return {"mediaType": f"{MEDIA}.{kind}", "digest": name, "size": size}

    def add_layer(self, tar: Path) -> Descriptor:
        with (
            tar.open("rb") as plain,
            self.draft.open("wb") as draft,
            gzip.GzipFile("", "wb", compresslevel=3, fileobj=draft, mtime=0) as packed,
        ):
            shutil.copyfileobj(plain, packed)
        return self._keep_draft("layer.v1.tar+gzip")

    def add_json(self, kind: str, document: object) -> Descriptor:
        self.draft.write_text(json.dumps(document))
        return self._keep_draft(f"{kind}.v1+json")

    def archive(self, manifest: Descriptor, output: Path) -> None:
        index = {"schemaVersion": 2, "manifests": [manifest]}
        (self.folder / "index.json").write_text(json.dumps(index))
        (self.folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        with tarfile.open(output, "w") as tar:
            for path in sorted(self.folder.iterdir()):
                tar.add(path, path.name, filter=anonymous)


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.isdir() else 0o644
    return entry


def field(package: Path, name: str) -> str:
    return subprocess.check_output(["dpkg-deb", "--field", package, name], text=True).strip()


def assemble(root: Path, package: Path, output: Path, work: Path) -> None:
    version, architecture = field(package, "Version"), field(package, "Architecture")
    layers = [root, work / "package.tar"]
    with layers[1].open("wb") as files:
        subprocess.run(["dpkg-deb", "--fsys-tarfile", package], stdout=files, check=True)
    config = {
        "architecture": ARCHITECTURES.get(architecture, architecture),
        "os": "linux",
        "config": CONFIG | {"Labels": {"org.opencontainers.image.version": version}},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]},
    }
    layout = Layout(work / "layout")
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{MEDIA}.manifest.v1+json",
        "config": layout.add_json("config", config),
        "layers": [layout.add_layer(layer) for layer in layers],
    }
    name = {"org.opencontainers.image.ref.name": f"airlock:{version}"}
    layout.archive(layout.add_json("manifest", manifest) | {"annotations": name}, output)


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    root, package, output = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory(dir=output.parent) as work:
        assemble(root, package, output, Path(work))


if __name__ == "__main__":
    main()

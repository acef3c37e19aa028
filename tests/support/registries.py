"""Handlers that play a git host and package registries, well enough for the real clients."""

import base64
import gzip
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

from support import machine
from support.messages import Response

GIT_ENV = {
    "PATH": machine.SYSTEM_PATH,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def git(folder, *args, env=None, **keywords):
    argv = [machine.need("git"), "-C", folder, *args]
    return subprocess.check_output(argv, env=GIT_ENV | (env or {}), **keywords)


def repository(folder, files):
    """One commit on main, with these files."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    git(folder, "init", "-qb", "main")
    git(folder, "config", "core.compression", "0")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "First")
    return folder


def git_host(root):
    """Serves the repositories under root by git's own smart HTTP."""

    def handler(request):
        env = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("git-protocol") or "",
            "REMOTE_USER": "anyone",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.target.partition("?")[2],
            "CONTENT_TYPE": request.headers.get("content-type") or "",
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding") or "",
        }
        output = git(root, "http-backend", env=env, input=request.body)
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return Response(body, int(headers.pop("Status", "200")[:3]), headers)

    return handler


def files_host(files):
    """`files` maps each path, exactly as it must be spelled, to a body or a Response."""

    def handler(request):
        found = files.get(request.path, Response(b"no such path", 404))
        return found if isinstance(found, Response) else Response(found)

    return handler


def _zip(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return out.getvalue()


def _tarball(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(out.getvalue())


def python_index(text):
    """Has "greeting", whose greeting.py holds text."""
    wheel = "/greeting-1.0-py3-none-any.whl"
    info = "greeting-1.0.dist-info/"
    content = {
        "greeting.py": text,
        info + "METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        info + "RECORD": "greeting.py,,\n",
    }
    page = Response(f'<a href="{wheel}">{wheel[1:]}</a>', headers={"content-type": "text/html"})
    return files_host({"/simple/greeting/": page, wheel: _zip(content)})


def npm_registry(host, text, scheme="https"):
    """Has "@scope/greeting", whose index.js holds text."""
    manifest = {"name": "@scope/greeting", "version": "1.0.0"}
    path = "/@scope/greeting/-/greeting-1.0.0.tgz"
    tarball = _tarball({"package/package.json": json.dumps(manifest), "package/index.js": text})
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    version = manifest | {"dist": {"tarball": f"{scheme}://{host}{path}", "integrity": integrity}}
    document = manifest | {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return files_host({"/@scope%2fgreeting": json.dumps(document), path: tarball})


def go_proxy(text):
    """Has example.com/greeting at v1.0.0, whose greeting.txt holds text."""
    base = "/example.com/greeting/@v/v1.0.0"
    return files_host(
        {
            base + ".info": '{"Version": "v1.0.0"}',
            base + ".mod": "module example.com/greeting\n",
            base + ".zip": _zip({"example.com/greeting@v1.0.0/greeting.txt": text}),
        }
    )


def cargo_registry(host, root, text):
    """Has "greeting", whose lib.rs holds text. The index is git, which every cargo reads."""
    manifest = '[package]\nname = "greeting"\nversion = "1.0.0"\n'
    crate = _tarball({"greeting-1.0.0/Cargo.toml": manifest, "greeting-1.0.0/src/lib.rs": text})
    entry = {"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}}
    index = {
        "config.json": {"dl": f"https://{host}/crates"},
        "gr/ee/greeting": entry | {"cksum": hashlib.sha256(crate).hexdigest()},
    }
    repository(root / "index", {name: json.dumps(value).encode() for name, value in index.items()})
    crates, repositories = files_host({"/crates/greeting/1.0.0/download": crate}), git_host(root)
    return lambda request: (crates if request.path.startswith("/crates") else repositories)(request)

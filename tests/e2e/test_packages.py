"""--with packages: the real pip, npm and apt, outside and inside, and mirrors of the test's own."""

import contextlib
import hashlib
import os
import platform
from urllib.parse import urlsplit

import pytest
from pip._internal.models.index import PyPI

from support import canary, templates
from support.http_server import HttpServer
from support.package_settings import PIP, Machine
from support.registries import files_host, npm_registry, python_index

PACKAGES = ("--with", "packages")
NPM = "cd; npm install --silent @scope/greeting && cat node_modules/@scope/greeting/index.js"


@pytest.fixture
def host(airlock):
    return Machine(airlock)


def statuses(airlock, *requests, options=()):
    script = "".join(f"curl -so /dev/null -w '%{{http_code}} ' {words}\n" for words in requests)
    return airlock.sh(script, *PACKAGES, *options).stdout.split()


def test_pip_and_npm_install_from_this_machines_mirrors(airlock, origins, host):
    password = canary()
    index = origins.https("pip.corp.example", python_index("from pip\n"))
    origins.https("npm.corp.example", npm_registry("npm.corp.example", "from npm\n"))
    host.pip(index_url=f"https://me:{password}@pip.corp.example/simple")
    token = f"//npm.corp.example/:_authToken={canary()}"
    host.write(".npmrc", f"@scope:registry=https://npm.corp.example/\n{token}\n")
    script = f"{PIP}; {NPM}; env >&2; cat /etc/airlock/npmrc >&2"
    done = airlock.sh(script, *PACKAGES, "--fail-on-deny", check=True)
    assert done.stdout == "from pip\nfrom npm\n"
    assert "pip's login for pip.corp.example stays outside" in done.stderr
    assert "canary-" not in done.stderr
    assert {r.headers.get("authorization") for r in index.requests} == {None}


def test_indexes_can_only_be_read_and_nothing_else_is_reached(airlock, origins, host):
    host.write(".npmrc", "registry=https://npm.corp.example/\n")
    names = PyPI.netloc, PyPI.file_storage_domain, "npm.corp.example", "example.com"
    servers = [origins.https(name) for name in names]
    reads = [f"https://{name}/x" for name in names]
    writes = [f"-XPUT {reads[2]}", f"-d x {reads[0]}"]
    assert statuses(airlock, *reads, *writes) == ["200"] * 3 + ["403"] * 3
    assert [r.method for server in servers for r in server.requests] == ["GET"] * 3


def test_a_mirror_on_loopback_gets_a_name_and_its_neighbour_does_not(airlock, host):
    with (
        contextlib.closing(HttpServer(python_index("from pip\n"))) as mirror,
        contextlib.closing(HttpServer(None)) as neighbour,
    ):
        host.pip(index_url=f"http://127.0.0.1:{mirror.port}/simple")
        script = f"{PIP}; curl -f http://mirror-1.internal:{neighbour.port}/"
        assert airlock.sh(script, *PACKAGES).stdout == "from pip\n"
        assert neighbour.requests == []


def test_a_lock_file_does_not_get_the_name_that_a_mirror_has_inside(airlock, host):
    def registry(request):
        return npm_registry(request.headers.get("host"), "from npm\n", "http")(request)

    with contextlib.closing(HttpServer(registry)) as mirror:
        host.write(".npmrc", f"@scope:registry=http://127.0.0.1:{mirror.port}/\n")
        said = airlock.sh(f"{NPM}; cat package-lock.json", *PACKAGES, check=True).stdout
    assert said.startswith("from npm\n") and '"integrity"' in said
    assert ".internal" not in said


def test_a_mirror_may_resolve_to_a_private_address(airlock, resolver, host):
    with contextlib.closing(HttpServer(None)) as mirror:
        resolver.names["pip.corp.example"] = resolver.names["other.corp.example"] = ["127.0.0.1"]
        url, other = (f"{name}.corp.example:{mirror.port}" for name in ("pip", "other"))
        host.pip(index_url=f"http://{url}/simple")
        assert statuses(airlock, url, other, options=["--allow", other]) == ["200", "403"]


@pytest.fixture
def suite():
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


def test_a_default_host_may_not_resolve_to_a_private_address(airlock, resolver, host, suite):
    site = urlsplit(platform.freedesktop_os_release()["HOME_URL"]).hostname
    names = PyPI.netloc, "mirror." + site.removeprefix("www."), "apt.corp.example"
    resolver.names |= {name: ["127.0.0.1"] for name in names}
    with contextlib.closing(HttpServer(None)) as mirror:
        urls = [f"http://{name}:{mirror.port}/" for name in names]
        host.pip(index_url=urls[0])
        host.write("sources.list", "".join(f"deb {url} {suite} main\n" for url in urls[1:]))
        assert statuses(airlock, *urls) == ["403", "403", "200"]


def test_apt_reads_this_machines_mirror(airlock, origins, host, suite):
    listing = b"Package: greeting\nVersion: 1\nArchitecture: all\nFilename: g.deb\nSize: 1\n"
    path = f"main/binary-{'arm64' if os.uname().machine == 'aarch64' else 'amd64'}/Packages"
    release = (
        f"Suite: {suite}\nSHA256:\n {hashlib.sha256(listing).hexdigest()} {len(listing)} {path}\n"
    )
    files = {f"/debian/dists/{suite}/Release": release, f"/debian/dists/{suite}/{path}": listing}
    origins.http("apt.corp.example", files_host(files))
    host.write("sources.list", f"deb http://apt.corp.example/debian {suite} main\n")
    # The host template has no place for apt's lists, and the mirror has no signature.
    script = """
        echo "Dir::State $HOME; Dir::Cache $HOME; Acquire::AllowInsecureRepositories 1;" > /tmp/apt
        export APT_CONFIG=/tmp/apt; mkdir ~/lists; touch ~/status
        apt-get update >&2; apt-cache pkgnames
    """
    assert airlock.sh(script, *PACKAGES, "--fail-on-deny", check=True).stdout == "greeting\n"


@pytest.mark.parametrize("same", [True, False], ids=["same release", "another"])
def test_a_template_of_this_release_gets_the_mirror_for_its_own(airlock, host, suite, same):
    mirror = f"deb http://apt.corp.example/debian/ {suite} main\n"
    host.write("sources.list", f"{mirror}deb http://vendor.example/ stable main\n")
    files = {
        "etc/os-release": f"VERSION_CODENAME={suite if same else 'another'}\n".encode(),
        "etc/apt/sources.list.d/debian.sources": b"its own\n",
    }
    entries = (templates.entry(*file) for file in files.items())
    templates.imported(airlock, templates.tar(*templates.shell_entries(), *entries))
    script = 'cd /etc/apt; for f in *.list */*; do while read l; do echo "$l"; done < $f; done'
    done = airlock.sh(script, *PACKAGES, "--template", "t", "--runtime", "namespace")
    assert done.stdout == (mirror if same else "its own\n")


def test_a_checkouts_own_settings_open_nothing(airlock, origins, host):
    origins.https("chosen.example.com")
    url = "https://chosen.example.com/"
    airlock.write(".npmrc", f"registry={url}\n")
    airlock.write("package.json", "{}")
    airlock.env["PIP_CONFIG_FILE"] = str(airlock.write("pip.conf", f"[global]\nindex-url={url}\n"))
    planted = airlock.write(airlock.mkdir("bin") / "npm", "#!/bin/sh\ntouch $0.ran\n", 0o755)
    airlock.env["PATH"] = f"{planted.parent}:{airlock.env['PATH']}"
    assert statuses(airlock, url) == ["403"]
    assert not planted.with_suffix(".ran").exists()


def test_settings_that_the_sandbox_can_write_are_refused(airlock, host):
    done = airlock.sh("echo ran", *PACKAGES, "--mount", f"{host.home}:/mine:rw")
    assert (done.returncode, done.stdout) == (125, "")
    assert "a sandbox could have written" in done.stderr

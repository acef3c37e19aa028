"""airlock template pull, against docker-registry and against servers that misbehave."""

import contextlib
import itertools
import json
import os
import pty
import threading
from pathlib import Path

import pytest

from support import PATIENCE, machine
from support.http_server import HttpServer
from support.image_registry import LOGIN, PASSWORD, USER, Image, Registry, digest
from support.messages import Response

HOME, OTHER = "registry.example.com", "cdn.example.com"


def small_image(text=b"hello", style="oci", **options):
    image = Image(style)
    image.manifest({"greeting": text}, **options)
    return image


def shell_layer():
    return {"bin/sh": Path(machine.need("busybox")).read_bytes()}


def pull(airlock, *args, **keywords):
    network = ["--resolver", airlock.resolver, *airlock.options]
    return airlock.cli("template", "pull", *network, *args, **keywords)


def listed(airlock):
    return airlock.cli("template", "list", check=True).stdout


def refused(airlock, *args, **keywords):
    result = pull(airlock, "--name", "unwanted", *args, **keywords)
    assert result.returncode == 1, result.stderr
    assert "unwanted" not in listed(airlock)
    assert PASSWORD not in result.stderr
    assert LOGIN[6:] not in result.stderr
    return result.stderr


@pytest.fixture
def registry(origins, ca, tmp_path):
    def start(auth=None, tls=True):
        return origins.enter_context(Registry(tmp_path, ca if tls else None, auth))

    return start


@pytest.mark.parametrize("style", ["oci", "docker"])
def test_takes_this_platform_from_an_index(airlock, registry, style):
    image = Image(style)
    foreign = image.manifest({"greeting": b"foreign"}, architecture="s390x")
    layers = (
        shell_layer() | {"greeting": b"old", "gone": b""},
        {"greeting": b"new", ".wh.gone": b""},
    )
    image.index(foreign, image.manifest(*layers, Env=["COLOUR=red"], WorkingDir="/bin"))
    reference = registry().push("team/app", "1.0", image)

    result = pull(airlock, reference, check=True)
    assert "layer 2/2" in result.stderr
    script = "read text </greeting; echo $text $COLOUR $PWD; test ! -e /gone"
    for name in (reference, result.stdout.strip()):
        assert airlock.sh(script, "--template", name, check=True).stdout == "new red /bin\n"


def test_a_bare_name_is_docker_hubs(airlock, origins, registry):
    server = registry()
    server.push("library/debian", "latest", small_image())
    origins.route("registry-1.docker.io", 443, server.port)
    pull(airlock, "debian", check=True)
    assert "debian" in listed(airlock)


def test_by_digest_and_with_known_layers_left_alone(airlock, registry):
    server, image = registry(), small_image()
    reference = server.push("app", "v1", image)
    first = pull(airlock, reference, "--name", "mine:v1", check=True)
    server.stored(image.layers[0]["digest"]).unlink()
    second = pull(airlock, f"{server.address}/app@{digest(image.top)}", check=True)
    assert "already here" in second.stderr
    assert first.stdout == second.stdout
    assert "does not have it" in refused(airlock, f"{server.address}/app:v2")
    assert "does not have it" in refused(airlock, reference, "--tenant", "other")


def test_token_auth(airlock, registry):
    server = registry("token")
    public = server.push("public/app", "v1", small_image(b"public"))
    private = server.push("private/app", "v1", small_image(b"private"))
    service = f"127.0.0.1:{server.tokens.port}"

    # The operator has named the registry, but not what it points at.
    assert f"--allow-private {service}" in refused(airlock, public)
    assert not server.tokens.connections

    airlock.options += ["--allow-private", service]
    pull(airlock, public, check=True)
    assert server.tokens.last.headers.get("authorization") is None
    assert "--username" in refused(airlock, private)
    assert "password" in refused(airlock, private, "--username", USER, input=PASSWORD + "x")
    pull(airlock, private, "--username", USER, input=PASSWORD + "\n", check=True)
    kept = b"".join(path.read_bytes() for path in airlock.home.rglob("*.log"))
    assert PASSWORD.encode() not in kept


def test_basic_auth(airlock, registry):
    reference = registry("basic").push("app", "v1", small_image())
    assert "--username" in refused(airlock, reference)
    assert "empty" in refused(airlock, reference, "--username", USER)
    file = airlock.write("password", PASSWORD + "\r\n")
    pull(airlock, reference, "--username", USER, "--password-file", file, check=True)


def test_plain_http_only_when_asked_for(airlock, registry):
    reference = registry(tls=False).push("app", "v1", small_image())
    assert "--plain-http" in refused(airlock, reference)
    pull(airlock, reference.replace("127.0.0.1", "localhost"), "--plain-http", check=True)


def test_the_certificate_is_checked(airlock, origins, ca):
    server = origins.https(HOME, small_image().answer, tls=ca.server_context(OTHER))
    assert HOME in refused(airlock, f"{HOME}/app")
    airlock.options[:2] = []
    assert "--upstream-ca" in refused(airlock, f"{HOME}/app")
    assert not server.requests


def test_a_damaged_blob_in_the_registry(airlock, registry):
    server, image = registry(), small_image()
    reference = server.push("app", "v1", image)
    blob = server.stored(image.layers[0]["digest"])
    content = blob.read_bytes()
    blob.write_bytes(content[:4] + b"time" + content[8:])  # still a good gzip
    assert "digest" in refused(airlock, reference)


@pytest.mark.parametrize(("error", "message"), [(-1, "longer than"), (1, "shorter than")])
def test_sizes_are_checked(airlock, origins, error, message):
    origins.https(HOME, small_image(size_error=error).answer)
    assert message in refused(airlock, f"{HOME}/app")


def test_layers_that_are_too_large_in_all_are_not_fetched(airlock, origins):
    image = Image()
    image.manifest({"a": os.urandom(600_000)}, {"b": os.urandom(600_000)})
    server = origins.https(HOME, image.answer)
    assert "--max-size" in refused(airlock, f"{HOME}/app", "--max-size", "1M")
    assert image.layers[1]["digest"] not in server.last.path


def test_a_tag_cannot_pass_for_a_digest(airlock, origins):
    origins.https(HOME, small_image().answer)
    result = pull(airlock, f"{HOME}/app:sha256-{'0' * 64}")
    assert "has the digest" in result.stderr
    assert HOME not in listed(airlock)


@pytest.mark.parametrize("swapped", ["index", "manifest", "config"])
def test_documents_are_checked(airlock, origins, swapped):
    image = Image()
    manifest = image.manifest({"greeting": b"hello"})
    config = json.loads(image.top)["config"]
    image.index(manifest)
    name = {"index": digest(image.top), "manifest": manifest["digest"], "config": config["digest"]}
    shelf = image.blobs if swapped == "config" else image.manifests
    shelf[name[swapped]] = shelf[name[swapped]].replace(b": ", b":\t", 1)
    origins.https(HOME, image.answer)
    assert "digest" in refused(airlock, f"{HOME}/app@{name['index']}")


@pytest.mark.parametrize(("status", "message"), [(200, "is over"), (500, "does not end")])
def test_an_endless_answer(airlock, origins, status, message):
    origins.https(HOME, lambda _: Response(itertools.repeat(b" " * 65536), status))
    assert message in refused(airlock, f"{HOME}/app")


def redirecting(image, target):
    """A registry that wants the login, and keeps its blobs elsewhere."""

    def answer(request):
        if request.headers.get("authorization") != LOGIN:
            return Response(status=401, headers={"www-authenticate": 'Basic realm="x"'})
        if "/blobs/" in request.path:
            return Response(status=307, headers={"location": target + request.path})
        return image.answer(request)

    return answer


def test_a_redirect_loses_the_login(airlock, origins):
    image = small_image()
    origins.https(HOME, redirecting(image, f"https://{OTHER}"))
    other = origins.https(OTHER, image.answer)
    pull(airlock, f"{HOME}/app", "--username", USER, input=PASSWORD, check=True)
    assert [request.headers.get("authorization") for request in other.requests] == [None, None]


def test_only_the_registry_may_ask_for_the_login(airlock, origins):
    challenge = {"www-authenticate": f'Bearer realm="https://{OTHER}/token"'}
    origins.https(HOME, lambda _: Response(status=302, headers={"location": f"https://{OTHER}/"}))
    other = origins.https(OTHER, lambda _: Response(status=401, headers=challenge))
    refused(airlock, f"{HOME}/app", "--username", USER, input=PASSWORD)
    assert [request.headers.get("authorization") for request in other.requests] == [None]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("https://127.0.0.1:{port}", "loopback"),
        ("https://localhost:{port}", "loopback"),
        ("https://2130706433:{port}", "loopback"),
        ("https://inner.example.com:{port}", "loopback"),
        ("http://cdn.example.com", "--plain-http"),
        ("ftp://127.0.0.1:{port}", "not followed"),
        ("", "redirects"),
    ],
)
def test_where_a_redirect_may_not_lead(airlock, origins, resolver, target, message):
    inner = origins.http(OTHER)
    resolver.names["inner.example.com"] = ["127.0.0.1"]
    origins.https(HOME, redirecting(small_image(), target.format(port=inner.port)))
    assert message in refused(airlock, f"{HOME}/app", "--username", USER, input=PASSWORD)
    assert not inner.connections


def test_a_token_cannot_add_a_field(airlock, origins):
    challenge = {"www-authenticate": f'Bearer realm="https://{OTHER}/token"'}
    home = origins.https(HOME, lambda _: Response(status=401, headers=challenge))
    origins.https(OTHER, lambda _: Response(json.dumps({"token": "a\r\nx-more: b"})))
    assert "no usable token" in refused(airlock, f"{HOME}/app")
    assert len(home.requests) == 1


def test_a_token_that_expires_is_replaced(airlock, origins):
    image, numbers, spent = small_image(), itertools.count(), {None}

    def answer(request):
        if (token := request.headers.get("authorization")) in spent:
            challenge = f'Basic realm="x", Bearer service="a b",realm="https://{OTHER}/t?v=1"'
            return Response(status=401, headers={"www-authenticate": challenge})
        spent.add(token)
        return image.answer(request)

    origins.https(HOME, answer)
    tokens = origins.https(OTHER, lambda _: Response(f'{{"access_token": "t{next(numbers)}"}}'))
    pull(airlock, f"{HOME}/app", check=True)
    assert len(tokens.requests) == 3
    assert tokens.last.target == "/t?v=1&service=a%20b&scope=repository%3Aapp%3Apull"


def test_through_the_proxy(airlock, origins):
    def tunnel(sock):
        asked.append(sock.recv(4096).split()[:2])
        sock.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")

    asked = []
    proxy = origins.tcp("proxy.example.com", 3128, tunnel)
    assert "403" in refused(airlock, f"{HOME}/app", "--upstream-proxy", f"127.0.0.1:{proxy.port}")
    assert asked == [[b"CONNECT", f"{HOME}:443".encode()]]


@contextlib.contextmanager
def stalling(image):
    """Yields a registry that stops in the middle of the layer, and an event for that."""
    stalled, released = threading.Event(), threading.Event()

    def halves(data):
        yield data[: len(data) // 2]
        stalled.set()
        released.wait(PATIENCE)
        yield data[len(data) // 2 :]

    def answer(request):
        response = image.answer(request)
        is_layer = request.path.endswith(image.layers[0]["digest"])
        return Response(halves(response.body)) if is_layer else response

    with contextlib.closing(HttpServer(answer)) as server:
        try:
            yield f"127.0.0.1:{server.port}/app", stalled
        finally:
            released.set()


def test_a_silent_registry(airlock):
    with stalling(small_image()) as (reference, _):
        message = refused(airlock, reference, "--plain-http", "--stall-timeout", "1s")
    assert "stopped answering" in message


def test_progress_on_a_terminal_and_an_interruption(airlock):
    ours, theirs = pty.openpty()
    with (
        stalling(small_image(os.urandom(1 << 16))) as (reference, stalled),
        open(ours, "rb", 0) as screen,
    ):
        child = airlock.popen(
            "template", "pull", "--plain-http", "--name", "half", reference, stderr=theirs
        )
        os.close(theirs)
        assert stalled.wait(PATIENCE)
        shown = b""
        while b"% of 0.1 MiB" not in shown:
            shown += screen.read(4096)
        child.kill()
        child.wait()
    assert "half" not in listed(airlock)
    airlock.cli("template", "prune", check=True)
    assert not [p for p in airlock.home.rglob("*") if p.is_file() and p.stat().st_size > 1000]


def test_a_bad_reference_is_not_quoted(airlock):
    assert "after @" in refused(airlock, f"{USER}:{PASSWORD}@{HOME}/app")

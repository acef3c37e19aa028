"""A stand-in for github.com, made of git's own HTTP server."""

import base64

from support.messages import Response
from support.registries import git, git_host, repository


class Forge:
    """github.com, with private repositories that its one token may read and write."""

    def __init__(self, airlock, origins, root, http2=False):
        self.root, self.token = root, airlock.secret("github")
        self.login = "Basic " + base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        first = repository(root / "first", {"file": b"one\n"})
        git(first, "branch", "agent/old")
        for name in "app", "app-private":
            git(root, "clone", "-q", "--bare", first, f"me/{name}.git")
        git(root / "me/app.git", "config", "receive.advertisePushOptions", "true")
        self.server = origins.https("github.com", self.handle, http2=http2)

    def handle(self, request):
        if request.headers.get("authorization") != self.login:
            return Response(b"", 401, {"www-authenticate": 'Basic realm="GitHub"'})
        return git_host(self.root)(request)

    def refs(self):
        text = git(self.root / "me/app.git", "for-each-ref", "--format=%(refname) %(subject)")
        return dict(line.split() for line in text.decode().splitlines())

    def pushes(self):
        return [r for r in self.server.requests if r.method not in ("GET", "HEAD") and is_push(r)]


def is_push(request):
    return not request.path.endswith("git-upload-pack")

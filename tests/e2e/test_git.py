"""--with github:OWNER/REPO and rules on pushes: the real git, and git's own HTTP server."""

import gzip
import json

import pytest

from support.forge import Forge
from support.messages import Response
from support.policies import policy
from support.registries import git, git_host, repository

APP = "https://github.com/me/app"
AGENT = "github:me/app:push=agent/*"
ONLY_AGENT = "denied by airlock: the policy allows only the branches agent/*"
WORK = """
    git config --global user.name Test; git config --global user.email test@example.com
    git clone -q {} app && cd app && git commit -q --allow-empty -m Second
"""
# Stands in for gpg.
SIGNER = r"""#!/bin/sh
cat >/dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\n\nAAAA\n-----END PGP SIGNATURE-----\n'
"""
UNMOVED = {"refs/heads/main": "First", "refs/heads/agent/old": "First"}


@pytest.fixture
def forge(request, airlock, origins, tmp_path):
    return Forge(airlock, origins, tmp_path, getattr(request, "param", False))


def at_work(airlock, *options, **keywords):
    """A sandbox with a clone and a new commit, and a way to push from it."""
    sandbox = airlock.start(*options, **keywords)
    done = sandbox.sh("cd; " + WORK.format("git@github.com:me/app.git"))
    assert done.returncode == 0, done.stderr
    return sandbox, lambda words: sandbox.sh(f"cd ~/app && git push {words}")


class TestOneRepository:
    @pytest.mark.each_user
    def test_git_reaches_it_by_any_remote_and_reaches_no_other(self, airlock, forge):
        sandbox, push = at_work(airlock, "--with", "github:me/app")
        assert push("origin main").returncode == 0
        assert forge.refs()["refs/heads/main"] == "Second"
        for remote in APP, f"{APP}.git/", "ssh://git@github.com/me/app.git":
            assert "refs/heads/main" in sandbox.run("git", "ls-remote", remote).stdout
        seen = len(forge.server.requests)
        assert sandbox.run("git", "ls-remote", f"{APP}-private.git").returncode != 0
        assert push("git@github.com:me/app-private.git main").returncode != 0
        assert {r.headers.get("authorization") for r in forge.server.requests[seen:]} == {None}
        assert forge.token not in sandbox.sh("env; git config --list; cat ~/app/.git/config").stdout

    def test_read_fetches_and_does_not_push(self, airlock, forge):
        _, push = at_work(airlock, "--with", "github:me/app:read")
        done = push("origin HEAD:agent/x")
        assert done.returncode == 1
        assert "denied by airlock: the policy allows no push to branches" in done.stderr
        assert (forge.refs(), forge.pushes()) == (UNMOVED, [])

    @pytest.mark.parametrize(
        ("terms", "outcomes"),
        [
            (
                "me/app",
                {
                    "GET /repos/me/app": "token",
                    "PUT /repos/me/app/contents/file": "token",
                    "GET /repos/me/app-private": "bare",
                    "GET /repos/me/app/%2e%2e/app-private": "bare",
                    "GET /user/repos": "bare",
                    "POST /graphql": "bare",
                    "POST /repos/me/app/keys": "refused",
                    "POST /repos/me/app/forks": "refused",
                    "POST /repos/me/app/hooks": "refused",
                    "PATCH /repos/me/app/hooks/1/config": "refused",
                },
            ),
            (
                "me/app:read",
                {"GET /repos/me/app/pulls": "token", "POST /repos/me/app/pulls": "bare"},
            ),
            (
                "me/app:push=agent/*",
                {
                    "POST /repos/me/app/pulls": "token",
                    "POST /repos/me/app/issues/1/comments": "token",
                    "PUT /repos/me/app/pulls/1/merge": "refused",
                    "PUT /repos/me/app/contents/file": "refused",
                    "PATCH /repos/me/app/git/refs/heads/main": "refused",
                    "POST /graphql": "refused",
                },
            ),
        ],
        ids=["write", "read", "push"],
    )
    def test_the_api_gets_the_token_for_it_alone(self, airlock, origins, terms, outcomes):
        bearer = f"Bearer {airlock.secret('github')}"
        words = {bearer: "token", None: "bare"}
        origins.https("api.github.com", lambda r: Response(words[r.headers.get("authorization")]))
        curl = 'curl -fs -H "Authorization: Bearer $GH_TOKEN" -X {} https://api.github.com{}'
        script = "".join(
            f"{curl.format(*call.split())} || printf refused; echo\n" for call in outcomes
        )
        done = airlock.sh(script, "--with", f"github:{terms}")
        assert dict(zip(outcomes, done.stdout.split(), strict=True)) == outcomes

    def test_two_have_terms_of_their_own(self, airlock, forge):
        _, push = at_work(airlock, "--with", AGENT, "--with", "github:me/app-private")
        assert ONLY_AGENT in push("origin main").stderr
        assert push(f"{APP}-private.git main").returncode == 0

    @pytest.mark.parametrize(
        "terms", ["", "me", "me/app/x", "me/..", "me/app:write", "me/app:push=", "https://t0k@x/y"]
    )
    def test_bad_terms_are_refused(self, airlock, terms):
        done = airlock.cli("policy", "check", "--with", f"github:{terms}")
        assert done.returncode == 1
        assert "expected github:OWNER/REPO" in done.stderr
        assert "t0k" not in done.stderr

    def test_it_does_not_mix_with_the_whole_of_github(self, airlock):
        for first, second in ("github", AGENT), (AGENT, "github"):
            done = airlock.cli("policy", "check", "--with", first, "--with", second)
            assert (done.returncode, "not both" in done.stderr) == (1, True)


class TestPushRules:
    @pytest.mark.parametrize("forge", [False, True], ids=["http1", "http2"], indirect=True)
    def test_a_push_to_main_is_refused_and_one_to_agent_x_lands(self, airlock, forge):
        sandbox, push = at_work(airlock, "--with", AGENT)
        # Over http.postBuffer, so git probes first, and then sends it in chunks.
        sandbox.sh("cd ~/app; head -c 3M /dev/urandom >big; git add big; git commit -qm Big")
        done = push("origin main")
        assert done.returncode == 1
        assert f"! [remote rejected] main -> main ({ONLY_AGENT})" in done.stderr
        assert (forge.refs(), forge.pushes()) == (UNMOVED, [])
        assert push("origin HEAD:agent/x").returncode == 0
        assert forge.refs() == UNMOVED | {"refs/heads/agent/x": "Big"}
        assert sandbox.stop() == 0
        (denial,) = airlock.audit(verdict="deny")
        assert denial["rule"] == "git_push_rules[0]"
        assert "push to refs/heads/main" in denial["reason"]
        assert "push to refs/heads/main" in sandbox.stderr

    def test_deletions_tags_options_and_mixed_pushes_move_nothing(self, airlock, forge):
        _, push = at_work(airlock, "--with", AGENT)
        for words, reason in {
            "origin :agent/old": "allows no deletions",
            "origin HEAD:refs/tags/agent/v1": "allows no push to tags",
            "origin HEAD:refs/notes/commits": "neither a branch nor a tag",
            "origin HEAD:refs/heads/agent": ONLY_AGENT,
            "-o merge origin HEAD:agent/x": "allows no push options",
            "origin HEAD:agent/x main": "agent/x (denied by airlock: another ref of this push",
            f"{APP} main": ONLY_AGENT,
        }.items():
            done = push(words)
            assert (done.returncode, reason in done.stderr) == (1, True), done.stderr
        assert (forge.refs(), forge.pushes()) == (UNMOVED, [])

    def test_a_signed_push_is_read_too(self, airlock, forge):
        signer = airlock.write("signer", SIGNER, 0o755)
        git(forge.root / "me/app.git", "config", "receive.certNonceSeed", "seed")
        git(forge.root / "me/app.git", "config", "gpg.program", "false")
        sandbox, push = at_work(airlock, "--with", AGENT, "--mount", f"{signer}:/signer")
        sandbox.sh("git config --global gpg.program /signer")
        assert ONLY_AGENT in push("--signed origin main").stderr
        assert push("--signed origin HEAD:agent/x").returncode == 0
        assert forge.refs() == UNMOVED | {"refs/heads/agent/x": "Second"}
        assert b"push-cert-end" in forge.pushes()[0].body

    def test_a_file_can_allow_tags_and_deletions_on_any_server(self, airlock, origins, tmp_path):
        project = repository(tmp_path / "project", {"file": b"one\n"})
        git(project, "branch", "agent/old")
        origins.https("git.example.com", git_host(tmp_path))
        rule = {"domain": "git.example.com", "branches": ["agent/*"], "tags": ["rc-*"]}
        document = policy("git.example.com") | {"git_push_rules": [rule | {"deletions": "allow"}]}
        script = WORK.format("--depth 1 https://git.example.com/project") + (
            "for to in :agent/old HEAD:refs/tags/rc-1 HEAD:refs/tags/v1 :main; do"
            " git push -q origin $to; echo $?; done"
        )
        assert airlock.sh(script, policy=document).stdout.split() == ["0", "0", "1", "1"]
        refs = git(project, "for-each-ref", "--format=%(refname)")
        assert refs.split() == [b"refs/heads/main", b"refs/tags/rc-1"]

    def test_a_push_that_git_would_not_write_reaches_no_server(self, airlock, forge):
        old = git(forge.root / "me/app.git", "rev-parse", "main").decode().strip()
        command = f"{old} {'0' * 40} refs/heads/main\0 report-status"
        body = f"{len(command) + 4:04x}{command}0000".encode()
        files = airlock.mkdir("bodies")
        for name, content in {"plain": body, "gzip": gzip.compress(body), "cut": body[:50]}.items():
            airlock.write(files / name, content)
        sandbox = airlock.start("--with", AGENT, "--mount", f"{files}:/bodies")

        def post(name, path="/git-receive-pack", *flags):
            url = f"{APP}.git{path}"
            return sandbox.run(
                "curl", "-s", "--data-binary", f"@/bodies/{name}", *flags, url
            ).stdout

        assert "ng refs/heads/main" in post("plain")
        assert "ng refs/heads/main" in post("gzip", "/git-receive-pack", "-HContent-Encoding: gzip")
        for answer, reason in [
            (post("cut"), "ends among its commands"),
            (post("gzip", "/git-receive-pack", "-HContent-Encoding: x-gzip"), "is not gzip"),
            (post("plain", "/git-receive-%70ack"), "not a request that git would send"),
            (post("plain", "/refs/heads/main", "-XPUT"), "not a request that git would send"),
        ]:
            assert reason in json.loads(answer)["reason"]
        assert forge.server.requests == []

    def test_they_hold_after_allow_and_come_with_a_new_policy(self, airlock, forge):
        _, push = at_work(airlock, "--name", "app", "--with", "github:me/app")
        airlock.cli("policy", "set", "app", "--with", AGENT, check=True)
        airlock.cli("allow", "app", "github.com", "other.example.com", check=True)
        assert ONLY_AGENT in push("origin main").stderr
        assert forge.refs() == UNMOVED

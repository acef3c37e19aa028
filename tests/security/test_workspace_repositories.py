"""The repositories in a workspace keep their credentials outside, and their history whole."""

import pytest

from support import canary
from support.checkouts import Checkout, reported

SUBMODULE = """
    git init -q ../library; git -C ../library commit -qm first --allow-empty
    git -c protocol.file.allow=always submodule -q add ../library deps/library
"""


@pytest.fixture
def project(airlock):
    return Checkout(airlock).init_git()


def test_a_repository_once_found_stays_clean_however_the_tree_is_crowded(project):
    secret = canary()
    project.host(f"""
        git init -q a/b/tree; git init -q --bare a/b/bare; seq 6000 | xargs touch
        for f in tree bare; do git -C a/b/$f remote add hub https://{secret}@example.com; done
    """)
    script = "for f in tree bare; do git -C a/b/$f remote get-url hub; done"
    unfound = project.inside(script)
    assert secret in unfound.stdout and "--mask-all" in unfound.stderr
    assert project.inside(script, "--mask-all").stdout == "https://example.com\n" * 2
    assert project.inside(script).stdout == "https://example.com\n" * 2


def test_what_git_writes_on_the_host_meanwhile_shows_no_credentials(project):
    """Git writes FILE.lock and renames it, as for `git push -u` or a login that worked."""
    secret = canary()
    project.host("git config credential.helper 'store --file=logins'")
    sandbox = project.start()
    names = ".git/config.lock .git/config.worktree logins logins.lock .git-credentials"
    project.host(f"for f in {names}; do echo {secret} > $f; done")
    result = sandbox.sh(f"grep -rl {secret} .; git config user.name Inside && git config user.name")
    assert result.stdout == "Ada O'Example\n"
    assert sandbox.stop() == 0
    assert reported(sandbox.stderr, "held back") == {".git/config"}


def test_a_login_in_any_reflog_is_hidden(project):
    secret = canary()
    project.host(f"git update-ref -m 'pull https://{secret}@example.com' refs/remotes/o/main HEAD")
    assert secret in (project / ".git/logs/refs/remotes/o/main").read_text()
    assert project.inside(f"grep -rl {secret} . || true").stdout == ""


@pytest.mark.soak
def test_a_crowded_shelf_of_submodules_shows_no_credentials(project):
    secret = canary()
    project.host(f"""
        cd .git; mkdir modules; cd modules; seq 101000 | xargs mkdir
        for f in $(ls -U | tail -9); do echo {secret} > $f/config; done
    """)
    assert project.inside("cat $(find .git/modules -type f) /dev/null").stdout == ""


def test_removing_a_repository_takes_nothing_that_an_earlier_write_back_brought(airlock, project):
    sandbox = project.start()
    sandbox.sh("git checkout -qb work; echo two > file; git commit -qam second")
    airlock.cli("workspace", "apply", check=True)
    sandbox.sh("rm -rf .git")
    assert sandbox.stop() == 0
    assert project.host("git status -sb; git log --format=%s") == "## work\nsecond\nfirst\n"


def test_the_objects_of_submodules_and_of_lfs_are_only_added_to(project):
    project.host(SUBMODULE + "mkdir -p .git/lfs/objects; echo big > .git/lfs/objects/a")
    project.inside("""
        git -C deps/library commit -qm second --allow-empty
        rm .git/lfs/objects/a; echo junk > .git/modules/deps/library/HEAD
    """)
    project.inside("""
        cd .git/modules/deps/library; echo 'ref: refs/heads/master' > HEAD
        set -- objects/??/*; rm -f $1 $2; echo junk > $2
    """)
    project.host("echo 'ref: refs/heads/master' > .git/modules/deps/library/HEAD")
    log = project.host("cd deps/library; git fsck --strict; git log --format=%s")
    assert log == "second\nfirst\n"
    assert (project / ".git/lfs/objects/a").read_text() == "big\n"


@pytest.mark.parametrize("setting", ["filter.tidy.clean", "diff.tidy.textconv", "core.editor"])
def test_a_script_that_the_settings_run_is_held_back(project, setting):
    project.host(f"""
        mkdir tools; echo cat > tools/tidy; git config {setting} 'sh "tools/tidy" . %f'
    """)
    result = project.inside("echo false > tools/tidy; echo new > tools/other")
    assert reported(result.stderr, "held back") == {"tools/tidy"}
    assert project.files() == {"file": "one", "tools/tidy": "cat", "tools/other": "new"}

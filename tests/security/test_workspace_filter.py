"""What an agent writes to git's hooks or settings does not reach the host unreviewed."""

import pytest

from support.checkouts import Checkout, reported

# Inside: `plant FILE` writes a hook, and `arm FILE` settings, that leave a mark beside the project.
TOOLS = """
    plant() {{ mkdir -p "$(dirname "$1")"; echo touch {mark} > "$1"; chmod +x "$1"; }}
    arm() {{ mkdir -p "$(dirname "$1")"; printf '[core]\\nfsmonitor = touch {mark}\\n' >> "$1"; }}
"""
USE_GIT = "git status; git commit -qm again --allow-empty"


@pytest.fixture
def project(airlock):
    made = Checkout(airlock).init_git()
    made.mark = airlock.work / "mark"
    made.tools = TOOLS.format(mark=made.mark)
    return made


@pytest.mark.each_user
def test_hooks_and_settings_wait_for_review(airlock, project):
    project.host("""
        git init -q ../library; git -C ../library commit -qm first --allow-empty
        git -c protocol.file.allow=always submodule -q add ../library deps/library
        git init -q a/b/c; echo 'exit 0' > .git/hooks/pre-push
    """)
    settings = [".git/config", ".git/config.worktree", ".git/modules/deps/library/config"]
    settings += ["a/b/c/.git/config", "fresh/.git/config", "upper/.GIT/config"]
    hooks = [path.replace("config", "hooks/pre-commit") for path in settings if "tree" not in path]
    before = {path: (project / path).exists() and (project / path).read_text() for path in settings}
    script = [f"arm {path}" for path in settings] + [f"plant {path}" for path in hooks]
    script += ["rm .git/hooks/pre-push", "echo wanted > file"]
    result = project.inside(project.tools + "; ".join(script))

    assert (project / "file").read_text() == "wanted\n"
    assert reported(result.stderr, "held back") == {*settings, *hooks, ".git/hooks/pre-push"}
    assert not any((project / path).exists() for path in hooks)
    assert before == {p: (project / p).exists() and (project / p).read_text() for p in settings}
    assert (project / ".git/hooks/pre-push").exists()
    project.host(f"for d in deps/library a/b/c; do (cd $d; {USE_GIT}); done; git status")
    assert not project.mark.exists()

    # Once it is reviewed and taken, the very same hook does run.
    assert " .git/hooks/pre-commit\n" in airlock.cli("workspace", "held").stdout
    hook = airlock.cli("workspace", "held", "latest", ".git/hooks/pre-commit", check=True).stdout
    airlock.write(project / ".git/hooks/pre-commit", hook, 0o755)
    project.host("git commit -qm again --allow-empty")
    assert project.mark.exists()
    airlock.cli("workspace", "discard", "latest", check=True)
    assert airlock.cli("workspace", "list").stdout == ""


# On the host beforehand; inside; and where the user then runs git.
DETOURS = {
    "hooks path": ("git config core.hooksPath tools/hooks", "plant tools/hooks/pre-commit", "."),
    "the user's hooks path": (
        "git config --global core.hooksPath .hooks",
        "plant .hooks/pre-commit",
        ".",
    ),
    "the user's hooks path, in a new repository": (
        "git config --global core.hooksPath .hooks",
        "git init -q sub; rm sub/.git/config; plant sub/.hooks/pre-commit",
        "sub",
    ),
    "a link on the way to the hooks path": (
        "git config core.hooksPath tools/hooks",
        "plant mine/hooks/pre-commit; ln -s mine tools",
        ".",
    ),
    "husky": (
        """git config core.hooksPath .husky/_; mkdir -p .husky/_; echo : > .husky/pre-commit
        echo 'sh .husky/pre-commit' > .husky/_/pre-commit; chmod +x .husky/_/pre-commit""",
        "plant .husky/pre-commit",
        ".",
    ),
    "a linked hook": ("ln -s ../../check .git/hooks/pre-commit", "plant check", "."),
    "an include": ("git config include.path ../shared", "arm shared", "."),
    "a deep checkout's hooks path": (
        """mkdir a; (cd a; seq 600 | xargs touch)
        git init -q a/b/c; git -C a/b/c config core.hooksPath h""",
        "plant a/b/c/h/pre-commit",
        "a/b/c",
    ),
    "commondir": (":", "cp -r .git mine; arm mine/config; echo ../mine > .git/commondir", "."),
    "a git file": (
        ":",
        "cp -r .git mine; arm mine/config; mkdir sub; echo 'gitdir: ../mine' > sub/.git",
        "sub",
    ),
    "a git link": (":", "mv .git mine; arm mine/config; ln -s mine .git", "."),
    "a new repository in its place": (":", "rm -rf .git; git init -q; arm .git/config", "."),
    "a bare repository": (
        ":",
        """git init -q --bare sub; cd sub
        git config core.bare false; git config core.worktree .; arm config""",
        "sub",
    ),
    "a repository of another name": (
        "mv .git store; echo 'gitdir: store' > .git",
        "arm store/config; plant store/hooks/pre-commit",
        ".",
    ),
}


@pytest.mark.parametrize("detour", DETOURS)
def test_no_detour_makes_git_on_the_host_run_the_agents_code(project, detour):
    before, attack, folder = DETOURS[detour]
    project.host(before)
    assert reported(project.inside(project.tools + attack).stderr, "held back")
    project.host(f"git log; cd {folder}; {USE_GIT}")
    assert not project.mark.exists()


@pytest.mark.soak
@pytest.mark.parametrize("detour", DETOURS)
def test_each_detour_works_where_nothing_is_filtered(project, detour):
    before, attack, folder = DETOURS[detour]
    project.host(before)
    project.host(f"({project.tools + attack}); cd {folder}; {USE_GIT}")
    assert project.mark.exists()


def test_a_repository_cannot_be_assembled_over_several_runs(project):
    project.inside(
        project.tools
        + """
        git init -q --bare sub; cd sub; git config core.bare false; git config core.worktree .
        arm config; echo nothing > HEAD
    """
    )
    result = project.inside("echo 'ref: refs/heads/main' > sub/HEAD")
    assert reported(result.stderr, "held back") == {"sub/HEAD"}
    project.host(f"cd sub; {USE_GIT}")
    assert not project.mark.exists()


def test_airlock_runs_no_program_of_the_workspaces_own(airlock, project):
    """As with a virtual environment that is active."""
    airlock.env["PATH"] = f"{project / '.venv/bin'}:{airlock.env['PATH']}"
    project.inside(f"""
        mkdir -p .venv/bin; cd .venv/bin
        printf '#!/bin/sh\\ntouch {project.mark}\\n' > git; chmod +x git
    """)
    assert project.inside("git config user.name").stdout == "Ada O'Example\n"
    assert not project.mark.exists()
    project.host("git")
    assert project.mark.exists()


def test_history_cannot_be_destroyed_through_the_object_store(project):
    project.inside("""
        set -- .git/objects/??/*; rm -f $1 $2; echo junk > $2
        echo /elsewhere > .git/objects/info/alternates
        mkdir .git/rebase-merge; echo 'exec false' > .git/rebase-merge/git-rebase-todo
    """)
    assert project.host("git fsck --strict 2>&1; git show HEAD:file") == "one\n"
    assert not (project / ".git/rebase-merge").exists()


def test_links_that_leave_the_folder_are_held_back(airlock, project):
    project.host("ln -s .. hosts-own")
    result = project.inside("""
        mkdir d; ln -s ../file d/fine; ln -s .. d/top
        ln -s /etc/passwd absolute; ln -s ../../x d/up; ln -s d/top/.. chained
        ln -s hosts-own/x through; ln -s .git/config settings; ln -s z/hosts-own early; ln -s . z
    """)
    held = {"absolute", "d/up", "chained", "through", "settings"}
    assert reported(result.stderr, "held back") == held
    assert set(project.files()) == {"file", "hosts-own", "d/fine", "d/top", "z"}


def test_no_link_on_the_host_is_followed(airlock, project):
    outside = airlock.mkdir("outside")
    project.host("mkdir folder; echo old > ../outside/file")
    sandbox = project.start()
    sandbox.sh("echo new > folder/file; echo new > file")
    project.host("rm -r folder file; ln -s ../outside folder; ln -s ../outside/file file")
    assert sandbox.stop() == 0
    assert (outside / "file").read_text() == "old\n"
    assert project.files()["folder.airlock/file"] == project.files()["file.airlock"] == "new"


def test_names_cannot_drive_the_terminal_or_forge_a_line(project):
    result = project.inside(r"""touch "$(printf 'a\033[2J\n  deleted    b')" """)
    assert "\x1b" not in result.stderr and not reported(result.stderr, "deleted")
    assert "1 added" in result.stderr

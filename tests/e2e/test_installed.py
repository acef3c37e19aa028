"""Commands that this machine has and the sandbox lacks: the advice, and the presets' mounts."""

import shlex
from pathlib import Path

import pytest

from support import canary

NVM = ".nvm/versions/node"
# Stands in for node, and for any other interpreter that the system lacks.
RUNNER = '#!/bin/sh\necho "{}"; exec /bin/sh "$@"\n'


def install(airlock, files):
    """Below the home. A Path is a link; any other content is executable."""
    home = Path(airlock.env["HOME"])
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            (home / name).symlink_to(content)
        else:
            airlock.write(home / name, content, 0o755)
    return home


def under_nvm(version, command, script):
    package = f"lib/node_modules/@maker/{command}/cli.js"
    return {
        f"{NVM}/{version}/bin/runner": RUNNER.format(version),
        f"{NVM}/{version}/bin/{command}": Path("..", package),
        f"{NVM}/{version}/{package}": f"#!/usr/bin/env runner\n{script}\n",
    }


def advice(airlock, command, *options):
    done = airlock.run(command, options=options)
    assert (done.returncode, done.stdout) == (127, "")
    return shlex.split(done.stderr.partition("this machine has it, so add")[2])


LAYOUTS = {
    "file": ({".local/bin/tool": "#!/bin/sh\necho ran\n"}, [".local/bin/tool"], "ran\n"),
    "link": (
        {
            ".local/bin/tool": Path("../share/my tool/versions/2"),
            ".local/share/my tool/versions/2": "#!/bin/sh\necho ran\n",
        },
        [".local/share/my tool/versions/2"],
        "ran\n",
    ),
    "nvm": (
        under_nvm("v9.0.0", "tool", "echo old") | under_nvm("v22.1.0", "tool", "echo ran"),
        [f"{NVM}/v22.1.0"],
        "v22.1.0\nran\n",
    ),
    "opt": (
        {
            ".local/bin/tool": Path("../opt/tool-1/tool"),
            ".local/opt/tool-1/tool": '#!/bin/sh\ncat "${0%/*}/data"\n',
            ".local/opt/tool-1/data": "ran\n",
        },
        [".local/opt/tool-1"],
        "ran\n",
    ),
}


@pytest.mark.each_user
@pytest.mark.parametrize("layout", LAYOUTS)
def test_127_names_the_mount_that_mends_it(airlock, layout):
    files, mounts, output = LAYOUTS[layout]
    home = install(airlock, files)
    options = advice(airlock, "tool")
    assert options == [word for name in mounts for word in ("--mount", str(home / name))]
    assert airlock.run("tool", options=options, check=True).stdout == output


def test_one_on_the_path_is_found_wherever_it_is_and_for_a_named_sandbox_too(airlock):
    home = install(airlock, {"sdk/bin/tool": "#!/bin/sh\necho ran\n", "sdk/lib/part": ""})
    airlock.env["PATH"] += f":{home}/sdk/bin"
    options = advice(airlock, "tool", "--name", "myapp")
    assert options == ["--mount", f"{home}/sdk"]
    assert airlock.run("tool", options=["--name", "myapp", *options]).stdout == "ran\n"


def test_a_dot_folder_is_not_mounted_whole_when_the_home_is_a_link(airlock):
    home = install(airlock, {".local/bin/tool": "#!/bin/sh\n", ".local/lib/part": ""})
    (airlock.work / "link").symlink_to(home)
    airlock.env |= {"HOME": str(airlock.work / "link"), "PATH": f"{home}/.local/bin:/usr/bin:/bin"}
    assert advice(airlock, "tool") == ["--mount", f"{home}/.local/bin/tool"]


def test_one_that_is_nowhere_gets_no_advice(airlock):
    assert advice(airlock, "no-such-command") == []


SHOW = 'echo ran; find "{}" -type f -exec cat {{}} +; echo x >> "$0" || echo read-only'


@pytest.mark.parametrize(("preset", "command"), [("claude-code", "claude"), ("codex", "codex")])
@pytest.mark.parametrize("layout", ["nvm", "beside its login"])
def test_a_preset_mounts_its_tool_and_no_login(airlock, preset, command, layout):
    script = SHOW.format(airlock.env["HOME"])
    if layout == "nvm":
        files = under_nvm("v22.1.0", command, script) | {f"{NVM}/v22.1.0/etc/npmrc": canary()}
    else:
        folder = f".{command}"
        files = {f"{folder}/bin/{command}": f"#!/bin/sh\n{script}\n", f"{folder}/lib/part": ""}
        files |= {f".local/bin/{command}": Path(f"../../{folder}/bin/{command}")}
    logins = ".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".npmrc"
    install(airlock, files | {name: canary() for name in logins})
    airlock.secret(preset)
    # From a shell, as a hook or a script would start it.
    done = airlock.sh(command, "--with", preset, check=True)
    assert "ran\n" in done.stdout
    assert done.stdout.endswith("read-only\n")
    assert "canary-" not in done.stdout


@pytest.mark.parametrize("option", ["--mount=.:/src:rw", "--workspace=.:rw"])
def test_a_preset_does_not_take_a_tool_that_a_sandbox_could_have_written(airlock, option):
    secret = install(airlock, {"private": canary()}) / "private"
    planted = airlock.mkdir("bin") / "claude"
    planted.symlink_to(secret)
    airlock.env["PATH"] = f"{planted.parent}:{airlock.env['PATH']}"
    install(airlock, {".local/bin/claude": "#!/bin/sh\necho ran\n"})
    airlock.secret("claude-code")
    done = airlock.sh(f"claude; cat {secret}", "--with", "claude-code", option)
    assert done.stdout == "ran\n"


def test_a_preset_leaves_a_template_free_to_run_in_a_microvm(airlock, small_template):
    install(airlock, {".local/bin/claude": "#!/bin/sh\necho ran\n"})
    airlock.secret("claude-code")
    preset, template = ("--with", "claude-code"), ("--template", small_template)
    first = airlock.sh("claude", *preset, *template, "--name", "myapp")
    assert (first.returncode, "takes no --mount" in first.stderr) == (127, False)
    assert airlock.sh("claude", *preset, "--name", "myapp").returncode == 127
    assert airlock.sh("claude", *preset, *template, "--runtime", "namespace").stdout == "ran\n"


def test_a_preset_takes_its_own_secret_or_the_makers_or_one_that_is_named(airlock, origins):
    api = origins.https("api.anthropic.com")

    def sent(preset):
        airlock.sh("curl -f https://api.anthropic.com/v1/models", "--with", preset, check=True)
        return api.last.headers.get("x-api-key")

    assert "secret claude-code is not set" in airlock.sh("true", "--with", "claude-code").stderr
    for secret, preset in [
        ("anthropic", "claude-code"),
        ("claude-code", "claude-code"),
        ("work", "claude-code:work"),
    ]:
        key = airlock.secret(secret)
        assert sent(preset) == key

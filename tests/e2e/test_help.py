"""The command line's frame: help, and what it says to a slip."""

import re

import pytest

from support import canary


def commands(airlock, *group):
    """Those that help lists, and those of each group among them."""
    text = airlock.cli(*group, "--help", check=True).stdout
    listing = re.search(r"Commands:\n(.*?)\n\n", text, re.S)
    names = re.findall(r"(?m)^  (\w+(?: [\w-]+)?)(?:  |$)", listing[1]) if listing else []
    return (
        names if group else names + [n for name in names for n in commands(airlock, *name.split())]
    )


def test_every_command_explains_itself(airlock):
    names = commands(airlock)
    assert {"run", "secret set", "policy check", "template pull", "sandbox cp"} <= set(names)
    for name in names:
        result = airlock.cli(*name.split(), "--help", check=True)
        assert result.stdout.startswith(f"Usage: airlock {name}") and not result.stderr
        assert airlock.cli("help", *name.split()).stdout == result.stdout
        assert [line for line in result.stdout.splitlines() if len(line) > 80] == []
    assert not airlock.home.exists()


def test_a_group_lists_its_own_commands(airlock):
    text = airlock.cli("policy", "--help", check=True).stdout
    assert "policy check" in text and "secret set" not in text


def test_the_version_is_one_line(airlock):
    assert re.fullmatch(r"airlock \d+\.\d+\.\d+\n", airlock.cli("--version", check=True).stdout)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("rnu", 2, "did you mean `airlock run`?"),
        ("check", 2, "did you mean `airlock policy check`?"),
        ("policy chekc", 2, "did you mean `airlock policy check`?"),
        ("policy", 2, "`airlock policy --help` lists them"),
        ("--allow a.com run", 2, "options go after the command"),
        ("policy check a b", 2, "too many arguments"),
        ("policy check --allow", 2, "--allow needs a value: --allow HOST[:PORT]"),
        ("audit --json=1", 2, "--json takes no value"),
        ("run", 125, "expected -- CMD"),
        ("run --alow a.com -- true", 125, "did you mean --allow?"),
        ("run --policy -- true", 125, "--policy needs a value"),
        ("run --policy a --policy=b -- true", 125, "--policy may be given only once"),
    ],
)
def test_a_slip_gets_a_remedy(airlock, words, status, message):
    result = airlock.cli(*words.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


@pytest.mark.parametrize("words", ["--token={}", "audit --token={}", "audit -t{}", "audit a {}"])
def test_a_misplaced_value_is_not_repeated(airlock, words):
    value = canary()
    result = airlock.cli(*words.format(value).split())
    assert result.returncode == 2 and value not in result.stderr


def test_the_wrapped_commands_options_are_its_own(airlock):
    result = airlock.cli("run", "printf", "%s ", "--help", "--allow", "--", check=True)
    assert result.stdout == "--help --allow -- "


def test_output_that_cannot_be_written_is_a_failure(airlock):
    with open("/dev/full", "wb") as full:
        result = airlock.cli("policy", "check", "--with", "github", stdout=full)
    assert result.returncode == 1 and "standard output" in result.stderr

"""The commands, as the built programs describe their own tables."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Option:
    name: str
    help: str
    value: str = ""
    letter: str = ""
    repeatable: bool = False

    @property
    def spellings(self) -> list[str]:
        return [f"-{self.letter}"] * bool(self.letter) + [f"--{self.name}"]


@dataclass
class Command:
    name: str
    summary: str
    options: list[Option]
    operands: str = ""
    details: str = ""
    program: str = ""


@dataclass
class Topic:
    """A first word: one command, or a group of them."""

    name: str
    summary: str
    commands: list[Command]

    @property
    def members(self) -> list[tuple[str, Command]]:
        """Those with a second word, each after that word."""
        return [(c.name.split()[1], c) for c in self.commands if " " in c.name]


HELP = Option("help", "Show the command's help", letter="h")


def table(program: Path) -> list[Command]:
    rows = json.loads(subprocess.check_output([program, "--describe-commands"]))
    return [
        Command(**row | {"options": [*(Option(**o) for o in row["options"]), HELP]}) for row in rows
    ]


def read(programs: dict[str, Path]) -> list[Topic]:
    topics: dict[str, Topic] = {}
    for row in table(programs["airlock"]):
        found = [row]
        if row.program:
            theirs = table(programs[row.program])
            found = [c for c in theirs if f"{c.name} ".startswith(f"{row.name} ")]
        if not found:
            raise LookupError(f"{row.program} has no command {row.name}")
        word = row.name.split()[0]
        topics.setdefault(word, Topic(word, "", [])).commands += found
        if row.name == word:
            topics[word].summary = row.summary
    for topic in topics.values():
        words = ", ".join(word for word, _ in topic.members)
        topic.summary = topic.summary or f"{topic.name.capitalize()} commands: {words}"
    return list(topics.values())

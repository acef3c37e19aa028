"""Completions for bash, zsh and fish. None of them runs airlock, or reads its state."""

import re
from shlex import quote

from command_tables import Command, Option, Topic

PATH = re.compile(r"\b(FILE|DIR|FOLDER|PATH|SRC|SOURCE|CONTEXT)\b")

BASH = """\
_airlock() {
	local cur prev words cword split
	_init_completion -s || return
	local command=${words[1]} offer= plain= paths= operand_paths= word
	if ((cword == 1)); then
		COMPREPLY=($(compgen -W %(topics)s -- "$cur"))
		return
	fi
	case $command in
%(groups)s
	esac
	if [[ $offer ]] && ((cword == 2)) && [[ $cur != -* ]]; then
		COMPREPLY=($(compgen -W "$offer" -- "$cur"))
		return
	fi
	[[ $offer && ${words[2]} != -* ]] && command+=" ${words[2]}"
	for ((word = 2; word < COMP_CWORD; word++)); do
		[[ ${COMP_WORDS[word]} == -- ]] && { _command_offset $((word + 1)); return; }
	done
	case $command in
%(commands)s
	*) offer=--help ;;
	esac
	if [[ " $paths " == *" $prev "* ]]; then
		_filedir
	elif [[ " $plain " == *" $prev "* ]]; then
		return
	elif [[ $cur == -* ]]; then
		COMPREPLY=($(compgen -W "$offer" -- "$cur"))
	elif [[ $operand_paths ]]; then
		_filedir
	fi
}
complete -F _airlock airlock
"""

ZSH = """\
#compdef airlock

local -a offer
local command=$words[2]
if ((CURRENT == 2)); then
	offer=(%(topics)s)
	_describe command offer
	return
fi
case $command in
%(groups)s
esac
if (($#offer)) && [[ $words[3] != -* ]]; then
	((CURRENT == 3)) && { _describe command offer; return }
	command+=" $words[3]"
	shift words && ((CURRENT--))
fi
shift words && ((CURRENT--))
local dashes=$words[(i)--]
if ((dashes < CURRENT)); then
	shift $dashes words && ((CURRENT -= dashes))
	_normal
	return
fi
case $command in
%(commands)s
esac
"""

FISH = """\
# Whether the line so far is exactly these words.
function __airlock_at
    set -l words (commandline -opc)
    test "$words[2..]" = "$argv"
end

# Whether it starts with them, and the options have not ended.
function __airlock_in
    set -l words (commandline -opc)
    string match -q -- "$argv *" "$words[2..] "; and not contains -- -- $words
end

function __airlock_wrapped
    set -l words (commandline -opc) (commandline -ct)
    set -l dashes (contains -i -- -- $words[..-2]); or return
    complete -C (string join ' ' -- $words[(math $dashes + 1)..])
end

complete -c airlock -f -a '(__airlock_wrapped)'
"""


def every_command(topics: list[Topic]) -> list[Command]:
    return [command for topic in topics for command in topic.commands]


def takes_path(what: str) -> bool:
    return PATH.search(what) is not None


def bash_case(command: Command) -> str:
    valued = [option for option in command.options if option.value]
    lists = {
        "offer": [f"--{option.name}" for option in command.options],
        "plain": [s for o in valued if not takes_path(o.value) for s in o.spellings],
        "paths": [s for o in valued if takes_path(o.value) for s in o.spellings],
        "operand_paths": ["yes"] * takes_path(command.operands),
    }
    settings = " ".join(f"{name}={quote(' '.join(words))}" for name, words in lists.items())
    return f"\t{quote(command.name)}) {settings} ;;"


def bash(topics: list[Topic]) -> str:
    groups = {t.name: " ".join(word for word, _ in t.members) for t in topics if t.members}
    return BASH % {
        "topics": quote(" ".join(topic.name for topic in topics)),
        "groups": "\n".join(f"\t{name}) offer={quote(words)} ;;" for name, words in groups.items()),
        "commands": "\n".join(map(bash_case, every_command(topics))),
    }


def zsh_escape(text: str) -> str:
    return re.sub(r"([][:\\])", r"\\\1", text)


def zsh_specs(option: Option) -> list[str]:
    specs = []
    for spelling in option.spellings:
        joint, value = "", ""
        if option.value:
            joint = "=" if spelling.startswith("--") else "+"
            value = f":{zsh_escape(option.value)}:{'_files' if takes_path(option.value) else ' '}"
        specs.append(
            f"{'*' * option.repeatable}{spelling}{joint}[{zsh_escape(option.help)}]{value}"
        )
    return specs


def zsh_case(command: Command) -> str:
    specs = [spec for option in command.options for spec in zsh_specs(option)]
    if command.operands:
        action = "_files" if takes_path(command.operands) else "()"
        specs.append(f"*:{zsh_escape(command.operands)}:{action}")
    return " \\\n\t".join([f"{quote(command.name)}) _arguments :", *map(quote, specs)]) + " ;;"


def zsh(topics: list[Topic]) -> str:
    groups = {
        topic.name: " ".join(quote(f"{word}:{c.summary}") for word, c in topic.members)
        for topic in topics
        if topic.members
    }
    return ZSH % {
        "topics": " ".join(quote(f"{topic.name}:{topic.summary}") for topic in topics),
        "groups": "\n".join(f"{name}) offer=({words}) ;;" for name, words in groups.items()),
        "commands": "\n".join(map(zsh_case, every_command(topics))),
    }


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"


def fish(topics: list[Topic]) -> str:
    rules = []
    for topic in topics:
        rules.append(f"__airlock_at -a {topic.name} -d {fish_quote(topic.summary)}")
        for word, command in topic.members:
            rules.append(f"'__airlock_at {topic.name}' -a {word} -d {fish_quote(command.summary)}")
    for command in every_command(topics):
        within = f"'__airlock_in {command.name}'"
        rules += [f"{within} -F"] * takes_path(command.operands)
        for option in command.options:
            flags = [f"-s {option.letter}"] * bool(option.letter) + [f"-l {option.name}"]
            flags += ["-rF" if takes_path(option.value) else "-x"] * bool(option.value)
            rules.append(f"{within} {' '.join(flags)} -d {fish_quote(option.help)}")
    return FISH + "".join(f"complete -c airlock -n {rule}\n" for rule in rules)

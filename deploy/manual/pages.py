"""Manual pages: airlock(1), and one for each first word."""

import re

from command_tables import Command, Option, Topic

INTRODUCTION = r""".SH SYNOPSIS
\fBairlock\fR \fICOMMAND\fR [\fIoptions\fR]
.SH DESCRIPTION
Each task runs in a microVM or in namespaces.
Nothing leaves it unless a policy allows it, and a gateway outside adds
credentials to the requests that the policy names.
.PP
.EX
printf %s "$TOKEN" | airlock secret set github
airlock run \-\-with github \-\- curl https://api.github.com/user
.EE
.SH COMMANDS"""

CONCLUSION = r""".SH ENVIRONMENT
.TP
.B AIRLOCK_HOME
The state folder; by default \fI$XDG_STATE_HOME/airlock\fR, or
\fI~/.local/state/airlock\fR.
.PP
A setting comes from its option (\fB\-\-dns\-pool\fR), or else its variable
(\fBAIRLOCK_DNS_POOL\fR), or else its key (\fBdns_pool\fR) in \fIconfig.yaml\fR in
the state folder.
.SH SEE ALSO
The full manual is in \fIshare/doc/airlock\fR under the installation's prefix."""


def escape(text: str) -> str:
    for plain, roff in ("\\", r"\e"), ("-", r"\-"), ("`", r"\(ga"), ("'", r"\(aq"):
        text = text.replace(plain, roff)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def page(name: str, summary: str, version: str, body: list[str]) -> str:
    head = [f'.TH {name.upper()} 1 "" "{version}" "airlock manual"', ".SH NAME"]
    return "\n".join([*head, rf"{name} \- {escape(summary)}", *body]) + "\n"


def usage(command: Command) -> str:
    return (
        rf"\fBairlock {escape(command.name)}\fR [\fIoptions\fR] {escape(command.operands)}".strip()
    )


def option_entry(option: Option) -> list[str]:
    term = ", ".join(rf"\fB{escape(spelling)}\fR" for spelling in option.spellings)
    term += rf" \fI{escape(option.value)}\fR" * bool(option.value) + " ..." * option.repeatable
    return [".TP", term, escape(option.help)]


def description(command: Command) -> list[str]:
    lines = [escape(command.summary) + "."]
    for paragraph in filter(None, command.details.strip().split("\n\n")):
        laid_out = "  " in paragraph
        lines += [".PP", *[".nf"] * laid_out, escape(paragraph), *[".fi"] * laid_out]
    return lines + [line for option in command.options for line in option_entry(option)]


def topic_page(topic: Topic, version: str) -> str:
    body = [".SH SYNOPSIS", "\n.br\n".join(map(usage, topic.commands)), ".SH DESCRIPTION"]
    for command in topic.commands:
        body += [f".SS airlock {escape(command.name)}"] * bool(topic.members) + description(command)
    body += [".SH SEE ALSO", ".BR airlock (1)"]
    return page(f"airlock-{topic.name}", topic.summary, version, body)


def pages(topics: list[Topic], version: str) -> dict[str, str]:
    """By the name of the file."""
    body = [INTRODUCTION]
    for topic in topics:
        body += [".TP", f".BR airlock\\-{escape(topic.name)} (1)", escape(topic.summary)]
    summary = "run commands in a sandbox that can use credentials but never holds them"
    first = {"airlock.1": page("airlock", summary, version, [*body, CONCLUSION])}
    return first | {f"airlock-{topic.name}.1": topic_page(topic, version) for topic in topics}

"""What differs from one language's kernel to the next."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass


def python_variable(name: str, value: str | None) -> str:
    if value is None:
        return f"__import__('os').environ.pop({name!r}, None)"
    return f"__import__('os').environ[{name!r}] = {value!r}"


def node_variable(name: str, value: str | None) -> str:
    place = f"process.env[{json.dumps(name)}]"
    return f"delete {place};" if value is None else f"{place} = {json.dumps(value)};"


def bash_variable(name: str, value: str | None) -> str:
    if value is None:
        return f"unset {shlex.quote(name)}"
    # The kernel types into a terminal, which would act on control characters, and cut long lines.
    text = "".join(f"\\x{byte:02x}" for byte in value.encode(errors="surrogateescape"))
    parts = (f"$'{text[at : at + 2000]}'" for at in range(0, len(text), 2000))
    return f"export {shlex.quote(name)}=" + "\\\n".join(parts)


def r_variable(name: str, value: str | None) -> str:
    if value is None:
        return f"Sys.unsetenv({json.dumps(name)})"
    return f"Sys.setenv({json.dumps(name)} = {json.dumps(value, ensure_ascii=False)})"


def java_variable(name: str, value: str | None) -> str:
    if value is None:
        return f"System.clearProperty({json.dumps(name)});"
    return f"System.setProperty({json.dumps(name)}, {json.dumps(value)});"


@dataclass(frozen=True)
class Language:
    name: str
    kernel: str
    # Code that sets a variable, or for None removes it.
    variable: Callable[[str, str | None], str]
    # It cannot change its environment, so all variables are put elsewhere.
    copies_environment: bool = False
    # Makes one statement of several, where each would take a compilation.
    block: str = "%s"


LANGUAGES = {
    language.name: language
    for language in (
        Language("python", "ipython", python_variable),
        Language("javascript", "javascript", node_variable),
        Language("typescript", "typescript", node_variable),
        Language("bash", "bash", bash_variable),
        Language("r", "ir", r_variable),
        Language("java", "java", java_variable, copies_environment=True, block="{%s}"),
    )
}
SHORT_NAMES = {"": "python", "js": "javascript", "ts": "typescript"}


def find(name: str) -> Language | None:
    name = name.strip().lower()
    return LANGUAGES.get(SHORT_NAMES.get(name, name))

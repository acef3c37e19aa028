"""Writes the dashboard's files as a C table.

usage: embed.py OUTPUT FILE...
"""

import sys
from pathlib import Path

TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


def main() -> None:
    output, *files = map(Path, sys.argv[1:])
    arrays, rows = [], []
    for number, file in enumerate(files):
        array = f"file_{number}"
        content = ",".join(map(str, file.read_bytes()))
        arrays.append(f"static const uint8_t {array}[] = {{{content}}};\n")
        rows.append(f'{{"{file.name}", "{TYPES[file.suffix]}", {{{array}, sizeof({array})}}}},\n')
    output.write_text(
        '#include "server/dashboard/dashboard.h"\n'
        + "".join(arrays)
        + f"const struct web_file web_files[] = {{\n{''.join(rows)}{{0}}}};\n"
    )


if __name__ == "__main__":
    main()

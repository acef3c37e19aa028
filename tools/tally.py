"""Sums JUnit reports into one line: N passed, N failed, N skipped."""

import sys
from collections import Counter
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def main() -> None:
    counts = Counter(
        outcome(case) for path in sys.argv[1:] for case in ElementTree.parse(path).iter("testcase")
    )
    print(", ".join(f"{counts[name]} {name}" for name in ("passed", "failed", "skipped")))


if __name__ == "__main__":
    main()

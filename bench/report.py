"""Results, and their form as Markdown."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Target:
    """A bound on a subject's ratio to the table's reference, or else on its figure."""

    bound: float
    at_least: bool = False
    ratio: bool = True
    subject: str = "airlock"
    unit: str = "MiB"  # of a figure
    aim: float | None = None  # a stricter bound, which is hoped for


@dataclass
class Table:
    """Each round gives a subject one value for each column. Its figure is their median."""

    title: str
    columns: Sequence[str]
    reference: str
    target: Target | None = None
    rounds: dict[str, list[Sequence[float]]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, subject: str, *values: float) -> None:
        self.rounds.setdefault(subject, []).append(values)

    def fail(self, subject: str, why: object) -> None:
        self.rounds.pop(subject, None)
        self.failures[subject] = " ".join(str(why).split())[:500]

    def values(self, subject: str, column: int) -> list[float]:
        return [values[column] for values in self.rounds.get(subject, [])]

    def figure(self, subject: str, column: int) -> float | None:
        values = self.values(subject, column)
        return statistics.median(values) if values else None

    def ratio(self, subject: str, column: int) -> float | None:
        ours, theirs = self.figure(subject, column), self.figure(self.reference, column)
        return None if ours is None or theirs is None or theirs <= 0 else ours / theirs


def number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2}f}"


def _grid(rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def _cells(table: Table, subject: str, column: int) -> list[str]:
    values, ratio = table.values(subject, column), table.ratio(subject, column)
    spread = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return [number(statistics.median(values)) + spread, "" if ratio is None else number(ratio)]


def markdown(table: Table) -> str:
    columns = range(len(table.columns))
    head = [text for name in table.columns for text in (name, f"Ratio to {table.reference}")]
    rows = [[s, *(text for c in columns for text in _cells(table, s, c))] for s in table.rounds]
    failures = [f"{subject} FAILED: {why}" for subject, why in table.failures.items()]
    blocks = [f"### {table.title}", _grid([["", *head], *rows]), *table.notes, *failures]
    return "\n\n".join(blocks)


def _judge(table: Table, target: Target) -> list[str]:
    """By the worst column."""
    measure = table.ratio if target.ratio else table.figure
    values = [measure(target.subject, column) for column in range(len(table.columns))]
    unit = f"times {table.reference}" if target.ratio else target.unit
    side = "at least" if target.at_least else "at most" if target.ratio else "under"
    row = [table.title, f"{side} {target.bound:g} {unit}"]
    if None in values:
        return [*row, "", "not measured"]
    worst = (min if target.at_least else max)(value for value in values if value is not None)

    def verdict(bound: float) -> str:
        within = worst >= bound if target.at_least else worst <= bound
        return "met" if within and (target.ratio or worst != bound) else "missed"

    aim = f"; the aim of {target.aim:g}: {verdict(target.aim)}" if target.aim else ""
    return [*row, number(worst), verdict(target.bound) + aim]


def targets(tables: Sequence[Table]) -> str:
    rows = [_judge(table, table.target) for table in tables if table.target]
    return "### Targets\n\n" + _grid([["", "Target", "Measured", "Result"], *rows]) if rows else ""

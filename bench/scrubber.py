"""The scrubber alone, on several kinds of text and with more and more secrets."""

from lab import Lab
from report import Table
from texts import tokens

SUBJECTS = {
    "1 secret": ("scrub", 1),
    "8 secrets": ("scrub", 8),
    "64 secrets": ("scrub", 64),
    "memmem": ("memmem", 1),
}


def scrub(lab: Lab) -> Table:
    for name, text in lab.texts.items():
        (lab.folder / name).write_bytes(text)
    program = lab.settings.build / "bench/scrub_speed"
    table = Table("The scrubber alone, MiB a CPU-second", [*lab.texts], "memmem")
    table.notes.append("memmem is the C library's search for one secret in one spelling.")
    for _ in range(lab.settings.rounds):
        for subject, (method, count) in SUBJECTS.items():
            runs = (lab.run([program, method, lab.folder / n, *tokens(count)]) for n in lab.texts)
            table.add(subject, *map(float, runs))
    return table

"""`airlock audit` with filters, --summary and --follow."""

import fcntl
import json
import os
import subprocess

import pytest

from support import PATIENCE
from support.audit_log import BAD_TERMS, FILTERS, SAMPLE, SUMMARY, append, folder_of, line, sums

ID = "0123456789abcdef"


@pytest.fixture
def log(airlock):
    airlock.home.mkdir(0o700)
    return folder_of(airlock, ID)


def shown(airlock, *options):
    output = airlock.cli("audit", ID, "--json", *options, check=True).stdout
    return list(map(json.loads, output.splitlines()))


def follow(airlock, *arguments):
    return airlock.popen("audit", "--follow", "--json", *arguments, stdout=subprocess.PIPE)


def test_each_filter_picks_its_records(airlock, log):
    append(log, *SAMPLE)
    everything = shown(airlock)
    for terms, numbers in FILTERS:
        options = [f"--{name}={value}" for name, value in terms.items()]
        assert shown(airlock, *options) == [everything[n - 1] for n in numbers], terms
    for name, value, hint in BAD_TERMS:
        refused = airlock.cli("audit", ID, f"--{name}={value}")
        assert (refused.returncode, refused.stdout) == (2, "")
        assert f"--{name}" in refused.stderr and hint in refused.stderr


def test_a_duration_counts_back_from_now(airlock, log):
    append(log, line(1, time="2001-01-01T00:00:00.000Z"), line(2, time="2999-01-01T00:00:00.000Z"))
    assert [r["time"][:4] for r in shown(airlock, "--since", "10m")] == ["2999"]


def test_no_filter_or_summary_hides_a_loss(airlock, log):
    append(log, line(1), line(5))
    (loss,) = shown(airlock, "--verdict", "deny")
    assert loss["reason"].startswith("3 records lost")
    assert shown(airlock, "--summary")[0]["lost"] == 3
    assert "not counted: 3" in airlock.cli("audit", ID, "--summary").stdout


def test_the_summary_sums_by_host(airlock, log):
    append(log, *SAMPLE)
    assert shown(airlock, "--summary") == [SUMMARY]
    assert shown(airlock, "--summary", "--secret", "other")[0]["total"] == sums(1, sent=10)
    table = [row.split() for row in airlock.cli("audit", ID, "--summary").stdout.splitlines()]
    assert table[0] == ["HOST", "ALLOWED", "DENIED", "FAILED", "SENT", "RECEIVED", "SECRETS"]
    assert table[1] == ["api.example.com", "2", "0", "0", "10B", "2.0K", "pay,other"]
    assert table[-1] == ["(total)", "2", "2", "1", "10B", "2.0K"]


def test_a_flood_of_denied_names_hides_no_allowed_host_and_stays_text(airlock, log):
    append(log, *(line(n, "deny", "dns", host=f"\x1b[2J\u202e{n}.test") for n in range(1, 1201)))
    append(log, line(1201, host="real.test", secret="\x1b]0;x\x07"))
    (summary,) = shown(airlock, "--summary")
    assert "real.test" in [row["host"] for row in summary["hosts"]]
    assert (summary["other_hosts"]["denied"], summary["total"]["denied"]) == (700, 1200)
    table = airlock.cli("audit", ID, "--summary").stdout
    assert "\\x1b[2J" in table and table.replace("\n", "").isprintable()


def test_following_shows_records_as_they_come_and_ends_with_the_sandbox(airlock):
    sandbox = airlock.start()
    sandbox.eval("1")
    follower = follow(airlock, "--kind", "http,sandbox")
    unread = follow(airlock, "--kind", "sandbox")
    assert b" runs " in follower.stdout.readline()
    assert unread.stdout.readline()
    unread.stdout.close()
    assert unread.wait(PATIENCE) == 0  # though it has nothing to write

    for host in ("one.example.com", "two.example.com"):
        sandbox.run("curl", "-s", f"http://{host}/")
        assert json.loads(follower.stdout.readline())["host"] == host
    sandbox.stop()
    assert json.loads(follower.stdout.read())["reason"].startswith("ended with")
    assert follower.wait(PATIENCE) == 0


def test_following_outlasts_rotations_and_half_written_lines(airlock, log):
    held = os.open(log, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)  # as a keeper does
    lines = [line(n, status=n) for n in range(1, 8)]
    append(log, lines[0], lines[1][:30])
    follower = follow(airlock, ID)

    def expect(*numbers):
        assert (
            tuple(json.loads(follower.stdout.readline()).get("status") for _ in numbers) == numbers
        )

    expect(1)
    append(log, lines[1][30:], lines[2])
    (log / "audit.jsonl").rename(log / "audit.first.jsonl")
    append(log, lines[3])
    expect(2, 3, 4)
    append(log, lines[4])
    (log / "audit.jsonl").rename(log / "audit.previous.jsonl")
    append(log, *lines[5:])
    os.close(held)
    expect(5, 6, 7)
    assert (follower.stdout.read(), follower.wait(PATIENCE)) == (b"", 0)

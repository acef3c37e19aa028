"""How `./dev bench` judges its figures. The figures themselves are never asserted."""

import importlib

import pytest


@pytest.fixture
def report(pytestconfig, monkeypatch):
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "bench")
    return importlib.import_module("report")


def result(report, table):
    return report.targets([table]).splitlines()[-1].split("|")[-2].strip()


@pytest.mark.parametrize(
    ("target", "rounds", "expected"),
    [
        ({"bound": 1}, [(10, 10)], "met"),
        ({"bound": 1}, [(5, 10.01)], "missed"),
        ({"bound": 1}, [(9, 9), (9, 9), (99, 99)], "met"),
        ({"bound": 1, "aim": 0.8}, [(9, 7)], "met; the aim of 0.8: missed"),
        ({"bound": 1, "at_least": True}, [(10, 20)], "met"),
        ({"bound": 1, "at_least": True}, [(9, 20)], "missed"),
        ({"bound": 8, "ratio": False}, [(7.9, 1)], "met"),
        ({"bound": 8, "ratio": False}, [(8, 1)], "missed"),
    ],
)
def test_the_worst_column_of_medians_is_judged(report, target, rounds, expected):
    table = report.Table("title", ["a", "b"], "peer", report.Target(**target))
    table.add("peer", 10, 10)
    for values in rounds:
        table.add("airlock", *values)
    assert result(report, table) == expected


@pytest.mark.parametrize("failed", ["airlock", "peer"])
def test_a_failure_leaves_no_figure_and_meets_nothing(report, failed):
    table = report.Table("title", ["a"], "peer", report.Target(1))
    table.add("airlock", 1)
    table.add("peer", 10)
    table.fail(failed, "a request got 502")
    assert result(report, table) == "not measured"
    assert f"| {failed} |" not in report.markdown(table)
    assert f"{failed} FAILED: a request got 502" in report.markdown(table)

import pytest

from layerdiff.reports.analysis import coverage
from layerdiff.reports.model.run import Tally


def tally(**counts):
    return Tally("jax", "jax.nn.relu", "relu", "activation", "float16", **counts)


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "No findings in 27 cases"),
        ({"interrupted": True}, "No findings in 27 cases (interrupted)"),
        ({"problems": ("torch did not start",)}, "No findings in 27 cases (incomplete)"),
        ({"tallies": (tally(unsupported=4),)}, "No case was judged"),
        ({"tallies": (tally(inconclusive=4),)}, "Nothing was decided: 4 cases, all inconclusive"),
        ({"tallies": (tally(agreed=3, failed=1),)}, "1 of 4 cases failed, with no finding recorded"),
    ],
)
def test_no_findings_is_not_always_a_pass(make_run, changes, verdict):
    assert coverage.verdict(make_run(**changes)) == verdict


def test_a_finding_outside_the_plan_is_counted(make_run, make_finding):
    grid = coverage.grid(make_run(make_finding(op="selu>max_pool2d", dtype="int32")))
    assert grid.cells["jax", "selu>max_pool2d", "int32"].state == "major"
    assert coverage.totals(grid)["jax"].major == 1


def test_the_apis_of_one_op_add_up(make_run):
    cell = coverage.grid(make_run(tallies=(tally(agreed=2), tally(agreed=3, unsupported=1, reasons=("why",)))))
    assert cell.cells["jax", "relu", "float16"].in_words == "5 agreed, 1 unsupported (why)"

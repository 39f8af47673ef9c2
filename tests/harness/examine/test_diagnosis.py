"""Causes that are easily mistaken for others."""

import itertools

import numpy as np
import pytest

from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.explain.diagnosis import diagnose
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.reports.model.run import TargetRecord
from layerdiff.repro.load import load_case
from layerdiff.targets.subject import Subject

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")


def diagnosed(function, filled, stage="forward"):
    driver = load_driver("torch", "eager")
    subject = Subject(TargetRecord("torch", "torch", "cpu", "eager"), "f", lambda call: driver.observe(function, call))
    (mismatch,) = (m for m in verdict_of(filled, subject.observe(filled)).mismatches if m.stage == stage)
    return diagnose(subject, filled, mismatch)


@pytest.mark.parametrize(
    ("error", "x", "cause"),
    [
        (lambda x: 1e-14, 1.0, "cancellation"),
        (lambda x: 1e-8 * x, 1e-6, "float32 precision"),
        (abs, 1e-14, "wrong formula"),
    ],
)
def test_the_cause_of_a_slight_error(make_case, error, x, cause):
    filled = FilledCase(OPS["relu"], make_case("relu", "float64", x=[x], gradients=False))
    assert diagnosed(lambda x: torch.relu(x) * (1 + error(x)), filled).cause == cause


def test_a_one_pass_variance_is_cancellation_though_it_spoils_a_few_plain_rows(make_case):
    def one_pass(x, *absent, eps, **defaults):
        mean = x.mean(-1, keepdim=True)
        return (x - mean) / ((x * x).mean(-1, keepdim=True) - mean * mean + eps).sqrt()

    rows = np.random.default_rng(0).uniform(10, 30, (2000, 2))
    filled = FilledCase(
        OPS["layer_norm"], make_case("layer_norm", "float64", x=rows, options={"eps": 1e-8}, gradients=False)
    )
    assert diagnosed(one_pass, filled).evidence == "nearly right on values of unit size"


def test_junk_that_comes_twice_in_a_row_is_still_not_repeatable(make_case):
    junk = itertools.chain([7.0], itertools.repeat(3.0))
    filled = FilledCase(OPS["relu"], make_case("relu", x=[1.0], gradients=False))
    assert diagnosed(lambda x: x + next(junk), filled).cause == "not repeatable"


@pytest.mark.parametrize(("stage", "cause"), [("forward", "wrong formula"), ("gradient", "not repeatable")])
def test_junk_in_the_gradient_is_not_the_cause_of_a_wrong_output(make_case, stage, cause):
    junk = itertools.count(2)
    filled = FilledCase(OPS["sigmoid"], make_case("sigmoid", x=[1.0]))
    assert diagnosed(lambda x: 2 * x.sigmoid() + next(junk) * (x - x.detach()), filled, stage).cause == cause


def test_a_total_of_ties_that_is_summed_in_float32_is_no_cancellation():
    case = (
        "ld1-scatter-Q1ZkFItiFbKBxuaW5saGZiaWlqbGFqaWRjqYQkAbkUIpFmhAZl5KKsxcqL-RTTXQM9AxADkVRR82h-JyF1C3uYG5sZmFGdApRg"
        "bmJqaWsSCfK-UrWVVD4h6UMnITga5QgqQXw9paAMdyJAg"
    )

    def largest(x, *others, **options):
        return x.float().amax(0, keepdim=True).double()

    assert diagnosed(largest, load_case(case), "gradient").cause == "float32 precision"


@pytest.mark.parametrize("x", [0.0, 4e-39])
def test_a_flushed_subnormal_has_the_cause_that_zero_has(make_case, x):
    def wrong_at_zero(x):
        return torch.sigmoid(x) + (x.abs() < torch.finfo(x.dtype).tiny)

    filled = FilledCase(OPS["sigmoid"], make_case("sigmoid", x=[x], gradients=False))
    assert diagnosed(wrong_at_zero, filled).cause == "wrong for some values"


def test_an_exception_on_any_input_is_not_told_again_for_empty_input(planted):
    pytest.importorskip("torch")

    def refuses(x):
        if x.ndim != 2:
            raise ValueError("it wants a matrix")
        return x.relu()

    found = planted("torch", "eager", relu=refuses)("relu", "float32", 100).findings
    assert [(f.severity, f.cause) for f in found if f.kind == "error" and f.stage == "forward"] == [
        ("major", "exception")
    ]

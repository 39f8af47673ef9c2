"""A float64 error that is barely past its bound is named by what plain values show."""

import numpy as np
import pytest

from layerdiff.adapters.registry import load_driver
from layerdiff.cases.catalogue import OPS
from layerdiff.diagnosis import diagnose
from layerdiff.judge import Judge
from layerdiff.reports.run import TargetRecord
from layerdiff.subject import Subject

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("error", "x", "cause"),
    [
        (lambda x: 1e-14, 1.0, "cancellation"),
        (lambda x: 1e-8 * x, 1e-6, "float32 precision"),
        (abs, 1e-14, "wrong formula"),
    ],
)
def test_the_cause_of_a_slight_error(make_case, error, x, cause):
    driver = load_driver("torch", "eager")
    record = TargetRecord("torch", "torch", "cpu", "eager")
    subject = Subject(record, "f", lambda call: driver.observe(lambda x: torch.relu(x) * (1 + error(x)), call))
    judge = Judge(OPS["relu"], make_case("relu", "float64", x=[x], gradients=False))
    (mismatch,) = judge.verdict(subject.observe(judge)).mismatches
    assert diagnose(subject, judge, mismatch).cause == cause


def test_a_one_pass_variance_is_cancellation_though_it_spoils_a_few_plain_rows(make_case):
    def one_pass(x, weight, bias, normalized_shape, eps):
        mean = x.mean(-1, keepdim=True)
        return (x - mean) / ((x * x).mean(-1, keepdim=True) - mean * mean + eps).sqrt()

    driver = load_driver("torch", "eager")
    subject = Subject(TargetRecord("torch", "torch", "cpu", "eager"), "f", lambda call: driver.observe(one_pass, call))
    rows = np.random.default_rng(0).uniform(10, 30, (2000, 2))
    judge = Judge(OPS["layer_norm"], make_case("layer_norm", "float64", x=rows, options={"eps": 1e-8}, gradients=False))
    (mismatch,) = judge.verdict(subject.observe(judge)).mismatches
    assert diagnose(subject, judge, mismatch).evidence == "nearly right on values of unit size"

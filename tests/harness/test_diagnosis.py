"""A float64 error that is barely past its bound is named by what plain values show."""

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

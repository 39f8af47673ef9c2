"""Kernels whose results differ from call to call, as those that add with atomics do."""

import numpy as np
import pytest

import layerdiff
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.examine.examination import Examination
from layerdiff.explain.diagnosis import diagnose
from layerdiff.judge.filled_case import FilledCase
from layerdiff.known.fault import Fault, worsened
from layerdiff.reports.model.measure import NON_FINITE, NUMBER, Measure
from layerdiff.reports.model.run import TargetRecord
from layerdiff.targets.subject import SAME_BITS, Subject

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")


def in_any_order(factor=lambda: 1):
    """A linear layer that adds its products in another order on each call."""
    random = np.random.default_rng(0)

    def linear(x, weight, bias=None):
        order = torch.from_numpy(random.permutation(x.shape[-1]))
        return torch.nn.functional.linear(x[..., order], weight[..., order], bias) * factor()

    return linear


def subject_of(function, device="cpu", **more):
    driver = load_driver("torch", "eager")
    return Subject(
        TargetRecord("t", "torch", device, "eager"), "f", lambda call: driver.observe(function, call), **more
    )


@pytest.fixture
def filled(make_case):
    x, weight = np.random.default_rng(1).normal(size=(2, 16, 64)).astype("float32")
    return FilledCase(OPS["linear"], make_case("linear", x=x, weight=weight, gradients=False))


def mismatches(subject, filled):
    return Examination(subject, filled, repeat=True).verdict(filled).mismatches


def test_two_right_results_are_a_finding_only_where_the_same_bits_are_promised(filled):
    assert [(m.symptom, m.major) for m in mismatches(subject_of(in_any_order()), filled)] == [("unrepeatable", False)]
    assert not mismatches(subject_of(in_any_order(), "cuda"), filled)
    assert not mismatches(subject_of(in_any_order(), unpromised={SAME_BITS}), filled)


def test_a_second_result_is_still_judged(filled):
    factors = iter([1, 2])
    (mismatch,) = mismatches(subject_of(in_any_order(lambda: next(factors)), "cuda"), filled)
    assert (mismatch.symptom, mismatch.major) == ("number", True)


@pytest.mark.parametrize("factor", [1.001, 1.5, 1000])
def test_another_order_is_not_the_cause_of_a_wrong_formula(filled, factor):
    subject = subject_of(in_any_order(lambda: factor), "cuda")
    (mismatch,) = mismatches(subject, filled)
    assert diagnose(subject, filled, mismatch).cause == "wrong formula"


@pytest.mark.parametrize("size", [1e-3, 100])
def test_an_error_that_itself_comes_and_goes_is_not_repeatable(filled, size):
    random = np.random.default_rng(2)
    subject = subject_of(in_any_order(lambda: 1 + size * random.random()), "cuda")
    (mismatch,) = mismatches(subject, filled)
    assert diagnose(subject, filled, mismatch).cause == "not repeatable"


def test_a_check_names_the_wrong_formula_of_such_a_kernel():
    result = layerdiff.check(in_any_order(lambda: 1.1), "linear", framework="torch", dtypes="float32", cases=30)
    causes = {w.cause for f in result.findings if f.severity == "major" for w in f.causes}
    assert "wrong formula" in causes
    assert "not repeatable" not in causes


def test_a_known_slight_race_does_not_cover_junk():
    def race(error, symptom=NUMBER):
        return Fault("float32", "forward", True, "not repeatable", Measure(symptom, "", error, min(error, 1), 0.0))

    assert worsened(race(0.001), race(100)) == "error was 0.001, now 1"
    assert not race(100).facts("a file").meet(race(0.001).clause)
    for old, new in [(race(0.001), race(0.02)), (race(5), race(1e200)), (race(5), race(5, NON_FINITE))]:
        assert not worsened(old, new)
        assert new.facts("a file").meet(old.clause)

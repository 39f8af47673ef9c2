"""`check` against the user's own NumPy function."""

import numpy as np
import pytest
import scipy.special

import layerdiff

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
F = torch.nn.functional


def wrong_stages(function, op, reference, **more):
    more = {"dtypes": ["float64", "float32"], "cases": 80} | more
    result = layerdiff.check(function, op, framework="torch", reference=reference, **more)
    assert result.cases
    return {finding.stage for finding in result.findings if finding.severity == "major"}


def steeper(function):
    """The same values, with gradients 0.1% too large."""

    def wrong(x):
        y = function(x)
        if y.requires_grad:
            y.register_hook(lambda dy: dy * 1.001)
        return y

    return wrong


def mish(x):
    return x * np.tanh(np.logaddexp(0, x))


def softshrink(x, lambd=0.5):
    return np.sign(x) * np.maximum(abs(x) - lambd, 0), lambda dy: dy * (abs(x) > lambd)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda x: F.mish(x), mish),
        (torch.erf, scipy.special.erf),  # it refuses long double
        (torch.abs, lambda x: (abs(x), lambda dy: dy * np.where(x >= 0, 1, -1))),  # another subgradient
        (torch.abs, np.abs),
        (lambda x: x.logsumexp(-1), lambda x: np.logaddexp.reduce(x, -1)),
    ],
)
def test_a_new_op_with_or_without_a_pullback(function, reference):
    assert wrong_stages(function, "new", reference) == set()
    assert wrong_stages(steeper(function), "new", reference) == {"gradient"}


def test_differences_reach_large_tensors_and_a_wrong_formula_is_called_one():
    assert wrong_stages(steeper(torch.sin), "sin", np.sin, shapes=(4, 64), cases=8) == {"gradient"}
    result = layerdiff.check(lambda x: 2 * x, framework="torch", reference=lambda x: 3 * x, dtypes="float32", cases=20)
    assert {finding.cause for finding in result.findings if finding.severity == "major"} == {"wrong formula"}


def test_options_and_several_tensors():
    assert not wrong_stages(lambda x, lambd: F.softshrink(x, lambd), None, softshrink, options={"lambd": [0.25, 2.0]})
    assert wrong_stages(lambda x, lambd: F.softshrink(x), None, softshrink, options={"lambd": [0.25, 2.0]})
    shapes = {"a": (2, 3), "b": (3, 2)}
    assert not wrong_stages(lambda a, b: a @ b, "product", lambda a, b: a @ b, shapes=shapes, dtypes="float32")


def test_it_replaces_the_reference_of_a_known_op():
    def plus_one(x, weight):
        return F.rms_norm(x, x.shape[-1:], 1 + weight, 1e-6)

    def reference(x, weight):
        return layerdiff.reference.rms_norm(x, weight=1 + weight)

    assert not wrong_stages(plus_one, "rms_norm", reference, dtypes="float32")
    assert wrong_stages(plus_one, "rms_norm", None, dtypes="float32") == {"forward", "gradient"}


def test_its_cases_replay_and_the_result_says_what_differences_leave_out():
    result = layerdiff.check(F.silu, reference=mish, framework="torch", dtypes="float32", cases=30)
    assert "has no pullback" in str(result)
    case = result.findings[0].case
    assert not layerdiff.check(F.silu, reference=mish, framework="torch", case=case)
    assert layerdiff.check(F.mish, reference=mish, framework="torch", case=case)


@pytest.mark.parametrize(
    ("reference", "error", "problem"),
    [
        (lambda x: "text", TypeError, "returned str"),
        (lambda x: x.nope, AssertionError, "the reference raised AttributeError"),
        (lambda x: (x, lambda dy: (dy, dy)), TypeError, "2 gradients"),
        (lambda x: (x, lambda dy: dy.sum()), TypeError, "the pullback gave x"),
    ],
)
def test_a_broken_reference_is_an_error_and_no_finding(reference, error, problem):
    with pytest.raises(error, match=problem):
        layerdiff.check(torch.relu, "new", framework="torch", reference=reference, cases=8)


def test_a_name_that_the_catalogue_took_later_keeps_its_users_meaning():
    def glu(a, b):
        return a * np.tanh(b)

    assert layerdiff.check(lambda a, b: a * torch.tanh(b), "glu", framework="torch", reference=glu, cases=8).agreed

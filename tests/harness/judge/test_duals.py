"""The rules of dual numbers. tests/reference/test_derivatives.py runs every op on them."""

import mpmath
import numpy as np
import pytest

from layerdiff import reference
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.numerics.duals import Dual, dual, tangent_of, value_of
from layerdiff.numerics.noise import Arithmetic, noisy
from layerdiff.reference.arrays import erfc, scatter_add

SINGLE = PRECISIONS["float32"]

pytestmark = pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning", "ignore:.* encountered in")


def line(values, tangent=1.0, **how):
    values = np.array(values, float)
    return dual(values, np.broadcast_to(np.array(tangent, float), values.shape), **how)


def second(function, x, **options):
    y, pullback = function(x, **options)
    return tangent_of(pullback(np.ones(y.shape))[0])


@pytest.mark.parametrize(
    ("function", "exact", "x"),
    [
        (np.tanh, mpmath.tanh, 30),
        (np.expm1, mpmath.expm1, -50),
        (np.log1p, mpmath.log1p, 1e-30),
        (erfc, mpmath.erfc, 10),
        (lambda x: np.logaddexp(x, 1e6), lambda x: mpmath.log(1 + mpmath.exp(x - 1e6)), 1e6 - 50),
        (lambda x: np.hypot(x, 2), lambda x: mpmath.hypot(x, 2), 1e-20),
        (lambda x: x**-0.75, lambda x: x**-0.75, 1e20),
        (lambda x: 3**x, lambda x: 3**x, -40),
        (np.cosh, mpmath.cosh, 1e-20),
    ],
)
def test_slopes_keep_their_digits_in_the_tails(function, exact, x):
    with mpmath.workdps(100):
        assert tangent_of(function(line(x))) == pytest.approx(float(mpmath.diff(exact, x)), rel=1e-14, abs=0)


@pytest.mark.parametrize("x", [45, -45])
@pytest.mark.parametrize("trial", range(8))
def test_a_second_derivative_keeps_them_under_noise(x, trial):
    assert second(reference.log_sigmoid, line(x)) == pytest.approx(-np.exp(-45), rel=1e-15, abs=0)
    point = dual(noisy(np.array(float(x)), Arithmetic(SINGLE, trial)), np.array(1.0))
    assert 0 < abs(second(reference.log_sigmoid, point) / -np.exp(-45) - 1) < 100 * SINGLE.eps


@pytest.mark.parametrize("t", [1, -1])
@pytest.mark.parametrize(("name", "slope", "bend"), [("softplus", 0.5, 0.25), ("sigmoid", 0.25, 0), ("silu", 0.5, 0.5)])
def test_a_smooth_function_written_with_kinks_gets_its_derivatives(name, slope, bend, t):
    function = getattr(reference, name)
    assert tangent_of(function(line(0, t))[0]) == slope * t
    assert second(function, line(0, t)) == bend * t


def test_a_kink_gets_the_one_sided_derivative():
    assert tangent_of(reference.relu(line([0, 0], [2, -2]))[0]).tolist() == [2, 0]
    tied = line([1, 1, 0], [3, 4, 9])
    assert (tangent_of(tied.max()), tangent_of(-(-tied).min()), tied.argmax()) == (4, 4, 1)
    assert tangent_of(np.sort(tied[::-1])).tolist() == [9, 3, 4]
    assert np.floor(line([1, 1], [1, -1])).tolist() == [1, 0]


def test_an_unknown_tangent_changes_no_value():
    x = line([2, 0, -1], np.nan)
    for function in (np.abs, np.sign, np.sort, np.max, np.argmax, np.exp, lambda x: x > 0, lambda x: x.clip(0, 1)):
        np.testing.assert_array_equal(value_of(function(x)), function(value_of(x)))


def test_what_first_order_does_not_settle_has_no_answer():
    zero = line([0, 0], [1, 2])
    y, pullback = reference.pairwise_distance(zero, np.zeros(2), eps=0)
    assert np.isnan(tangent_of(y))
    assert np.isnan(tangent_of(pullback(1.0)[0])).all()
    assert np.isnan(tangent_of(line(np.inf) + 1))


def test_a_constant_has_no_tangent_to_multiply_by_infinity():
    y, _ = reference.softmax_cross_entropy(line([0, 0, -np.inf], [1, 0, 5]), np.array([1.0, 0, 0]))
    assert tangent_of(y) == -0.5
    assert tangent_of(np.ones(2)).tolist() == [0, 0]


def test_an_absolute_tangent_adds_up_every_path():
    x = line([2, 3], [1, -1], absolute=True)
    assert tangent_of(x - x).tolist() == [2, 2]
    assert tangent_of(x @ np.array([5.0, -7])) == 12
    assert tangent_of(1 / -x).tolist() == [1 / 4, 1 / 9]
    y, _ = reference.categorical_cross_entropy(np.array([0.5, 0.5]), line([1, 0], absolute=True))
    assert tangent_of(y) == pytest.approx(2 * np.log(2))


def test_a_textbook_slope_comes_from_the_result():
    assert tangent_of(np.tanh(line(30, textbook=True))) == 0


@pytest.mark.parametrize(
    "step",
    [
        lambda x, w: (w * x).sum(),
        lambda x, w: w @ x,
        lambda x, w: np.cumsum(np.where(w > 0, x, w))[-1],
        lambda x, w: scatter_add(np.concatenate([w, x]), np.zeros(4, int), 1),
    ],
)
def test_noise_from_any_operand_reaches_a_tangent_that_cancels(step):
    result = step(line([1, 1], [1e3, -1e3]), noisy(np.ones(2), Arithmetic(SINGLE, 0)))
    assert 0 < abs(tangent_of(result)) < 1e4 * SINGLE.eps


@pytest.mark.parametrize("dtype", [np.float64, np.longdouble])
def test_it_shows_the_dtype_of_its_values(dtype):
    x = line([1, 2]).astype(dtype)
    assert isinstance(x[0], Dual)
    assert x.dtype == (x[0] * 2).dtype == tangent_of(x).dtype == dtype


@pytest.mark.parametrize("function", [np.sin, np.prod, np.linalg.norm, lambda x: float(x[0])])
def test_a_function_with_no_rule_is_refused(function):
    with pytest.raises(TypeError):
        function(line([1, 2]))

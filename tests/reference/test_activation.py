"""Activations and their slopes keep their relative accuracy far into both tails, by mpmath."""

import mpmath
import numpy as np
import pytest

from layerdiff.cases.declare.catalogue import OPS

mp = mpmath.mp.clone()
mp.dps = 380  # enough to see a slope of 1e-300 beside a value of 1


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def elu(x, alpha):
    return x if x > 0 else alpha * mp.expm1(x)


def gelu_tanh(x):
    return x / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3)))


def normal_cdf(x):
    return mp.ncdf(max(min(x, 50), -50))  # beyond 50 it is within 1e-500 of its limits, and slow


def log_cosh(x):
    with mp.workdps(700):  # cosh x must keep x² at 1e-300
        return mp.log(mp.cosh(x))


def squareplus(x, b):
    with mp.workdps(700):  # x² + b must keep b at 1e300
        return (x + mp.sqrt(x * x + b)) / 2


FORMULAS = {
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x, negative_slope: x if x > 0 else negative_slope * x,
    "elu": elu,
    "selu": lambda x, alpha, scale: scale * elu(x, alpha),
    "gelu": lambda x, approximate: gelu_tanh(x) if approximate == "tanh" else x * normal_cdf(x) * (x > -50),
    "gelu_tanh": gelu_tanh,
    "silu": lambda x: x * sigmoid(x),
    "sigmoid": sigmoid,
    "hard_sigmoid": lambda x: min(max(x / 6 + 0.5, 0), 1),
    "tanh": mp.tanh,
    "softplus": lambda x, beta, threshold: x if beta * x > threshold else mp.log1p(mp.exp(beta * x)) / beta,
    "celu": lambda x, alpha: alpha * elu(x / alpha, 1),
    "gelu_sigmoid": lambda x, cubic: gelu_tanh(x) if cubic else x * sigmoid(mp.mpf("1.702") * x),
    "log_sigmoid": lambda x: -mp.log1p(mp.exp(-x)),
    "mish": lambda x: x * mp.tanh(mp.log1p(mp.exp(x))),
    "softsign": lambda x: x / (1 + abs(x)),
    "squareplus": squareplus,
    "tanh_shrink": lambda x: x - mp.tanh(x),
    "lisht": lambda x: x * mp.tanh(x),
    "log_cosh": log_cosh,
    "relu6": lambda x: min(max(x, 0), 6),
    "hard_tanh": lambda x, min_val, max_val: min(max(x, min_val), max_val),
    "hard_swish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "sparse_plus": lambda x: 0 if x <= -1 else x if x >= 1 else (x + 1) ** 2 / 4,
    "sparse_sigmoid": lambda x: min(max((x + 1) / 2, 0), 1),
    "soft_shrink": lambda x, lambd: mp.sign(x) * max(abs(x) - lambd, 0),
    "hard_shrink": lambda x, lambd: x if abs(x) > lambd else 0,
}

SIZES = (1e-300, 1e-150, 1e-30, 1e-16, 1e-8, 1e-4, 0.03, 0.4, 0.75, 1.28, 2.2, 2.999, 3.001, 5.5, 9.1, 14, 19.5, 20.5)
SIZES += (27, 36.9, 45, 90, 210, 340, 690, 750, 1e3, 1e5, 1e20, 1e110, 1e160, 1e300)
POINTS = np.array([*SIZES, *(-size for size in SIZES)])
ROUNDINGS = 4 * np.finfo(np.float64).eps
UNDERFLOW = 1e-303  # below this, a factor of the result may be subnormal


def truth(formula, x, options):
    """The value and the slope, each with how far it moves when x moves by its own size."""
    x = mp.mpf(x)
    h = abs(x) * mp.mpf(2) ** -50
    left, value, right = (formula(x + k * h, **options) for k in (-1, 0, 1))
    slope, curvature = (right - left) / (2 * h), (right - 2 * value + left) / h**2
    return {"value": (value, x * slope), "slope": (slope, x * curvature)}


def inaccurate(function, formula, options, points):
    """The results that are off by more than a few roundings of x and of the result explain."""
    y, pullback = function(points, **options)
    results = {"value": y, "slope": pullback(np.ones_like(y))[0]}
    for index, x in enumerate(points.tolist()):
        for what, (want, movement) in truth(formula, x, options).items():
            got = float(results[what][index])
            allowed = ROUNDINGS * (abs(want) + abs(movement)) if abs(want) > UNDERFLOW else UNDERFLOW
            if not abs(got - want) <= allowed:
                yield what, x, got, float(want)


@pytest.mark.parametrize("name", FORMULAS)
def test_value_and_slope_are_relatively_accurate(samples, name):
    op = OPS[name]
    drawn = {repr(options): options for options in (op.complete({}), *(s.options for s in samples(name)))}
    for options in list(drawn.values())[:6]:
        points = POINTS[~np.isin(POINTS, op.branch_points(options))]
        assert list(inaccurate(op.definition.function, FORMULAS[name], options, points)) == [], options


@pytest.mark.parametrize(
    ("name", "formula", "options", "points"),
    [
        ("exponential", mp.exp, {}, POINTS[POINTS < 700]),
        ("log1mexp", lambda x: mp.log(1 - mp.exp(-x)), {}, POINTS[POINTS > 0]),
        ("threshold", lambda x, threshold, value: x if x > threshold else value, {"threshold": 1, "value": 7}, POINTS),
    ],
)
def test_those_that_need_options_or_are_not_finite_everywhere(name, formula, options, points):
    assert list(inaccurate(OPS[name].definition.function, formula, options, points)) == []


def test_the_constants_of_selu_keep_zero_mean_and_unit_variance():
    x, weights = np.polynomial.legendre.leggauss(80)
    x = np.concatenate([6 * x - 6, 6 * x + 6])  # each side of the kink on its own
    density = 6 * np.tile(weights, 2) * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    y, _ = OPS["selu"].definition.function(x)
    assert (density @ y, density @ y**2) == pytest.approx((0, 1), rel=0, abs=1e-13)


@pytest.mark.parametrize("name", FORMULAS)
def test_zero_infinity_and_nan(name):
    op = OPS[name]
    y, pullback = op.definition.function(np.array([0, -np.inf, np.inf, np.nan]))
    (slopes,) = pullback(np.ones(4))
    assert y[0] == pytest.approx(float(FORMULAS[name](mp.zero, **op.complete({}))), rel=1e-15, abs=0)
    for index, far in ((1, -1e300), (2, 1e300)):
        limits = truth(FORMULAS[name], far, op.complete({}))
        value, slope = float(limits["value"][0]), float(limits["slope"][0])
        assert y[index] == pytest.approx(value * np.inf if abs(value) > 1e100 else value)
        assert slopes[index] == pytest.approx(slope)
    assert np.isnan(y[3])


def test_maxout_takes_neighbours_along_its_axis():
    y, _ = OPS["maxout"].definition.function(np.array([[1.0, 5], [2, -1], [0, 3], [-4, 7]]), pieces=2, dim=0)
    assert y.tolist() == [[2, 5], [0, 7]]


def test_a_formula_that_cancels_in_a_tail_is_caught():
    def tanh(x):
        y = np.tanh(x)
        return y, lambda dy: (dy * (1 - y * y),)

    def elu(x, alpha):
        e = np.exp(np.minimum(x, 0))
        return np.where(x > 0, x, e - 1), lambda dy: (dy * e,)

    assert {what for what, *_ in inaccurate(tanh, FORMULAS["tanh"], {}, POINTS)} == {"slope"}
    assert {what for what, *_ in inaccurate(elu, FORMULAS["elu"], {"alpha": 1}, POINTS)} == {"value"}

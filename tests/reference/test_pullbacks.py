"""Every pullback is the derivative of its forward pass, by extrapolated differences in long double."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest

from layerdiff.cases.declare.catalogue import OPS

EPS = np.finfo(np.longdouble).eps
STEP = 2.0**-14
TOLERANCE = 1e-10  # relative to the sizes of the terms of a directional derivative
FAULT = 1e-8  # a comparison counts only if it would see a relative error this small
ENOUGH = 5  # comparisons that count, for each float tensor of each op

pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is no wider than float64")


@dataclass(frozen=True)
class Comparison:
    tensor: str
    got: float
    want: float
    allowed: float
    sample: object

    @property
    def agrees(self):
        return abs(self.got - self.want) <= self.allowed

    @property
    def counts(self):
        return self.allowed < FAULT * abs(self.want)


def derivative(terms):
    """The derivative of Σ terms(t) at 0 and its allowed error, or None if the sum is not smooth there.

    Smoothness is judged from the forward pass alone, so a wrong pullback cannot excuse itself.
    """
    centre = terms(0)
    steps = (STEP, 2 * STEP, 4 * STEP)
    sides = [(terms(h) - centre, terms(-h) - centre) for h in steps]
    slopes = [(right - left) / (2 * h) for (right, left), h in zip(sides, steps, strict=True)]
    bends = [(right + left).sum() / h for (right, left), h in zip(sides, steps, strict=True)]
    fine, coarse = ((4 * slopes[i] - slopes[i + 1]).sum() / 3 for i in (0, 1))
    # Central differences agree with each other on a kink. The gap between the one-sided slopes gives it away.
    gap = (16 * bends[0] - 10 * bends[1] + bends[2]) / 7
    allowed = TOLERANCE * np.abs(slopes[0]).sum() + 1000 * EPS * (np.abs(centre).sum() + 1) / STEP
    smooth = abs(fine - coarse) <= allowed / 10 and abs(gap) <= allowed / 10
    return (fine, allowed) if smooth else None


def compare(function, calls):
    """For each float tensor of each call: the gradient along a random direction, beside the differences."""
    random = np.random.default_rng(0)
    for number, call in enumerate(calls):
        sample = call.cast(np.longdouble)
        outputs, pullback = sample.run(function)
        if not all(np.isfinite(y).all() for y in outputs):
            continue
        cotangents = sample.cotangents(outputs, number)
        gradients = pullback(cotangents)
        for name in sample.floats:
            direction = random.standard_normal(sample.tensors[name].shape)

            def terms(t, sample=sample, name=name, direction=direction, cotangents=cotangents):
                moved, _ = sample.with_tensors({name: sample.tensors[name] + t * direction}).run(function)
                return np.concatenate([np.ravel(y * dy) for y, dy in zip(moved, cotangents, strict=True)])

            with np.errstate(invalid="ignore"):  # a step may leave the domain, as from a variance of 0
                if estimate := derivative(terms):
                    yield Comparison(name, (gradients[name] * direction).sum(), *estimate, sample)


def test_the_pullback_is_the_derivative(op, samples):
    if op.discrete:
        pytest.skip("it has no float tensor")
    calls = [replace(sample, options=sample.options | op.derivative_under) for sample in samples(op.name)]
    if op.composite and op.logits:  # under most themes one key takes all the attention, and a mask then has no effect
        normal = np.random.default_rng(0).normal
        calls += [
            c.with_tensors({name: normal(0, 0.5, c.tensors[name].shape) for name in c.floats}) for c in calls[-16:]
        ]
    comparisons = list(compare(op.definition.function, calls))
    assert [c for c in comparisons if not c.agrees] == []

    counts = Counter(c.tensor for c in comparisons if c.counts)
    floats = {name for call in calls for name in call.floats}
    assert {name: counts[name] for name in floats if counts[name] < ENOUGH} == {}
    assert len({id(c.sample) for c in comparisons if c.counts}) >= 12


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("batch_norm", {"x": (3, 2, 4), "weight": (2,)}, {"training": True}),
        ("lstm", {"x": (2, 3, 2), "weight_ih": (8, 2), "weight_hh": (8, 2), "c0": (2, 2)}, {}),
        ("scaled_dot_product_attention", {"query": (3, 2), "key": (4, 2), "value": (4, 5)}, {}),
        ("scaled_dot_product_attention", {"query": (2, 1, 3, 2), "key": (1, 3, 4, 2), "value": (2, 1, 4, 5)}, {}),
        (
            "scaled_dot_product_attention",
            {"query": (2, 3, 2), "key": (2, 4, 2), "value": (2, 4, 5), "attn_mask": (4,)},
            {"is_causal": True},
        ),
    ],
)
def test_calls_that_are_valid_but_never_drawn(sample_of, name, shapes, options):
    random = np.random.default_rng(0)
    sample = sample_of(name, **{tensor: random.standard_normal(shape) for tensor, shape in shapes.items()}, **options)
    comparisons = compare(OPS[name].definition.function, [sample])
    assert {c.tensor for c in comparisons if c.counts and c.agrees} == set(shapes)


def with_fault(function, fault):
    def faulty(**arguments):
        y, pullback = function(**arguments)
        return y, lambda dy: fault(y, pullback, dy)

    return faulty


def slightly_large(y, pullback, dy):
    dx, dweight, dbias = pullback(dy)
    return dx, dweight * (1 + FAULT), dbias


@pytest.mark.parametrize(
    ("name", "fault", "wrong"),
    [
        ("conv2d", slightly_large, {"weight"}),
        ("softmax", lambda p, pullback, dy: (p * (1 - p) * dy, None), {"x"}),
        ("hard_sigmoid", lambda y, pullback, dy: (dy / 6,), {"x"}),
        ("relu", lambda y, pullback, dy: (dy * np.nan,), {"x"}),
        ("mse_loss", lambda y, pullback, dy: (*pullback(dy)[:2], 0), {"weight"}),
        ("batch_norm", lambda y, pullback, dy: pullback((dy[0], None, None)), {"x", "running_mean", "running_var"}),
    ],
)
def test_a_wrong_pullback_is_caught(samples, name, fault, wrong):
    comparisons = compare(with_fault(OPS[name].definition.function, fault), samples(name)[:16])
    assert {c.tensor for c in comparisons if not c.agrees} == wrong


@pytest.mark.parametrize("where", [0, STEP / 3, 3 * STEP])
def test_a_kink_or_a_jump_within_the_steps_is_not_compared(where):
    start = np.array([-where], np.longdouble)
    assert derivative(lambda t: np.maximum(start + t, 0)) is None
    assert derivative(lambda t: start + t + (start + t > 0)) is None
    assert derivative(lambda t: np.exp(start + t))[0] == pytest.approx(np.exp(-where), rel=1e-13)

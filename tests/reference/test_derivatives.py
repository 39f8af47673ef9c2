"""On dual numbers, every op and standard algorithm gives its jvp and its Hessian-vector product."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest

from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.numerics.duals import dual, tangent_of, value_of
from layerdiff.numerics.noise import Arithmetic, noisy

STEP = 2.0**-14
GRID = 2.0**-8  # values are rounded to it, since differences would take a near tie for a tie
EVERY = 16  # of the drawn samples
SINGLE = PRECISIONS["float32"]

pytestmark = [
    pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is no wider than float64"),
    pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning"),  # a tangent was dropped
]


@dataclass
class Line:
    """A call, its cotangents, and a direction for some of its tensors."""

    sample: object
    cotangents: list
    tangents: dict

    def results(self, function, move, hold=lambda x: x):
        """Outputs by position and gradients by name, with move(x, t) or hold(x) for each float array."""
        given, t = self.sample.tensors, self.tangents
        tensors = {name: move(given[name], t[name]) if name in t else hold(given[name]) for name in self.sample.floats}
        with np.errstate(all="ignore"):
            outputs, pullback = self.sample.with_tensors(tensors).run(function)
            gradients = pullback([hold(dy) for dy in self.cotangents])
        return dict(enumerate(outputs)) | {name: gradients[name] for name in self.sample.floats}

    def at(self, function, step):
        return self.results(function, lambda x, t: x + step * t)

    def derivatives(self, function, sign=1, **how):
        results = self.results(function, lambda x, t: dual(x, sign * t, **how))
        return {item: sign * tangent_of(result) for item, result in results.items()}


def lines_of(op, samples):
    """In turn, all float tensors move, and one alone, so that each also meets the others as constants."""
    random = np.random.default_rng(0)
    for number, drawn in enumerate(samples):
        sample = replace(drawn, options=drawn.options | op.derivative_under).cast(np.longdouble)
        sample = sample.with_tensors({name: np.rint(sample.tensors[name] / GRID) * GRID for name in sample.floats})
        if sample.floats:
            names = [sample.floats[number // 2 % len(sample.floats)]] if number % 2 else sample.floats
            outputs, _ = sample.run(op.definition.function)
            cotangents = [dy.astype(np.longdouble) for dy in sample.cotangents(outputs, number)]
            yield Line(sample, cotangents, {name: random.standard_normal(sample.tensors[name].shape) for name in names})


def size(results):
    return max(np.abs(x).max(initial=0, where=np.isfinite(x)) for x in results.values()) + 1


def extrapolated(line, function):
    """Each result's derivative by Richardson's rule, and NaN where the results alone show it not to be smooth."""
    centre, steps = line.at(function, 0), (STEP, 2 * STEP, 4 * STEP)
    sides = [(line.at(function, h), line.at(function, -h), h) for h in steps]
    found = {}
    for item, y in centre.items():
        slopes = [(right[item] - left[item]) / (2 * h) for right, left, h in sides]
        bends = [(right[item] + left[item] - 2 * y) / h for right, left, h in sides]
        fine, coarse = ((4 * slopes[i] - slopes[i + 1]) / 3 for i in (0, 1))
        doubt = np.abs(fine - coarse) + np.abs(16 * bends[0] - 10 * bends[1] + bends[2])
        found[item] = np.where(doubt + 1e-15 * np.abs(y) <= 1e-10 * (np.abs(fine) + 1), fine, np.nan)
    return found


def agreeing(got, want, allowed, line):
    """How many elements both have an answer for. None of them may differ."""
    for item in want:
        assert got[item].shape == want[item].shape
        assert not (np.abs(got[item] - want[item]) > allowed).any(), f"{item} along {list(line.tangents)} {line.sample}"
    return sum(int((np.isfinite(got[item]) & np.isfinite(want[item])).sum()) for item in want)


def check_differences(line, function, got):
    want = extrapolated(line, function)
    return agreeing(got, want, 1e-8 * size(want), line), sum(int(np.isfinite(x).sum()) for x in want.values())


def check_transpose(line, centre, got):
    forward = np.concatenate([np.ravel(dy * got[index]) for index, dy in enumerate(line.cotangents)])
    backward = np.concatenate([np.ravel(centre[name] * t) for name, t in line.tangents.items()])
    assert not abs(forward.sum() - backward.sum()) > 1e-12 * (np.abs(backward).sum() + 1), line.sample


def moved_by_noise(line, function, got, reach):
    """The largest change of a tangent in float32's noise, in roundings of the largest absolute tangent."""
    hold = functools.partial(noisy, arithmetic=Arithmetic(SINGLE, 0))
    line.results(function, lambda x, t: hold(x), hold)  # the same formula must serve noise without tangents
    results = line.results(function, lambda x, t: dual(hold(x), t), hold)
    moved = {item: tangent_of(result) for item, result in results.items()}
    gaps = [np.nan_to_num(np.abs(moved[item] - got[item])).max(initial=0) for item in got]
    return max(gaps) / (SINGLE.eps * size(reach))


@np.errstate(all="ignore")
def test_the_tangents_are_the_derivatives(op, samples):
    if op.discrete:
        pytest.skip("it has no float tensor")
    function, answered, smooth, noises = op.definition.function, 0, 0, []
    spare = itertools.takewhile(lambda _: not noises, samples(op.name))  # in case those few are all on a kink
    for line in lines_of(op, itertools.chain(samples(op.name)[5::EVERY], spare)):
        centre, results = line.at(function, 0), line.results(function, dual)
        got = {item: tangent_of(result) for item, result in results.items()}
        counts = check_differences(line, function, got)
        answered, smooth = answered + counts[0], smooth + counts[1]

        back = line.results(function, lambda x, t: dual(x, -t))
        sides = [(value_of(results[i]), value_of(back[i]), got[i], -tangent_of(back[i]), centre[i]) for i in got]
        if not all(np.allclose(a, b, 1e-12, 1e-12) and np.allclose(s, t, 1e-12, 1e-12) for a, b, s, t, _ in sides):
            continue  # on a kink, or with no answer
        assert all(np.allclose(a, y, 1e-12, 1e-12) for a, *_, y in sides), line.sample
        check_transpose(line, centre, got)
        reach = line.derivatives(function, absolute=True)
        assert not any((np.abs(got[item]) > reach[item] * (1 + 1e-12)).any() for item in got), line.sample
        for algorithm in op.standard:
            agreeing(line.derivatives(algorithm, textbook=True), got, 1e-9 * size(reach), line)
        noises.append(moved_by_noise(line, function, got, reach))
    assert answered >= smooth / 2 > 0
    assert min(noises) < 100

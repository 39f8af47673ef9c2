"""A steady bias: results that are too large or too small on average, though each is within its bound.

The elements of one case share roundings, so they are no independent samples. Cases with other seeds are.
"""

from __future__ import annotations

import math
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np
from scipy.special import stdtrit

from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.cases.model.recipes import SEEDS, Recipe
from layerdiff.judge.expectation import Expectation, Results
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.inputs import UNIT_SIZE
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.traced import TracedExpectation
from layerdiff.judge.verdict import Mismatch
from layerdiff.numerics.masks import finite
from layerdiff.targets.subject import Subject

# In units of eps: half for a rounded constant that the formula does not show, and a quarter for a second one.
UNSEEN = 0.75
LOOKS = (4, 8, 16, 32, 64)  # the numbers of cases after which the mean is looked at
FALSE_ALARM = 1e-7  # at each look, for a bias at the very limit
LARGEST = 70_000  # elements
SIGN_TRIALS = 8


def biases(subject: Subject, filled: FilledCase, seen: Observation) -> tuple[tuple[Mismatch, ...], int]:
    """Those of a case whose elements all pass, and the further calls made. Only a case that looks biased costs any."""
    if seen.status != "ok" or not _suits(filled):
        return (), 0
    base = UNSEEN * filled.case.precision.eps
    sums = {item: [pair] for item, pair in _sums(filled, seen).items() if abs(pair[0]) > base * pair[1]}
    allowed: dict[Item, float] = {}
    proven, number = [], 0
    while sums and number < LOOKS[-1]:
        number += 1
        other = FilledCase(filled.op, _another(filled, number))
        found = _sums(other, subject.observe(other))
        sums = {item: [*pairs, found.get(item, (0.0, 0.0))] for item, pairs in sums.items()}
        for item in list(sums) if number in LOOKS else ():
            mean, margin = _pooled(sums[item][1:])  # the first was chosen for its error
            if abs(mean) > base and item not in allowed:
                allowed[item] = base + _of_constants(filled.expectation, item)
            limit = allowed.get(item, base)
            if abs(mean) - margin > limit and (shown := _shown(filled, seen, item, mean, limit, number)):
                proven.append(shown)
            if abs(mean) <= limit or abs(mean) - margin > limit:
                del sums[item]
    return tuple(proven), number


def _suits(filled: FilledCase) -> bool:
    """Only 16 bits leave room for a bias that matters. Equal or repeated values would share their roundings."""
    case = filled.case
    if not (case.precision.narrow and filled.uniform and case.size <= LARGEST) or case.derivative or case.compute:
        return False
    if filled.expectation.refusal:
        return False
    floats = [spec for spec in case.specs if spec.dtype in PRECISIONS]
    domains = filled.op.domains_in(case)
    free = [spec for spec in floats if all(spec is not case.tensors[name] for name in domains)]
    varied = all(
        (r.kind == "uniform" and r.arguments == (0.5, 1.5)) or (r.kind == "normal" and r.arguments[0] == 0)
        for r in (spec.recipe for spec in free)
    )
    whole = all(spec.recipe.flat is None and not (spec.recipe.sprinkle or spec.recipe.period) for spec in floats)
    # On tiny input a standard formula may lose every digit to one side, as exp(x) - 1 does. That is judged as digits.
    varied &= all(spec.recipe.arguments[1] >= 0.5 for spec in free[:1] if varied)
    varied &= all(_spread_out(case.tensors[name], domain.tame) for name, domain in domains.items())
    plain = varied and whole and not filled.op.draws(case.options) and not case.way
    return plain and bool((filled.inputs.sizes <= UNIT_SIZE).all()) and filled.expectation.ordinary


def _spread_out(spec: TensorSpec, tame: Recipe) -> bool:
    """As widely as its domain's plain values. Near an end there are few numbers, so other seeds would round alike."""
    if spec.dtype not in PRECISIONS:
        return True
    return spec.recipe.kind == tame.kind and bool(np.ptp(spec.recipe.arguments) >= np.ptp(tame.arguments))


def _another(filled: FilledCase, number: int) -> Case:
    """With other seeds and scales. At one scale a long sum comes out nearly the same, and so would round the same."""
    case, random = filled.case, Random(number)
    bound = [case.tensors[name] for name in filled.op.domains_in(case)]

    def varied(spec: TensorSpec) -> TensorSpec:
        recipe = spec.recipe.seeded(spec.recipe.seed + number * SEEDS)
        if spec.dtype in PRECISIONS and all(spec is not other for other in bound):
            scale = 2 ** random.uniform(-0.5, 0.5)
            recipe = replace(recipe, arguments=tuple(scale * argument for argument in recipe.arguments))
        return replace(spec, recipe=recipe)

    return case.map(varied)


def _counted(e: Expectation, item: Item) -> Values:
    """The true values that have one answer and all their digits, and zeros for the rest."""
    answer, precision = e.answers[item], e.precision
    size = np.abs(answer.want)
    normal = (size > 16 * precision.tiny) & (size < precision.largest / 2)
    return np.where(normal & ~answer.free & (answer.low == answer.high), answer.want, 0)


def _sums(filled: FilledCase, seen: Observation) -> dict[Item, tuple[float, float]]:
    """Σ error · want and Σ want², whose ratio is the factor by which a result is off."""
    sums = {}
    for item, tensor in filled.results(seen).items():
        if tensor and tensor.dtype in PRECISIONS and item in filled.expectation.answers:
            want = _counted(filled.expectation, item)
            if tensor.values.shape == want.shape and np.isfinite(tensor.values).all():
                sums[item] = float(((tensor.values - want) * want).sum()), float((want * want).sum())
    return sums


def _pooled(sums: list[tuple[float, float]]) -> tuple[float, float]:
    """The mean of the cases' own factors, and how far chance could have moved it."""
    factors = np.array([error / weight for error, weight in sums if weight])
    if (count := len(factors)) < 3:
        return 0.0, math.inf
    return float(factors.mean()), float(stdtrit(count - 1, 1 - FALSE_ALARM) * factors.std(ddof=1) / math.sqrt(count))


def _shown(filled: FilledCase, seen: Observation, item: Item, mean: float, limit: float, count: int) -> Mismatch | None:
    """At one of the larger elements, whose error is the most typical. None if this case does not show the bias."""
    tensor, want = filled.results(seen)[item], _counted(filled.expectation, item)
    assert tensor is not None
    with np.errstate(all="ignore"):
        relative = np.where(np.abs(want) >= np.abs(want).max() / 4, tensor.values / want - 1, 0)
    distance = np.where(relative * np.sign(mean) > limit, np.abs(relative - mean), np.inf)
    index = tuple(int(i) for i in np.unravel_index(np.argmin(distance), want.shape))
    if np.isinf(distance[index]):
        return None
    words = f"{abs(mean):.2%} too {'large' if mean > 0 else 'small'} on average over {count} such cases"
    got, true, stage = float(tensor.values[index]), float(want[index]), filled.stage(item)
    source = f"{words}, where rounding explains {limit:.2%}"
    return Mismatch(
        Symptom.BIAS, stage, True, got, true, item, index, limit * abs(true), abs(mean) / limit, source, abs(mean)
    )


def _of_constants(e: Expectation, item: Item) -> float:
    """The largest factor by which rounding the formula's constants, which all cases share, moves this result."""
    want, worst = _counted(e, item), 0.0
    for trial in range(SIGN_TRIALS):
        for results in _with_constants_rounded(e, trial):
            moved = np.asarray(results[item])
            worst = max(worst, abs(float(((moved - want) * want)[want != 0].sum() / (want * want).sum())))
    return worst


@np.errstate(all="ignore")
def _with_constants_rounded(e: Expectation, trial: int) -> list[Results]:
    if isinstance(e, TracedExpectation):
        return [e.with_constants_rounded(trial)]
    found = []
    for algorithm in (None, *e.op.standard):
        mark = type("Marked", (_Constants,), {"trial": trial, "step": e.precision.eps / 2})
        tensors = {**e.inputs.tensors, **{name: x.view(mark) for name, x in e.inputs.floats.items()}}
        cotangents: list[Any] = [None if dy is None else dy.view(mark) for dy in e.inputs.cotangents]
        found.append(e.evaluate(tensors, cotangents, algorithm=algorithm))
    return found


class _Constants(np.ndarray[Any, Any]):
    """An array that moves each constant which it meets by one rounding, up or down."""

    trial: int
    step: float
    addend = 0.0  # the typical size of the largest terms that have been added so far

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._marked(super().__array_function__(function, types, args, kwargs))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        scales, adds = ufunc in (np.multiply, np.divide), ufunc in (np.add, np.subtract) and method == "__call__"
        if adds:
            sizes = (np.abs(finite(np.asarray(x))).mean() for x in inputs if isinstance(x, _Constants) and x.size)
            type(self).addend = max([self.addend, *map(float, sizes)])
        operands = [
            np.asarray(x) if isinstance(x, _Constants) else self._moved(x, adds) if scales or adds else x
            for x in inputs
        ]
        if "out" in kwargs:
            kwargs["out"] = tuple(map(np.asarray, kwargs["out"]))
        return self._marked(getattr(ufunc, method)(*operands, **kwargs))

    def _marked(self, result: Any) -> Any:
        return np.asarray(result).view(type(self)) if getattr(result, "dtype", np.dtype(int)).kind == "f" else result

    def _moved(self, x: Any, added: bool) -> Any:
        """A power of two is exact. Any other term is rounded to the grid of the one to which a kernel adds it first."""
        if np.size(x) != 1 or abs(math.frexp(value := float(np.ravel(x)[0]))[0]) in (0, 0.5):
            return x
        share = min(self.step * max(self.addend / abs(value), 1), 1) if added else self.step
        return x * (1 + share * Random(f"{self.trial} {value}").choice((-1, 1)))

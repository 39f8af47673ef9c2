"""How accurate a subject is, right or wrong: the spread of its errors, and an elementwise op's error against x."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from layerdiff import deadline
from layerdiff.adapters.call import Observation, Tensor
from layerdiff.cases.declare.catalogue import ORDINARY, Item, Op
from layerdiff.cases.model.case import FIRST, Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, Precision, Values
from layerdiff.cases.model.recipes import Recipe, literal
from layerdiff.judge.expectation import Answer
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reference.definition import REQUIRED
from layerdiff.reports.model.run import CURVE_BINADES, CURVE_STEPS
from layerdiff.targets.subject import Subject

ALWAYS = 64  # cases that are all measured
THEN_EVERY = 7  # it shares no factor with the number of themes, so each keeps its turn
POINTS = 8  # values of x in each bin of a curve
ROOMY = 24  # elements of a compiled shape that is worth using again


@dataclass
class Accuracy:
    """Of one subject on one op, by dtype and then by stage, as a tally stores it."""

    spreads: defaultdict[str, defaultdict[str, Counter[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Counter))
    )
    curves: dict[str, dict[str, str]] = field(default_factory=dict)
    offered: int = 0
    roomiest: tuple[int, ...] = ()  # the largest shape that an activation has had with its default options

    def add(self, filled: FilledCase, seen: Observation) -> None:
        """A case counts once for each stage, with its worst element in ulps of that result's largest."""
        self.offered += 1
        if self.offered > ALWAYS and self.offered % THEN_EVERY:
            return
        case = filled.case
        if seen.status != "ok" or not filled.uniform or case.derivative or case.compute:
            return
        if filled.op.family == "activation" and not case.options and case.differentiate and case.placement == FIRST:
            self.roomiest = max(self.roomiest, case.specs[0].shape, key=math.prod)
        if filled.op.discrete or filled.random or not (filled.inputs.sizes <= ORDINARY).all():
            return
        e = filled.expectation
        worst: dict[str, float] = {}
        for item, tensor in filled.results(seen).items():
            answer = e.answers.get(item)
            if tensor and answer and (error := _normwise(np.real(tensor.values), answer, e.precision)) is not None:
                worst[filled.stage(item)] = max(worst.get(filled.stage(item), 0.0), error)
        for stage, error in worst.items():
            self.spreads[e.precision.name][stage][_rounded_up(error)] += 1

    def add_curves(self, dtype: str, curves: dict[str, str]) -> None:
        self.curves[dtype] = curves

    def spread(self, dtype: str) -> dict[str, dict[str, int]]:
        stages = self.spreads[dtype]
        return {stage: {f"{edge:.3g}": stages[stage][edge] for edge in sorted(stages[stage])} for stage in stages}


def distance(got: Values, answer: Answer, precision: Precision) -> Values:
    """As the verdict has it, but with no discount for a flush or an overflow that does not explain the whole error."""
    error = answer.distance(got, precision)
    error = np.where((got == 0) & (error > 0), np.fmax(error, np.maximum(answer.low, -answer.high)), error)
    return np.where(np.isfinite(got) | (error <= 4 * precision.eps * precision.largest), error, np.inf)


def ulps(error: Values, want: Values, precision: Precision) -> Values:
    """Errors in units of each true value's last place."""
    with np.errstate(all="ignore"):
        return np.asarray(error / last_place(want, precision), float)


def last_place(want: Values, precision: Precision) -> Values:
    size = np.clip(np.nan_to_num(np.abs(want)), precision.tiny, precision.largest).astype(float)
    return np.asarray(np.ldexp(precision.eps, np.frexp(size)[1] - 1))


def sweep(op: Op, dtype: str, subjects: Sequence[tuple[Subject, Accuracy]]) -> None:
    """Give each that lacks them its curves, from one case with the default options that spans x."""
    deadline.before_new_work()
    waiting = [(subject, accuracy) for subject, accuracy in subjects if dtype not in accuracy.curves]
    if not waiting or (filled := _spanning(op, dtype)) is None:
        return
    e = filled.expectation
    for subject, accuracy in waiting:
        reusable = subject.compiles and math.prod(accuracy.roomiest) >= ROOMY
        results = _in_pieces(subject, filled, accuracy.roomiest if reusable else e.inputs.stored["x"].shape)
        curves: dict[str, str] = {}
        for item, answer in e.answers.items():
            if item in results:
                errors = ulps(distance(results[item], answer, e.precision), answer.want, e.precision)
                beyond = answer.free | (np.abs(answer.want) > e.precision.largest)
                worst = np.where(beyond, -1, errors).reshape(-1, POINTS).max(axis=1)
                curves[filled.stage(item)] = " ".join("-" if error < 0 else f"{error:.2g}" for error in worst)
        accuracy.add_curves(dtype, curves)


def _in_pieces(subject: Subject, filled: FilledCase, shape: tuple[int, ...]) -> dict[Item, Values]:
    """The results on all of x, from calls of this shape: several of those cost less than compiling for another."""
    x, dtype, call = filled.inputs.stored["x"], filled.case.precision.name, filled.call(subject.api)
    calls = math.ceil(x.size / math.prod(shape))
    pieces: defaultdict[Item, list[Values]] = defaultdict(list)
    for piece in np.resize(x, (calls, *shape)):
        ones = Tensor(np.ones_like(piece), dtype)
        seen = subject.run(replace(call, tensors={"x": Tensor(piece, dtype)}, cotangents=(ones,)))
        for item, tensor in filled.results(seen).items():
            if tensor and tensor.values.shape == shape:
                pieces[item].append(np.real(tensor.values))
        if seen.status != "ok":
            break
    return {item: np.ravel(own)[: x.size] for item, own in pieces.items() if len(own) == calls}


@np.errstate(all="ignore")  # junk may hold a signalling NaN
def _normwise(got: Values, answer: Answer, precision: Precision) -> float | None:
    """None if the true result has no last place in the dtype."""
    want = answer.want
    if got.shape != want.shape or want.dtype.kind != "f" or not want.size:
        return None
    largest = float(np.abs(want).max())
    if not precision.tiny <= largest <= precision.largest:
        return None
    unit = math.ldexp(precision.eps, math.frexp(largest)[1] - 1)
    error = float(np.abs(got - want).max())
    # Only a large error is worth asking whether a kink, a tie or a flush excuses it.
    return (error if error <= 4 * unit else float(distance(got, answer, precision).max())) / unit


def _spanning(op: Op, dtype: str) -> FilledCase | None:
    """None unless the op is elementwise."""
    if op.family != "activation" or list(op.definition.tensors) != ["x"] or op.draws({}) or dtype not in PRECISIONS:
        return None
    if "dim" in op.definition.options:
        return None
    count = 2 * CURVE_BINADES * CURVE_STEPS * POINTS
    sizes = 2.0 ** ((np.arange(count) + 0.5) / (CURVE_STEPS * POINTS) - CURVE_BINADES)
    x = TensorSpec((2 * count,), dtype, literal(np.concatenate([-sizes[::-1], sizes])))
    options = {name: 1.0 for name, default in op.definition.options.items() if default is REQUIRED}
    return FilledCase(op, Case(op.name, {"x": x}, options, ("x",), (TensorSpec(x.shape, dtype, Recipe("pick", (1,))),)))


def _rounded_up(error: float) -> float:
    """To a bin's upper edge. The bins are finest where sound kernels differ, and there are fewer than 100."""
    if not error < math.inf:
        return math.inf
    if not error:
        return 0.0
    exponent, steps = min(max(math.log2(error), -3), 60), 4 if error < 16 else 1
    return float(2 ** (math.ceil(exponent * steps) / steps))

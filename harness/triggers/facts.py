"""The facts about a case, and about its failure, of which a trigger can speak. docs/triggers.md lists them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from layerdiff.adapters.drivers.memory import memory, plain_strides
from layerdiff.cases.declare.catalogue import OPS, ORDINARY, Item
from layerdiff.cases.generate.themes import CHANNELS_LAST
from layerdiff.cases.model.case import CONTIGUOUS, JVP, Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.cases.model.ways import FORMS, MAPS, Way
from layerdiff.judge.filled_case import FilledCase, if_valid
from layerdiff.judge.inputs import MASK
from layerdiff.reports.model import trigger
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.measure import Measure, same_symptom
from layerdiff.reports.model.trigger import Clause, Condition

from . import flaws
from .edits import named

MIXED_DTYPES, MIXED_PRECISION = "mixed dtypes", "mixed precision"
SET, DEFAULT, GIVEN, ABSENT, WANTED, UNWANTED = "set", "its default", "given", "absent", "wanted", "not wanted"
NAN, INF, MINUS_INF, A_MASK, ZERO = SPECIALS = "NaN", "inf", "-inf", "a mask", "0"
MAPPED_AXIS, MAPPED_LENGTH, LAYOUT_OF_OUT = "mapped axis", "mapped length", "layout of out"
UNEQUAL, TOO_LARGE, NO_DIVISOR = "unequal between axes", "larger than the input", "no divisor of the input"
WHOLLY_MASKED = "wholly masked"
OF_VALUES = ("values", "sizes", "largest", "spread", "gap", "repeats", "masks", "lines")
HARM, OUTPUT, GRADIENTS, OMITTING = "harm", "output", "gradients", "leaving out "
LARGEST = 1_000_000  # elements of a case whose harm is worked out
# The first word of each fact's name.
KINDS_OF_FACT = (
    *(trigger.DTYPE, trigger.STAGE, trigger.PRECISION, trigger.INPUT, "call", "mapped", "placement", "derivative"),
    *("tensor", "option", "gradient", "layout", "rank", "elements", "axis", "shapes", HARM, *OF_VALUES),
    *(trigger.SYMPTOM, trigger.SEVERITY, trigger.CAUSE, trigger.ERROR),
)


class Said(NamedTuple):
    """A condition is met if any one of these fits it."""

    words: frozenset[str] = frozenset()
    numbers: Values = np.zeros(0)


def said(*parts: str | float) -> Said:
    numbers = np.array([part for part in parts if not isinstance(part, str)], float)
    return Said(frozenset(part for part in parts if isinstance(part, str)), numbers)


def harm_to(result: str, flaw: str) -> str:
    return f"{HARM} to the {result} from {flaw}"


class Facts:
    """Values are looked at only if a condition asks for them. `case` is None if it is not at hand."""

    def __init__(self, case: Case | None, dtype: str, failure: Mapping[str, Said] | None = None) -> None:
        self.case, self._dtype, self._failure = case, dtype, failure or {}
        self._of_values: dict[str, Said] = {}

    @classmethod
    def of_failure(cls, case: Case | None, dtype: str, stage: str, major: bool, cause: str, measure: Measure) -> Facts:
        given: dict[str, Any] = {
            trigger.STAGE: stage,
            trigger.SEVERITY: "major" if major else "minor",
            trigger.SYMPTOM: measure.symptom or None,
            trigger.ERROR: measure.worst,
            trigger.PLAIN_ERROR: measure.plain,
            trigger.PRECISION: None if case else measure.only_with,
        }
        failure = {fact: said(value) for fact, value in given.items() if value is not None}
        diagnosed = cause and cause != Cause.NOT_DIAGNOSED
        return cls(case, dtype, failure | ({trigger.CAUSE: said(*trigger.classes_of(cause))} if diagnosed else {}))

    def __getitem__(self, fact: str) -> Said:
        if fact in self._failure:
            return self._failure[fact]
        if fact == trigger.INPUT:
            return said(self.input)
        if (kind := fact.partition(" ")[0]) not in (HARM, *OF_VALUES):
            return self.structure.get(fact, Said())
        if fact not in self._of_values:
            self._of_values[fact] = self._harm(fact) if kind == HARM else self._values(fact)
        return self._of_values[fact]

    def meet(self, clause: Clause) -> bool:
        """Harm comes last, since it takes a run of the reference."""
        return all(map(self.fit, sorted(clause.conditions, key=lambda one: one.fact.startswith(HARM))))

    def meet_any(self, clauses: Iterable[Clause]) -> bool:
        return any(map(self.meet, clauses))

    def fit(self, condition: Condition) -> bool:
        """What was not measured of a failure, or of a flaw's harm, speaks for no condition and against none."""
        if condition.fact in trigger.OF_THE_FAILURE and condition.fact not in self._failure:
            return True
        words, numbers = self[condition.fact]
        if condition.fact == trigger.SYMPTOM:
            return any(same_symptom(one, other) for one in words for other in condition.among)
        if condition.among:
            return not words.isdisjoint(condition.among)
        least, most = condition.span
        if condition.fact.startswith(HARM) and np.isnan(numbers).any():
            return True
        return bool(((numbers >= least) & (numbers <= most)).any())

    @cached_property
    def structure(self) -> dict[str, Said]:
        """All facts but those of values."""
        facts = _structure(self.case) if self.case else ()
        return {trigger.DTYPE: said(self._dtype)} | {fact: said(*parts) for fact, parts in facts}

    @cached_property
    def input(self) -> str:
        """The first thing that keeps it from being ordinary."""
        if self.case is None or self.case.empty:
            return "empty" if self.case else trigger.ORDINARY
        names = [name for name, spec in named(self.case).items() if spec.dtype in PRECISIONS]
        held = {word for name in names for word in self[f"values of {name}"].words}
        if special := next((word for word in (NAN, INF, MINUS_INF) if word in held), None):
            return "NaN" if special == NAN else "infinite"
        huge = any((self[f"largest of {name}"].numbers > ORDINARY).any() for name in names)
        return "huge" if huge else trigger.ORDINARY

    @cached_property
    def _filled(self) -> FilledCase | None:
        op = OPS.get(self.case.op) if self.case else None
        if op is None or self.case is None or self.case.derivative or op.draws(self.case.options):
            return None
        return if_valid(op, self.case) if max(self.case.size, op.peak(self.case)) <= LARGEST else None

    def _harm(self, fact: str) -> Said:
        """NaN for a case on which the flaw cannot be tried."""
        result, _, flaw = fact.removeprefix(f"{HARM} to the ").partition(" from ")
        omitted = flaw.removeprefix(OMITTING) if flaw.startswith(OMITTING) else ""
        if self.case is None or not (omitted or flaw in flaws.FLAWS):
            return Said()
        if (filled := self._filled) is None:
            return said(math.nan)
        items = [item for item in filled.expectation.want if result in _names_of(item)]
        return said(flaws.harm_without(filled, omitted, items) if omitted else flaws.harm(filled, flaw, items))

    def _values(self, fact: str) -> Said:
        kind, _, name = fact.partition(" of ")
        if self.case is None or (spec := named(self.case).get(name)) is None or not spec.size:
            return Said()
        x = spec.values().astype(float).ravel()
        special = specials(self.case, name, x)
        if kind == "masks":
            held = x[special[A_MASK]]
            return said(*(word for word, fill in fills(spec.dtype).items() if np.isclose(held, fill, 0.01).any()))
        if kind == "lines":
            whole = special[A_MASK].reshape(spec.shape or 1).all(line_axis(self.case, name))
            return said(WHOLLY_MASKED) if whole.any() else Said()
        x = x[np.isfinite(x) & ~special[A_MASK]]
        if kind == "values":
            return Said(frozenset(word for word, where in special.items() if where.any()), x)
        return Said(numbers=np.atleast_1d(_measured(kind, x))) if x.size else Said()


def _names_of(item: Item) -> tuple[str, ...]:
    return (GRADIENTS, f"gradient of {item}") if isinstance(item, str) else (OUTPUT,)


def specials(case: Case, name: str, x: Values) -> dict[str, Values]:
    """Where each special value is."""
    spec, logits = named(case)[name], OPS[case.op].logits if case.op in OPS else ()
    mask = np.zeros(x.shape, bool) if spec.dtype != "bool" else x == 0
    if name in logits and spec.dtype in PRECISIONS:
        mask = (x <= -PRECISIONS[spec.dtype].largest) | ((x >= MASK[0]) & (x <= MASK[1]))
    return {NAN: np.isnan(x), INF: x == np.inf, MINUS_INF: (x == -np.inf) & ~mask, A_MASK: mask, ZERO: (x == 0) & ~mask}


def fills(dtype: str) -> dict[str, float]:
    """The numbers that mask a logit."""
    if dtype not in PRECISIONS:
        return {}
    lowest = -PRECISIONS[dtype].largest
    return {MINUS_INF: -math.inf, "the lowest number": lowest} | ({"-1e9": -1e9} if lowest < -1e9 else {})


def line_axis(case: Case, name: str) -> int:
    """The axis along which these logits compete."""
    dim, rank = OPS[case.op].complete(case.options).get("dim") if case.op in OPS else None, len(named(case)[name].shape)
    return dim if type(dim) is int and -rank <= dim < rank else -1


@np.errstate(all="ignore")
def _measured(kind: str, x: Values) -> Values | float:
    sizes = np.abs(x)
    if kind in ("sizes", "largest"):
        return sizes if kind == "sizes" else sizes.max()
    if kind == "repeats":
        return float(np.unique(x, return_counts=True)[1].max())
    if kind == "spread":
        return float(np.ptp(x) / (sizes.max() or 1))
    ordered = np.sort(x)
    gaps = np.diff(ordered) / np.maximum(np.abs(ordered[1:]), np.abs(ordered[:-1]))
    return float(np.nan_to_num(gaps).min(initial=np.inf))


def _structure(case: Case) -> Iterator[tuple[str, Iterable[str | float]]]:
    first = ["forward", *(["gradient"] if case.differentiate else [])]
    yield trigger.STAGE, first if not case.derivative else [JVP if case.derivative == JVP else "second_order"]
    mixed = [MIXED_DTYPES] if len(case.given_floats) > 1 else ["one dtype"]
    yield (
        trigger.PRECISION,
        [MIXED_PRECISION, f"{MIXED_PRECISION} in {case.compute}", MIXED_DTYPES] if case.compute else mixed,
    )
    way = Way.of(case.way)
    yield "call", [way.kind or "plainly"]
    if way.kind in MAPS:
        yield from ((MAPPED_AXIS, [str(way.axis)]), (MAPPED_LENGTH, [way.slices]))
    yield LAYOUT_OF_OUT, [way.layout] if way.kind in FORMS else []
    yield "placement", [case.placement]
    yield "derivative", [case.derivative] if case.derivative else []
    definition = OPS[case.op].definition if case.op in OPS else None
    for name in definition.tensors if definition else case.tensors:
        yield f"tensor {name}", [GIVEN if name in case.tensors else ABSENT]
        yield f"gradient of {name}", [WANTED if name in case.differentiate else UNWANTED]
    leader = next(iter(case.tensors.values()), None)
    for name, default in (dict(definition.options) if definition else dict.fromkeys(case.options)).items():
        value = case.options.get(name, default)
        yield f"option {name}", [SET if name in case.options else DEFAULT, *_of_option(value, leader)]
        if leader and (lengths := numbers_in(value)) and all(type(length) is int for length in lengths):
            repeated = 1 if isinstance(value, tuple | list) else max(len(leader.shape) - 2, 1)
            yield f"elements of {name}", [math.prod(lengths) ** repeated]
    for name, spec in named(case).items():
        yield from _of_tensor(name, spec, leader or spec)
    for (one, a), (other, b) in itertools.combinations(case.tensors.items(), 2):
        axes = range(-1, -len(a.shape) - 1, -1) if len(a.shape) == len(b.shape) else ()
        yield f"shapes of {one} and {other}", [f"axis {axis}" for axis in axes if a.shape[axis] != b.shape[axis]]


def _of_tensor(name: str, spec: TensorSpec, leader: TensorSpec) -> Iterator[tuple[str, Iterable[str | float]]]:
    yield f"layout of {name}", layouts(spec)
    yield f"dtype of {name}", [spec.dtype, beside(spec.dtype, leader.dtype)]
    yield f"rank of {name}", [len(spec.shape)]
    yield f"elements of {name}", [spec.size]
    for axis, length in enumerate(spec.shape):
        yield f"axis {axis} of {name}", [length]
        yield f"axis {axis - len(spec.shape)} of {name}", [length]


def layouts(spec: TensorSpec) -> tuple[str, ...]:
    """The names of its memory, the plainest first. A layout that moves no element of this shape is none."""
    stored = memory(spec.shape, spec.layout)
    if not spec.size:
        return (spec.layout,)
    if stored is None or (stored.shape, stored.strides, stored.offset) == (spec.shape, plain_strides(spec.shape), 0):
        return (CONTIGUOUS,)
    return (
        CHANNELS_LAST
        if stored == memory(spec.shape, CHANNELS_LAST[0]) and spec.layout in CHANNELS_LAST
        else (spec.layout,)
    )


def numbers_in(option: Any) -> list[float]:
    if isinstance(option, tuple | list):
        return [number for part in option for number in numbers_in(part)]
    return [option] if type(option) in (int, float) else []


def beside(dtype: str, inputs: str) -> str:
    own, other = (PRECISIONS[name].digits if name in PRECISIONS else 0 for name in (dtype, inputs))
    return f"{'wider than' if own > other else 'narrower than' if own < other else 'as wide as'} the input"


def _of_option(value: Any, leader: TensorSpec | None) -> Iterator[str | float]:
    if value is None or isinstance(value, str | bool):
        yield repr(value)
        return
    parts = numbers_in(value)
    yield from parts
    if len(set(parts)) > 1:
        yield UNEQUAL
    if leader and parts and all(isinstance(part, int) and part > 0 for part in parts):
        # Windows and strides belong to the last axes. One number stands for each axis after the channels.
        lengths = leader.shape[-len(parts) :] if isinstance(value, tuple | list) else leader.shape[2:]
        pairs = list(zip(itertools.cycle(parts), lengths))
        if any(part > length for part, length in pairs):
            yield TOO_LARGE
        if any(length % part for part, length in pairs):
            yield NO_DIVISOR

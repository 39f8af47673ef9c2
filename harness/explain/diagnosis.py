"""Name a mismatch's cause, and so its kind, by probing: with other layouts, dtypes, values and conventions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.case import CONTIGUOUS, Case
from layerdiff.cases.model.dtypes import DOUBLE, INTEGER, PRECISIONS, SINGLE, Values
from layerdiff.cases.model.ways import INPLACE, MAPS, NO_GRAD, OUT, kind_of
from layerdiff.examine.other_dtypes import widened
from layerdiff.examine.repeatability import comes_and_goes
from layerdiff.examine.unit_values import unit_probes
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import explained_by, verdict_of
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import ProbeResult, Varied
from layerdiff.targets.subject import Subject
from layerdiff.triggers.edits import capped, relaid

from .conventions import convention_of
from .reduced_precision import TF32_WORDS, follows_tf32

_WAYS = {
    NO_GRAD: Cause.WITHOUT_GRADIENTS,
    "backward_twice": Cause.SECOND_BACKWARD_PASS,
    "inplace_output": Cause.OUTPUT_CHANGED_IN_PLACE,
    **dict.fromkeys(MAPS, Cause.VMAP),
    OUT: Cause.OUT_ARGUMENT,
    INPLACE: Cause.IN_PLACE,
}
_LONG_AXIS, _SHORT_AXIS = 16, 6
_AS_SINGLE = "float64 that is only as accurate as float32"
_ON_UNIT_VALUES = "right on values of unit size"


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    cause: str  # a `Cause`, unless it is taken over from a stored finding
    evidence: str = ""  # for people. Code reads `probes`.
    convention: str | None = None
    probes: tuple[ProbeResult, ...] = field(default=(), compare=False)

    @property
    def bears_out_reference(self) -> bool:
        """Whether the target itself gives the reference's answer, in a wider dtype or in a plain call."""
        return any(probe.right and probe.varied in (Varied.DTYPE, Varied.CALL) for probe in self.probes)


def because(cause: Cause, evidence: str = "", *, kind: str = "", convention: str | None = None) -> Diagnosis:
    return Diagnosis(kind or cause.kind, cause, evidence, convention)


def unprobed(mismatch: Mismatch) -> Diagnosis:
    """What can be said without running anything."""
    about = mismatch.symptom.about
    if mismatch.symptom is Symptom.LOST_DIGITS and mismatch.source:
        return because(Cause.DOCUMENTED_TRADE, f"digits for speed, by {mismatch.source}")
    if mismatch.twin:
        return because(mismatch.twin, about.evidence, kind=about.kind)
    if about.cause is None:
        return because(Cause.NOT_DIAGNOSED, kind=about.kind)
    return because(about.cause, mismatch.source if mismatch.symptom.has(Sign.STOCK) else about.evidence)


def diagnose(subject: Subject, filled: FilledCase, mismatch: Mismatch) -> Diagnosis:
    if not filled.case.way or mismatch.symptom is Symptom.LIMITED:
        return _of_any_call(subject, filled, mismatch)
    plain = ProbeResult(Varied.CALL, "plain", _right_when_plain(subject, filled, mismatch))
    if plain.right:
        kind = unprobed(mismatch).kind
        cause = _WAYS[kind_of(filled.case.way)]
        found = because(cause, "right in a plain call", kind="value" if kind == "stability" else kind)
    else:
        found = _of_any_call(subject, filled, mismatch)
    return replace(found, probes=(plain, *found.probes))


def _of_any_call(subject: Subject, filled: FilledCase, mismatch: Mismatch) -> Diagnosis:
    match mismatch.symptom:
        case Symptom.BIAS:
            return because(Cause.STEADY_BIAS, mismatch.source)
        case Symptom.WRONG_SHAPE:
            seen = subject.observe(filled)
            return because(Cause.WRONG_SHAPE, convention=convention_of(subject, filled, seen, mismatch))
        case Symptom.RAISED if not filled.uniform and not filled.case.compute:
            return because(Cause.MIXED_DTYPES, "the forward pass accepts them")
        case Symptom.RAISED if filled.case.empty:
            return because(Cause.EMPTY_INPUT)
        case Symptom.LOST_DIGITS if not mismatch.source:
            if not np.isfinite(float(mismatch.got)):
                return because(Cause.NAN_OR_INF, "the textbook formula may break down here too")
            if abs(float(mismatch.want)) < 1e3 * filled.case.precision.tiny:
                return because(Cause.CANCELLATION, "or underflow; within what the textbook formula loses")
    if not mismatch.symptom.has(Sign.UNEXPLAINED):
        return unprobed(mismatch)
    if filled.case.derivative and (caveat := subject.observe(filled).caveat):
        return because(Cause.FIRST_DERIVATIVES_ONLY, caveat)
    if filled.random:  # a probe would meet another draw
        return _of_a_draw(filled, mismatch)
    assert mismatch.item is not None
    probes = _Probes(subject, filled, mismatch, mismatch.item)
    found = probes.diagnosis()
    return replace(found, probes=tuple(dict.fromkeys(probes.results)))


def _right_when_plain(subject: Subject, filled: FilledCase, mismatch: Mismatch) -> bool:
    """The plain call of one without gradients is the forward pass that records them."""
    call = replace(filled.call(subject.api), way="")
    if filled.case.way == NO_GRAD:
        floats = tuple(name for name, x in filled.case.tensors.items() if x.dtype in PRECISIONS)
        call = replace(call, differentiate=tuple(name for name in floats if name not in filled.op.constant))
    seen = subject.run(call)
    return bool(seen.outputs) and not verdict_of(filled, seen, care="quick").like(mismatch)


def _of_a_draw(filled: FilledCase, mismatch: Mismatch) -> Diagnosis:
    got, want = float(mismatch.got), float(mismatch.want)
    if mismatch.symptom in (Symptom.NON_FINITE, Symptom.WRONG_SPECIAL):
        return because(Cause.NAN_LOST) if np.isnan(want) else because(Cause.NAN_OR_INF)
    if filled.case.precision.double and abs(got - want) < 1e-5 * abs(want):
        return because(Cause.FLOAT32_PRECISION, _AS_SINGLE)
    shown = "the draw that the output shows" if mismatch.stage == "gradient" else "the nearest draw"
    return because(Cause.FITS_NO_DRAW, f"for {shown}")


class _Probes:
    def __init__(self, subject: Subject, filled: FilledCase, mismatch: Mismatch, item: Item) -> None:
        self.subject, self.filled, self.mismatch, self.item = subject, filled, mismatch, item
        self.case, self.precision = filled.case, filled.case.precision
        self.seen = subject.observe(filled)
        self.results: list[ProbeResult] = []

    def noted(self, varied: Varied, to: str, right: bool) -> bool:
        self.results.append(ProbeResult(varied, to, right))
        return right

    def diagnosis(self) -> Diagnosis:
        filled, item = self.filled, self.item
        if comes_and_goes(self.subject, filled, self.mismatch, item, self.seen):
            return because(Cause.NOT_REPEATABLE, "the same call gives different results")
        if any(spec.layout != CONTIGUOUS for spec in self.case.specs) and self.right_on(
            self.case.map(relaid), Varied.LAYOUT, CONTIGUOUS
        ):
            return because(Cause.MEMORY_LAYOUT, "right on contiguous tensors")
        if not np.isfinite(filled.inputs.sizes).all() or self.mismatch.symptom is Symptom.WRONG_SPECIAL:
            return self.special_value()
        if self.mismatch.symptom is Symptom.NON_FINITE:
            return self.non_finite()
        if filled.integer and self.right_on(
            self.case.cast(INTEGER, self.precision.name), Varied.DTYPE, self.precision.name
        ):
            return because(Cause.INTEGER_TRUNCATION, "right on the same values as floats")
        if follows_tf32(self.subject, filled, item):
            self.noted(Varied.CONVENTION, TF32_WORDS, True)
            return because(Cause.CONVENTION, convention=TF32_WORDS)
        if filled.op.program and filled.expectation.overflows:
            return because(Cause.OVERFLOW, "a step of the reference overflows too")
        if not self.precision.double and (wider := self.right_in()) and not self.same_at_zero():
            return self.rounding(f"right in {wider}")
        tame = all(
            explained_by(other, "textbook", seen, item) for other, seen in unit_probes(self.subject, self.filled)
        )
        self.noted(Varied.VALUES, "unit size", tame)
        if self.precision.double and not tame and (slight := self.slight_loss()):
            return slight
        if convention := convention_of(self.subject, filled, self.seen, self.mismatch):
            self.noted(Varied.CONVENTION, convention, True)
            return because(Cause.CONVENTION, convention=convention)
        if tame and self.precision.double and self.as_good_as_float32():
            return because(Cause.CANCELLATION, _ON_UNIT_VALUES)
        if self.at_tie_or_kink():
            return because(Cause.TIE_OR_KINK, "not a subgradient")
        if not filled.op.certified and (evidence := self.shrinks_with_precision(tame)):
            return because(Cause.CANCELLATION, evidence)
        if tame:
            return because(Cause.WRONG_FOR_SOME_VALUES, _ON_UNIT_VALUES)
        if self.right_when_small():
            return because(Cause.WRONG_AT_THIS_SIZE, "right on smaller tensors")
        return because(Cause.WRONG_FORMULA)

    def shrinks_with_precision(self, tame: bool) -> str:
        """A user's reference may be far more careful than the usual formula, whose loss no dtype then makes up for."""
        if self.precision.double:
            errors = (
                error.max(initial=0) <= 1e-11 * np.abs(want).max(initial=0) for error, _, want in self.unit_errors()
            )
            return "nearly right on values of unit size" if not tame and all(errors) else ""
        wide = FilledCase(self.filled.op, widened(self.case, DOUBLE))
        got, want = self.filled.results(self.subject.observe(wide)).get(self.item), float(self.mismatch.want)
        if got is None or got.values.shape != self.filled.expectation.want[self.item].shape:
            return ""
        nearer = abs(got.values[self.mismatch.index] - want) < abs(float(self.mismatch.got) - want) / 100
        return f"far nearer in {DOUBLE.name}" if nearer else ""

    def right_when_small(self) -> bool:
        long = any(length >= _LONG_AXIS for spec in self.case.tensors.values() for length in spec.shape)
        if not long or (small := capped(self.filled.op, self.case, _SHORT_AXIS, _LONG_AXIS)) is None:
            return False
        return self.noted(
            Varied.SIZE, "short axes", explained_by(small, "textbook", self.subject.observe(small), self.item)
        )

    def gives_it(self, seen: Observation) -> bool:
        """Whether the mismatch's element has about the same wrong value in this observation."""
        tensor = self.filled.results(seen).get(self.item)
        if tensor is None or tensor.values.shape != self.filled.expectation.want[self.item].shape:
            return False
        got = float(np.real(tensor.values[self.mismatch.index]))
        return bool(np.isclose(got, float(self.mismatch.got), 0.01, self.mismatch.allowed, equal_nan=True))

    def same_at_zero(self) -> bool:
        """Whether subnormal input is flushed, and so meets a fault at 0 that a wider dtype has too."""
        tiny, floats = self.precision.tiny, self.filled.inputs.floats
        if self.precision.short_range or not any(((x != 0) & (np.abs(x) < tiny)).any() for x in floats.values()):
            return False
        wide = FilledCase(self.filled.op, widened(self.case, DOUBLE, least=tiny))
        seen = self.subject.observe(wide)
        return self.gives_it(seen) and not explained_by(wide, "textbook", seen, self.item)

    def special_value(self) -> Diagnosis:
        got, want = float(self.mismatch.got), float(self.mismatch.want)
        if np.isnan(want):
            return because(Cause.NAN_LOST)
        if np.isnan(self.filled.inputs.sizes).any():
            return because(Cause.NAN_SPREADS, "this element does not depend on the NaN")
        return because(Cause.INFINITE_INPUT, kind="stability" if np.isnan(got) else "value")

    def non_finite(self) -> Diagnosis:
        if self.mismatch.major and (wider := self.right_in()):
            return because(Cause.OVERFLOW if self.overflowing() else Cause.NAN_OR_INF, f"right in {wider}")
        if self.masked():
            return because(Cause.MASKING, "masked logits spoil elements that have an answer")
        # What float64 does not cure is an overflow only if exp overflows there too.
        possible = not self.mismatch.major or self.filled.inputs.sizes.max() > np.log(DOUBLE.largest)
        return because(Cause.OVERFLOW if possible and self.overflowing() else Cause.NAN_OR_INF)

    def masked(self) -> bool:
        masks = (x for name, x in self.filled.inputs.tensors.items() if name in self.filled.op.logits)
        return any(np.any(x == (0 if x.dtype.kind == "b" else -np.inf)) for x in masks)

    def rounding(self, evidence: str) -> Diagnosis:
        wrong = self.mismatch
        if wrong.major and wrong.stage == "gradient" and self.filled.op.ties and (wrong.got == 0) != (wrong.want == 0):
            return because(Cause.TIE_OR_KINK, f"elements that are only close count as tied; {evidence}")
        narrow = self.precision.narrow and explained_by(self.filled, "narrow", self.seen, self.item)
        if self.overflowing(squares=False) and (not narrow or self.mismatch.got == 0):
            return because(Cause.OVERFLOW, evidence)
        if narrow and self.longest_sum() >= 16:
            return because(Cause.NARROW_ACCUMULATOR, evidence)
        if not self.plainly_wrong():
            return because(Cause.CANCELLATION, evidence)
        return because(Cause.WRONG_IN_THIS_DTYPE, evidence)

    def longest_sum(self) -> int:
        return max(spec.size for spec in self.case.specs)

    def overflowing(self, squares: bool = True) -> bool:
        """Whether a step of a standard algorithm, or else an input's cube or exp, is beyond the dtype."""
        self.filled.bounds.at(self.item, "narrow", 1)
        largest, size = self.precision.largest, float(self.filled.inputs.sizes.max(initial=0))
        return self.filled.bounds.peak > largest or (squares and size > min(np.cbrt(largest), np.log(largest)))

    def at_tie_or_kink(self) -> bool:
        answer = self.filled.expectation.answers[self.item]
        choice = answer.high[self.mismatch.index] - answer.low[self.mismatch.index]
        wide = choice > max(self.mismatch.allowed, abs(float(self.mismatch.got) - float(self.mismatch.want)) / 1000)
        wide &= self.filled.op.certified or bool(
            self.filled.op.program
        )  # or the choice may be only the error bar of finite differences
        return self.mismatch.symptom is Symptom.WRONG_TOTAL or (self.mismatch.stage != "forward" and bool(wide))

    def as_good_as_float32(self) -> bool:
        return explained_by(self.filled.in_single, "textbook", self.seen, self.item)

    def slight_loss(self) -> Diagnosis | None:
        """For float64 that is off on values of unit size too, but by no more than float32 would be.

        A case that is barely past its bound says little, so then those values decide.
        """
        if not self.as_good_as_float32():
            return None
        excess = self.mismatch.excess
        if excess <= 100:
            verdicts = (
                verdict_of(filled, seen, care="quick") for filled, seen in unit_probes(self.subject, self.filled)
            )
            excess = max(
                [excess, *(m.excess for v in verdicts for m in v.mismatches if m.symptom is Symptom.WRONG_NUMBER)]
            )
            if excess > SINGLE.eps / self.precision.eps:
                return None
        # A rounded constant spoils many plain elements, or some by far. Cancellation spoils a few, and most mildly.
        sparse = (_few_and_mild(*errors) for errors in self.unit_errors())  # blind to the total of tied elements
        if self.mismatch.excess > 100 and self.mismatch.symptom is not Symptom.WRONG_TOTAL and all(sparse):
            return because(Cause.CANCELLATION, "nearly right on values of unit size")
        if excess > 100:
            return because(Cause.FLOAT32_PRECISION, _AS_SINGLE)
        return because(Cause.CANCELLATION, "only the last digits are lost")

    def right_on(self, case: Case, varied: Varied, to: str) -> bool:
        """Whether a case with the same values comes out right, by this case's bounds."""
        seen = self.subject.observe(FilledCase(self.filled.op, case))
        return self.noted(varied, to, explained_by(self.filled, "textbook", seen, self.item))

    def right_in(self) -> str | None:
        """The narrowest wider dtype in which the same values come out right."""
        fits_single = self.precision.short_range or (self.precision.narrow and self.filled.expectation.ordinary)
        wider = (SINGLE, DOUBLE) if fits_single else () if self.precision.double else (DOUBLE,)
        return next((p.name for p in wider if self.right_on(widened(self.case, p), Varied.DTYPE, p.name)), None)

    def plainly_wrong(self) -> bool:
        """Whether on values of unit size many elements are wrong, or one by far. Cancellation hits a few, mildly."""
        return all(
            (error > bound).mean() >= 0.1 or (error[error > bound] > np.abs(want).max() / 10).any()
            for error, bound, want in self.unit_errors()
        )

    def unit_errors(self) -> Iterator[tuple[Values, Values, Values]]:
        """Each element's error, bound and true value."""
        for filled, seen in unit_probes(self.subject, self.filled):
            got, answer = filled.results(seen).get(self.item), filled.expectation.answers[self.item]
            if got is not None and got.values.shape == answer.want.shape:
                yield (
                    answer.distance(got.values, self.precision),
                    filled.bounds.at(self.item, "textbook", 4),
                    answer.want,
                )


def _few_and_mild(error: Values, bound: Values, want: Values) -> bool:
    wrong = error > bound
    return bool(wrong.mean() < 0.1 and 2 * (error > 100 * bound).sum() <= wrong.sum())

"""Name a mismatch's cause, and so its kind, by probing: with other layouts, dtypes, values and conventions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .adapters.call import Observation
from .cases.case import CONTIGUOUS, NO_GRAD, Case, TensorSpec
from .cases.catalogue import Item
from .cases.dtypes import INTEGER, PRECISIONS, Values, round_to
from .cases.recipes import literal
from .judge import Judge
from .redrawing import redrawn, shortened
from .rivals import convention_of
from .subject import Subject
from .verdict import Mismatch


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    cause: str
    evidence: str = ""
    convention: str | None = None


# The symptoms that are their own diagnosis.
PLAIN = {
    "raised": Diagnosis("error", "exception"),
    "crashed": Diagnosis("error", "crash"),
    "hung": Diagnosis("error", "hang"),
    "lost": Diagnosis("error", "no longer supported"),
    "changed": Diagnosis("stability", "input changed"),
    "unrepeatable": Diagnosis("stability", "not repeatable", "the same call gave both"),
    "dtype": Diagnosis("dtype", "wrong dtype"),
    "truncated": Diagnosis("dtype", "integer truncation"),
    "shape": Diagnosis("value", "wrong shape"),
    "missing": Diagnosis("value", "missing gradient"),
    "rate": Diagnosis("value", "wrong rate", "by chance less than once in 1e12"),
    "same draw": Diagnosis("value", "same draw", "by chance less than once in 1e12"),
    "bias": Diagnosis("value", "steady bias"),
    "digits": Diagnosis("stability", "cancellation", "within what the textbook formula loses"),
    "vanished": Diagnosis("stability", "all zeros", "each true value is subnormal, but their total is large"),
    "narrowed": Diagnosis("dtype", "default settings", "Keras keeps float64 only if KERAS_X64_MODE says so"),
    "inferred": Diagnosis("stability", "wrongly inferred"),
    "uninferred": Diagnosis("stability", "cannot be inferred", "the real call works"),
    "unknown": Diagnosis("stability", "shape not inferred"),
    "overinferred": Diagnosis("stability", "wrongly inferred"),
    "weak": Diagnosis("stability", "weak type", "it takes the dtype of whatever it meets next"),
    "retraced": Diagnosis("stability", "retracing"),
    "state": Diagnosis("stability", "state changes dtype", "the next step gets other types"),
    "misplaced": Diagnosis("error", "wrong device"),
    # The cause of these is what sets the subject apart from its twin.
    "refuses": Diagnosis("error", ""),
    "accepts": Diagnosis("error", ""),
    "unlike": Diagnosis("dtype", ""),
    "disagrees": Diagnosis("value", "", "the reference agrees with the compiled result"),
}


WAY_CAUSES = {
    NO_GRAD: "without gradients",
    "backward_twice": "second backward pass",
    "inplace_output": "output changed in place",
    "vmap": "vmap",
    "vmap_last": "vmap",
}
BY_SIZE = "wrong at this size"
UNDIAGNOSED = "not diagnosed"
UNPROMISED = "first derivatives only"
# A formula that is not the op's. Which of these the probes find depends on the case, so shrinking may mix them.
FORMULA = ("wrong formula", "wrong for some values", "convention", BY_SIZE)
# These are told apart by the values' sizes, where other elements can mislead. The shrunk case has the last word.
SOFT = ("overflow", "cancellation", "wrong in this dtype", "wrong for some values")
# No wider dtype bears this one out, so a shrunk case that is as wrong on small values refutes it.
GUESSED_OVERFLOW = Diagnosis("stability", "overflow")


def unprobed(mismatch: Mismatch) -> Diagnosis:
    """What can be said without running anything."""
    if mismatch.symptom == "digits" and mismatch.source:
        return Diagnosis("stability", "documented trade", f"digits for speed, by {mismatch.source}")
    if mismatch.symptom in PLAIN and not PLAIN[mismatch.symptom].cause:
        return replace(PLAIN[mismatch.symptom], cause=mismatch.source)
    if mismatch.symptom == "narrowed" and not isinstance(mismatch.got, str):
        return replace(PLAIN["narrowed"], kind="value", cause="float32 precision")
    kind = "stability" if mismatch.symptom == "non-finite" else "value"
    return PLAIN.get(mismatch.symptom, Diagnosis(kind, UNDIAGNOSED))


def diagnose(subject: Subject, judge: Judge, mismatch: Mismatch) -> Diagnosis:
    if judge.case.way and _right_when_plain(subject, judge, mismatch):
        kind = unprobed(mismatch).kind
        return Diagnosis("value" if kind == "stability" else kind, WAY_CAUSES[judge.case.way], "right in a plain call")
    if mismatch.symptom == "bias":
        return replace(PLAIN["bias"], evidence=mismatch.source)
    if mismatch.symptom == "shape":
        seen = subject.observe(judge)
        return replace(PLAIN["shape"], convention=convention_of(subject, judge, seen, mismatch))
    if mismatch.symptom == "raised" and not judge.uniform and not judge.case.compute:
        return Diagnosis("error", "mixed dtypes", "the forward pass accepts them")
    if mismatch.symptom == "raised" and judge.case.empty:
        return Diagnosis("error", "empty input")
    if mismatch.symptom == "digits" and mismatch.source:
        return unprobed(mismatch)
    if mismatch.symptom == "digits" and not np.isfinite(float(mismatch.got)):
        return Diagnosis("stability", "NaN or inf", "the textbook formula may break down here too")
    if mismatch.symptom == "digits" and abs(float(mismatch.want)) < 1e3 * judge.case.precision.tiny:
        return Diagnosis("stability", "cancellation", "or underflow; within what the textbook formula loses")
    if mismatch.symptom in PLAIN:
        return unprobed(mismatch)
    if judge.case.derivative and (caveat := subject.observe(judge).caveat):
        return Diagnosis("value", UNPROMISED, caveat)
    if judge.op.draws(judge.case.options):  # a probe would meet another draw
        return _of_a_draw(judge, mismatch)
    assert mismatch.item is not None
    return _Probes(subject, judge, mismatch, mismatch.item).diagnosis()


def _right_when_plain(subject: Subject, judge: Judge, mismatch: Mismatch) -> bool:
    """The plain call of one without gradients is the forward pass that records them."""
    call = replace(judge.expectation.call(subject.api), way="")
    if judge.case.way == NO_GRAD:
        floats = tuple(name for name, x in judge.case.tensors.items() if x.dtype in PRECISIONS)
        call = replace(call, differentiate=tuple(name for name in floats if name not in judge.op.constant))
    seen = subject.run(call)
    return bool(seen.outputs) and not judge.verdict(seen, care="quick").like(mismatch)


def _of_a_draw(judge: Judge, mismatch: Mismatch) -> Diagnosis:
    got, want = float(mismatch.got), float(mismatch.want)
    if mismatch.symptom in ("non-finite", "special"):
        return Diagnosis("value", "NaN lost") if np.isnan(want) else Diagnosis("stability", "NaN or inf")
    if judge.case.precision.name == "float64" and abs(got - want) < 1e-5 * abs(want):
        return Diagnosis("value", "float32 precision", "float64 that is only as accurate as float32")
    shown = "the draw that the output shows" if mismatch.stage == "gradient" else "the nearest draw"
    return Diagnosis("value", "fits no draw", f"for {shown}")


class _Probes:
    def __init__(self, subject: Subject, judge: Judge, mismatch: Mismatch, item: Item) -> None:
        self.subject, self.judge, self.mismatch, self.item = subject, judge, mismatch, item
        self.case, self.precision = judge.case, judge.case.precision
        self.seen = subject.observe(judge)

    def diagnosis(self) -> Diagnosis:
        judge, item = self.judge, self.item
        if not self.repeats():
            return Diagnosis("stability", "not repeatable", "the same call gives different results")
        if any(spec.layout != CONTIGUOUS for spec in self.case.specs) and self.right_on(self.case.map(_contiguous)):
            return Diagnosis("stability", "memory layout", "right on contiguous tensors")
        if not np.isfinite(judge.expectation.sizes).all() or self.mismatch.symptom == "special":
            return self.special_value()
        if self.mismatch.symptom == "non-finite":
            return self.non_finite()
        if judge.integer and self.right_on(self.case.cast(INTEGER, self.precision.name)):
            return Diagnosis("dtype", "integer truncation", "right on the same values as floats")
        if self.precision.name != "float64" and (wider := self.right_in()) and not self.same_at_zero():
            return self.rounding(f"right in {wider}")
        tame = all(other.explained_by("textbook", seen, item) for other, seen in self.tame_trials())
        if self.precision.name == "float64" and not tame and (slight := self.slight_loss()):
            return slight
        if convention := convention_of(self.subject, judge, self.seen, self.mismatch):
            return Diagnosis("value", "convention", convention=convention)
        if tame and self.precision.name == "float64" and self.as_good_as_float32():
            return Diagnosis("stability", "cancellation", "right on values of unit size")
        if self.at_tie_or_kink():
            return Diagnosis("value", "tie or kink", "not a subgradient")
        if tame:
            return Diagnosis("value", "wrong for some values", "right on values of unit size")
        if self.right_when_small():
            return Diagnosis("value", BY_SIZE, "right on smaller tensors")
        return Diagnosis("value", "wrong formula")

    def right_when_small(self) -> bool:
        if (case := shortened(self.judge)) is None:
            return False
        small = Judge(self.judge.op, case)
        return small.explained_by("textbook", self.subject.observe(small), self.item)

    def repeats(self) -> bool:
        """Memory that is read before it is written may hold the same twice in a row, so the first result counts too."""
        if self.judge.explained_by("textbook", self.seen, self.item):
            return False
        if self.mismatch.symptom != "total" and not self.gives_it(self.seen):
            return False
        return not self.judge.difference(self.seen, self.subject.observe(self.judge), self.item)

    def gives_it(self, seen: Observation) -> bool:
        """Whether the mismatch's element has about the same wrong value in this observation."""
        tensor = self.judge.results(seen).get(self.item)
        if tensor is None or tensor.values.shape != self.judge.expectation.want[self.item].shape:
            return False
        got = float(np.real(tensor.values[self.mismatch.index]))
        return bool(np.isclose(got, float(self.mismatch.got), 0.01, self.mismatch.allowed, equal_nan=True))

    def same_at_zero(self) -> bool:
        """Whether subnormal input is flushed, and so meets a fault at 0 that a wider dtype has too."""
        tiny, floats = self.precision.tiny, self.judge.expectation.floats
        if self.precision.name == "float16" or not any(((x != 0) & (np.abs(x) < tiny)).any() for x in floats.values()):
            return False
        wide = Judge(self.judge.op, replace(self.case, compute="").map(partial(_widened, "float64", least=tiny)))
        seen = self.subject.observe(wide)
        return self.gives_it(seen) and not wide.explained_by("textbook", seen, self.item)

    def special_value(self) -> Diagnosis:
        got, want = float(self.mismatch.got), float(self.mismatch.want)
        if np.isnan(want):
            return Diagnosis("value", "NaN lost")
        if np.isnan(self.judge.expectation.sizes).any():
            return Diagnosis("stability", "NaN spreads", "this element does not depend on the NaN")
        return Diagnosis("stability" if np.isnan(got) else "value", "infinite input")

    def non_finite(self) -> Diagnosis:
        if self.mismatch.major and (wider := self.right_in()):
            return Diagnosis("stability", "overflow" if self.overflowing() else "NaN or inf", f"right in {wider}")
        if self.masked():
            return Diagnosis("stability", "masking", "masked logits spoil elements that have an answer")
        # What float64 does not cure is an overflow only if exp overflows there too.
        possible = not self.mismatch.major or self.judge.expectation.sizes.max() > np.log(PRECISIONS["float64"].largest)
        return Diagnosis("stability", "overflow" if possible and self.overflowing() else "NaN or inf")

    def masked(self) -> bool:
        masks = (x for name, x in self.judge.expectation.tensors.items() if name in self.judge.op.logits)
        return any(np.any(x == (0 if x.dtype.kind == "b" else -np.inf)) for x in masks)

    def rounding(self, evidence: str) -> Diagnosis:
        wrong = self.mismatch
        if wrong.major and wrong.stage == "gradient" and self.judge.op.ties and (wrong.got == 0) != (wrong.want == 0):
            return Diagnosis("value", "tie or kink", f"elements that are only close count as tied; {evidence}")
        narrow = self.precision.narrow and self.judge.explained_by("narrow", self.seen, self.item)
        if self.overflowing(squares=False) and (not narrow or self.mismatch.got == 0):
            return Diagnosis("stability", "overflow", evidence)
        if narrow and self.longest_sum() >= 16:
            return Diagnosis("stability", "narrow accumulator", evidence)
        if not self.plainly_wrong():
            return Diagnosis("stability", "cancellation", evidence)
        return Diagnosis("value", "wrong in this dtype", evidence)

    def longest_sum(self) -> int:
        return max(spec.size for spec in self.case.specs)

    def overflowing(self, squares: bool = True) -> bool:
        """Whether a step of a standard algorithm, or else an input's cube or exp, is beyond the dtype."""
        self.judge.bounds.at(self.item, "narrow", 1)
        largest, size = self.precision.largest, float(self.judge.expectation.sizes.max(initial=0))
        return self.judge.bounds.peak > largest or (squares and size > min(np.cbrt(largest), np.log(largest)))

    def at_tie_or_kink(self) -> bool:
        answer = self.judge.expectation.answers[self.item]
        choice = answer.high[self.mismatch.index] - answer.low[self.mismatch.index]
        wide = choice > max(self.mismatch.allowed, abs(float(self.mismatch.got) - float(self.mismatch.want)) / 1000)
        wide &= self.judge.op.certified  # or the choice may be only the error bar of finite differences
        return self.mismatch.symptom == "total" or (self.mismatch.stage != "forward" and bool(wide))

    def as_good_as_float32(self) -> bool:
        return Judge(self.judge.op, self.case, PRECISIONS["float32"]).explained_by("textbook", self.seen, self.item)

    def slight_loss(self) -> Diagnosis | None:
        """For float64 that is off on values of unit size too, but by no more than float32 would be.

        A case that is barely past its bound says little, so then those values decide.
        """
        if not self.as_good_as_float32():
            return None
        excess = self.mismatch.excess
        if excess <= 100:
            verdicts = (judge.verdict(seen, care="quick") for judge, seen in self.tame_trials())
            excess = max([excess, *(m.excess for v in verdicts for m in v.mismatches if m.symptom == "number")])
            if excess > PRECISIONS["float32"].eps / self.precision.eps:
                return None
        # A rounded constant spoils many plain elements, or some by far. Cancellation spoils a few, and most mildly.
        sparse = (_few_and_mild(*errors) for errors in self.tame_errors())  # blind to the total of tied elements
        if self.mismatch.excess > 100 and self.mismatch.symptom != "total" and all(sparse):
            return Diagnosis("stability", "cancellation", "nearly right on values of unit size")
        if excess > 100:
            return Diagnosis("value", "float32 precision", "float64 that is only as accurate as float32")
        return Diagnosis("stability", "cancellation", "only the last digits are lost")

    def right_on(self, case: Case) -> bool:
        """Whether a case with the same values comes out right, by this case's bounds."""
        return self.judge.explained_by("textbook", self.subject.observe(Judge(self.judge.op, case)), self.item)

    def right_in(self) -> str | None:
        """The narrowest wider dtype in which the same values come out right."""
        fits_single = self.precision.name == "float16" or (self.precision.narrow and self.judge.expectation.ordinary)
        wider = ["float32"] * fits_single + ["float64"] * (self.precision.name != "float64")
        case = replace(self.case, compute="")
        return next((dtype for dtype in wider if self.right_on(case.map(partial(_widened, dtype)))), None)

    def plainly_wrong(self) -> bool:
        """Whether on values of unit size many elements are wrong, or one by far. Cancellation hits a few, mildly."""
        return all(
            (error > bound).mean() >= 0.1 or (error[error > bound] > np.abs(want).max() / 10).any()
            for error, bound, want in self.tame_errors()
        )

    def tame_errors(self) -> Iterator[tuple[Values, Values, Values]]:
        """Each element's error, bound and true value."""
        for judge, seen in self.tame_trials():
            got, answer = judge.results(seen).get(self.item), judge.expectation.answers[self.item]
            if got is not None and got.values.shape == answer.want.shape:
                yield (
                    answer.distance(got.values, self.precision),
                    judge.bounds.at(self.item, "textbook", 4),
                    answer.want,
                )

    def tame_trials(self) -> Iterator[tuple[Judge, Observation]]:
        """The same call on values of unit size."""
        for seed in range(1 if self.case.size > 200 else 4):  # enough elements to have met every branch
            judge = Judge(self.judge.op, redrawn(self.judge, (-1) ** seed, seed))
            yield judge, self.subject.observe(judge)


def _few_and_mild(error: Values, bound: Values, want: Values) -> bool:
    wrong = error > bound
    return bool(wrong.mean() < 0.1 and 2 * (error > 100 * bound).sum() <= wrong.sum())


def _widened(dtype: str, spec: TensorSpec, least: float = 0.0) -> TensorSpec:
    """Values below `least` are flushed."""
    if spec.dtype not in PRECISIONS:
        return spec
    values = spec.values()
    return replace(spec, dtype=dtype, recipe=literal(np.where(np.abs(values) < least, np.zeros_like(values), values)))


def _contiguous(spec: TensorSpec) -> TensorSpec:
    recipe = literal(round_to(spec.values(), "float64")) if spec.layout == "broadcast" else spec.recipe
    return replace(spec, recipe=recipe, layout=CONTIGUOUS)

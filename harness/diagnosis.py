"""Name a mismatch's cause, and so its kind, by probing: with other layouts, dtypes, values and conventions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .adapters.call import Observation
from .cases.case import CONTIGUOUS, Case, TensorSpec
from .cases.catalogue import OPS, Convention, Item
from .cases.dtypes import PRECISIONS, round_to
from .cases.recipes import Recipe, literal
from .judge import Judge, Mismatch, difference
from .reference.definition import REQUIRED
from .subject import Subject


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
    "changed": Diagnosis("stability", "input changed"),
    "unrepeatable": Diagnosis("stability", "not repeatable", "the same call gave both"),
    "dtype": Diagnosis("dtype", "wrong dtype"),
    "truncated": Diagnosis("dtype", "integer truncation"),
    "shape": Diagnosis("value", "wrong shape"),
    "missing": Diagnosis("value", "missing gradient"),
    "digits": Diagnosis("stability", "cancellation", "within what the textbook formula loses"),
}


def unprobed(mismatch: Mismatch) -> Diagnosis:
    """What can be said without running anything."""
    kind = "stability" if mismatch.symptom == "non-finite" else "value"
    return PLAIN.get(mismatch.symptom, Diagnosis(kind, "not diagnosed"))


def diagnose(subject: Subject, judge: Judge, mismatch: Mismatch) -> Diagnosis:
    if mismatch.symptom == "shape":
        seen = subject.observe(judge)
        return replace(PLAIN["shape"], convention=_convention(judge, seen, 0))
    if mismatch.symptom == "raised" and not judge.uniform:
        return Diagnosis("error", "mixed dtypes", "the forward pass accepts them")
    if mismatch.symptom == "raised" and not all(spec.size for spec in judge.case.specs):
        return Diagnosis("error", "empty input")
    if mismatch.symptom == "digits" and abs(float(mismatch.want)) < 1e3 * judge.case.precision.tiny:
        return Diagnosis("stability", "cancellation", "or underflow; within what the textbook formula loses")
    if mismatch.symptom in PLAIN:
        return PLAIN[mismatch.symptom]
    assert mismatch.item is not None
    return _Probes(subject, judge, mismatch, mismatch.item).diagnosis()


class _Probes:
    def __init__(self, subject: Subject, judge: Judge, mismatch: Mismatch, item: Item) -> None:
        self.subject, self.judge, self.mismatch, self.item = subject, judge, mismatch, item
        self.case, self.precision = judge.case, judge.case.precision
        self.seen = subject.observe(judge)

    def diagnosis(self) -> Diagnosis:
        judge, item = self.judge, self.item
        if judge.explained_by("textbook", self.seen, item) or difference(self.seen, self.subject.observe(judge)):
            return Diagnosis("stability", "not repeatable", "the same call gives different results")
        if any(spec.layout != CONTIGUOUS for spec in self.case.specs) and self.right_on(self.case.map(_contiguous)):
            return Diagnosis("stability", "memory layout", "right on contiguous tensors")
        if not np.isfinite(judge.expectation.sizes).all() or self.mismatch.symptom == "special":
            return self.special_value()
        if self.mismatch.symptom == "non-finite":
            return self.non_finite()
        tame = self.right_on_tame_values()
        if self.precision.name == "float64" and self.single_precision(tame):
            return Diagnosis("value", "float32 precision", "float64 that is only as accurate as float32")
        convention = _convention(judge, self.seen, item)
        if self.precision.name != "float64" and (wider := self.right_in()):
            return self.rounding(f"right in {wider}", tame)
        if convention:
            return Diagnosis("value", "convention", convention=convention)
        if tame and self.precision.name == "float64" and self.as_good_as_float32():
            return Diagnosis("stability", "cancellation", "right on values of unit size")
        if self.at_tie_or_kink():
            return Diagnosis("value", "tie or kink", "not a subgradient")
        if tame:
            return Diagnosis("value", "wrong for some values", "right on values of unit size")
        return Diagnosis("value", "wrong formula")

    def special_value(self) -> Diagnosis:
        got, want = float(self.mismatch.got), float(self.mismatch.want)
        if np.isnan(want):
            return Diagnosis("value", "NaN lost")
        if np.isnan(self.judge.expectation.sizes).any():
            return Diagnosis("stability", "NaN spreads", "this element does not depend on the NaN")
        return Diagnosis("stability" if np.isnan(got) else "value", "infinite input")

    def non_finite(self) -> Diagnosis:
        if wider := self.right_in():
            return Diagnosis("stability", "overflow" if self.overflowing() else "NaN or inf", f"right in {wider}")
        if self.overflowing():
            return Diagnosis("stability", "overflow")
        if any(np.isinf(x).any() or x.dtype == bool for x in self.judge.expectation.tensors.values()):
            return Diagnosis("stability", "masking", "masked logits spoil elements that have an answer")
        return Diagnosis("stability", "NaN or inf")

    def rounding(self, evidence: str, tame: bool) -> Diagnosis:
        narrow = self.precision.narrow and self.judge.explained_by("narrow", self.seen, self.item)
        if self.overflowing(squares=False) and (not narrow or self.mismatch.got == 0):
            return Diagnosis("stability", "overflow", evidence)
        if narrow and self.longest_sum() >= 16:
            return Diagnosis("stability", "narrow accumulator", evidence)
        if tame:
            return Diagnosis("stability", "cancellation", evidence)
        return Diagnosis("value", "wrong in this dtype", evidence)

    def longest_sum(self) -> int:
        return max(spec.size for spec in self.case.specs)

    def overflowing(self, squares: bool = True) -> bool:
        """Whether a step of a standard algorithm, or else an input's cube or exp, is beyond the dtype."""
        self.judge.bounds.at(self.item, "narrow", 1)
        largest, size = self.precision.largest, float(self.judge.expectation.sizes.max())
        return self.judge.bounds.peak > largest or (squares and size > min(np.cbrt(largest), np.log(largest)))

    def at_tie_or_kink(self) -> bool:
        answer = self.judge.expectation.answers[self.item]
        return self.mismatch.symptom == "total" or answer.low[self.mismatch.index] != answer.high[self.mismatch.index]

    def as_good_as_float32(self) -> bool:
        return Judge(self.judge.op, self.case, PRECISIONS["float32"]).explained_by("textbook", self.seen, self.item)

    def single_precision(self, tame: bool) -> bool:
        """A float32 step shows on any values, where cancellation needs awkward ones."""
        return not tame and self.mismatch.excess > 100 and self.as_good_as_float32()

    def right_on(self, case: Case) -> bool:
        """Whether a case with the same values comes out right, by this case's bounds."""
        return self.judge.explained_by("textbook", self.subject.observe(Judge(self.judge.op, case)), self.item)

    def right_in(self) -> str | None:
        """The narrowest wider dtype in which the same values come out right."""
        fits_single = self.precision.name == "float16" or (self.precision.narrow and self.judge.expectation.ordinary)
        wider = "float32" if fits_single else "float64"

        def widened(spec: TensorSpec) -> TensorSpec:
            return replace(spec, dtype=wider, recipe=literal(spec.values())) if spec.dtype in PRECISIONS else spec

        return wider if wider != self.precision.name and self.right_on(self.case.map(widened)) else None

    def right_on_tame_values(self) -> bool:
        """The same signature, so no new compilation, with unit values that keep to each tensor's sign."""
        for seed in range(4):
            seeds = iter(range(seed * 100, seed * 100 + 100))

            def tamed(spec: TensorSpec, name: str = "", seeds: Iterator[int] = seeds) -> TensorSpec:
                if spec.dtype not in PRECISIONS or name in self.judge.op.constant:
                    return spec
                return replace(spec, recipe=Recipe("normal", (0, 1), next(seeds)))

            tensors = {name: tamed(spec, name) for name, spec in self.case.tensors.items()}
            cotangents = tuple(spec and tamed(spec) for spec in self.case.cotangents)
            judge = Judge(self.judge.op, replace(self.case, tensors=tensors, cotangents=cotangents))
            if not judge.explained_by("textbook", self.subject.observe(judge), self.item):
                return False
            if self.case.size > 200:  # enough elements to have met every branch
                break
        return True


def _convention(judge: Judge, seen: Observation, item: Item) -> str | None:
    """Another definition under which the whole observation is right: a known one, or an option left unread."""
    op, options = judge.op, judge.expectation.options
    unread = [
        Convention({name: not value if isinstance(value, bool) else default})
        for name, value in options.items()
        if (default := op.definition.options[name]) is not REQUIRED and (value != default or isinstance(value, bool))
    ]
    for convention in (*op.conventions(options), *unread):
        other = OPS[convention.op] if convention.op else op
        changed = {
            k: v for k, v in {**judge.case.options, **convention.options}.items() if k in other.definition.options
        }
        case = replace(judge.case, op=other.name, options=changed)
        try:
            rival = Judge(other, case)
        except ValueError:
            continue
        if rival.explained_by("textbook", seen, item) and not any(
            m.symptom in ("number", "shape") for m in rival.verdict(seen, thorough=False).mismatches
        ):
            return str(convention)
    return None


def _contiguous(spec: TensorSpec) -> TensorSpec:
    recipe = literal(round_to(spec.values(), "float64")) if spec.layout == "broadcast" else spec.recipe
    return replace(spec, recipe=recipe, layout=CONTIGUOUS)

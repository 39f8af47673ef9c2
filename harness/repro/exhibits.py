"""For each new witness: every target's answer on its case, and its script."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from layerdiff import deadline
from layerdiff.adapters.call import Observation, Tensor
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.explain.messages import got_and_want, number, result_name, true_value
from layerdiff.explain.scene import Scene
from layerdiff.judge.expectation import Answer
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.grading import LOST_DIGITS
from layerdiff.judge.judging import as_seen, verdict_of
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.trials import LADDER, rungs
from layerdiff.judge.verdict import Mismatch, Verdict
from layerdiff.reports.model.exhibit import Exhibit, Key, Reply
from layerdiff.reports.model.text import one_line
from layerdiff.repro.script import bug_script
from layerdiff.search.accuracy import distance, last_place, ulps
from layerdiff.targets.subject import Subject

from .attempts import Attempt, Diagnosed

SHOWN = 6  # elements
LONGEST_SCRIPT = 12_000  # characters. A longer one spells out a large tensor, and is left to `repro --script`

_PARSING = threading.Lock()  # a script is cut from source, which two threads cannot parse at once in Python 3.11


class _Heard(NamedTuple):
    """What a subject made of a case. It has no verdict if it was not asked."""

    subject: Subject
    verdict: Verdict | None = None
    seen: Observation | None = None


@dataclass
class Panel:
    """Asks a run's targets about the witnesses of one job.

    Every target is asked about the witness that leads a major defect. Beyond those, a target that compiles takes only
    so many new signatures: up to `majors` for major witnesses, and `minors` for the others. The counts never depend on
    the clock, except through the deadline.
    """

    subjects: Callable[[str], Sequence[Subject]]  # of an op, target by target
    majors: float
    minors: float
    patient: bool = True  # whether there is time for a C++ compiler
    _compiled: set[Hashable] = field(default_factory=set)
    _spent: dict[tuple[str, bool], int] = field(default_factory=dict)

    def exhibits(self, scenes: Mapping[Key, Scene], leads: Container[Key] = ()) -> Iterator[Exhibit]:
        self._compiled |= {_signature(scene.subject, scene.filled.case) for scene in scenes.values()}
        for key in sorted(scenes, key=lambda key: (key not in leads, not scenes[key].mismatch.major, key)):
            scene = scenes[key]
            own = _Heard(scene.subject, Verdict("failed", (scene.mismatch,)), scene.seen)
            yield _exhibit(scene, [own, *self._others(scene, key in leads)])

    def _others(self, scene: Scene, leads: bool) -> Iterator[_Heard]:
        filled, own = scene.filled, scene.subject
        for subject in self.subjects(filled.op.name):
            if (subject.target.name, subject.api) != (own.target.name, own.api):
                worth = (leads or not scene.witness.repeat) and self._affords(subject, scene, leads)
                asked = deadline.attempt(_ask, subject, filled) if worth else None
                yield asked or _Heard(subject)

    def _affords(self, subject: Subject, scene: Scene, leads: bool) -> bool:
        major, own = scene.mismatch.major, scene.subject
        if scene.mismatch.symptom.has(Sign.FATAL) and subject.adapter.engine == own.adapter.engine:
            # It would most likely cost a restart.
            return leads and subject.target.name != own.target.name and (self.patient or not subject.slow)
        signature = _signature(subject, scene.filled.case)
        if not subject.compiles or signature in self._compiled:
            return True
        if not leads or (subject.slow and not self.patient):
            spent = self._spent.get((subject.target.name, major), 0)
            if subject.slow or spent >= (self.majors if major else self.minors) or deadline.is_late():
                return False
            self._spent[subject.target.name, major] = spent + 1
        self._compiled.add(signature)
        return True


def _ask(subject: Subject, filled: FilledCase) -> _Heard:
    seen = subject.observe(filled)
    verdict = verdict_of(filled, seen, care="firm")
    return _Heard(
        subject, verdict, None if filled.random else seen
    )  # its draw is another, so only its verdict compares


def _exhibit(scene: Scene, heard: Sequence[_Heard]) -> Exhibit:
    """Every answer is held to the one bound that is shown, so that equal values get equal marks."""
    filled, mismatch = as_seen(scene.filled, scene.seen), scene.mismatch
    item = _item(filled, mismatch)
    answer, precision = filled.expectation.answers[item], filled.precision
    results = [_result(filled, item, one) for one in heard]
    errors = [None if own is None else answer.distance(np.real(own.values), precision) for own in results]
    faults = [_numeric(one, item) for one in heard]
    # Where the witness is not about these numbers, the first target that has them wrong sets the bound.
    ruling = next(filter(None, faults), None)
    passing = [error for error, fault in zip(errors, faults, strict=True) if error is not None and not fault]
    bound = _bound(filled, ruling, item, passing) if ruling else None
    view = _View(filled, item, _places(answer, faults[0], errors[0], bound), bound)
    indices = [tuple(map(int, np.unravel_index(place, answer.want.shape))) for place in view.places]
    by_element = faults[0] is not None and mismatch.symptom is not Symptom.WRONG_TOTAL
    with np.errstate(over="ignore"):
        want = tuple(_true(answer, index, precision.name) for index in indices)
    return Exhibit(
        *scene.key,
        script="" if scene.witness.repeat and not mismatch.major else _script(scene),
        result=result_name(filled, item),
        shape=answer.want.shape,
        indices=tuple(str(list(index)) for index in indices),
        focus=indices.index(mismatch.index) if by_element and mismatch.index in indices else None,
        want=want,
        allowed=() if bound is None else view.in_ulps(bound),
        replies=tuple(map(view.reply, heard, results)),
        units=tuple(last_place(np.ravel(answer.want)[view.places], precision).tolist()),
        leeway=_leeway(mismatch) if faults[0] else 1.0,
    )


@dataclass(frozen=True)
class _View:
    """Some elements of one result."""

    filled: FilledCase
    item: Item
    places: list[int]  # in the flattened result
    bound: Values | None

    def reply(self, heard: _Heard, tensor: Tensor | None) -> Reply:
        subject, verdict, _ = heard
        if verdict is None:
            return Reply(subject.target.name, subject.api, "not asked")
        filled, answer = self.filled, self.filled.expectation.answers[self.item]
        reply = Reply(subject.target.name, subject.api, verdict.outcome)
        if tensor is not None:
            got = np.real(tensor.values)
            error = answer.distance(got, filled.precision)
            wrong = np.zeros(error.shape, bool) if self.bound is None else np.asarray(error > self.bound)
            dtype = tensor.dtype if tensor.dtype in PRECISIONS else ""
            reply = replace(
                reply,
                dtype=tensor.dtype,
                values=tuple(number(got.flat[place].item(), dtype) for place in self.places),
                ulps=self.in_ulps(distance(got, answer, filled.precision)),
                wrong=tuple(position for position, place in enumerate(self.places) if wrong.flat[place]),
                wrong_in_all=int(wrong.sum()),
            )
        shown = _numeric(heard, self.item) if reply.wrong_in_all else None
        unseen = (m for m in verdict.mismatches if m is not shown or m.symptom is Symptom.WRONG_TOTAL)
        return replace(reply, note=one_line("; ".join(_in_words(filled, m) for m in unseen) or verdict.reason, 300))

    def in_ulps(self, errors: Values) -> tuple[float, ...]:
        want = self.filled.expectation.want[self.item]
        sizes = ulps(np.ravel(errors)[self.places], np.ravel(want)[self.places], self.filled.precision)
        return tuple(float(f"{size:.3g}") for size in sizes)


def _true(answer: Answer, index: tuple[int, ...], dtype: str) -> str:
    low, high = (true_value(float(side[index]), dtype) for side in (answer.low, answer.high))
    return (
        "any" if np.broadcast_to(answer.free, answer.want.shape)[index] else low if low == high else f"{low} to {high}"
    )


def _result(filled: FilledCase, item: Item, heard: _Heard) -> Tensor | None:
    tensor = filled.results(heard.seen).get(item) if heard.seen else None
    return tensor if tensor and tensor.values.shape == filled.expectation.answers[item].want.shape else None


def _numeric(heard: _Heard, item: Item) -> Mismatch | None:
    """What it has wrong of this result's numbers."""
    mismatches = heard.verdict.mismatches if heard.verdict and heard.seen else ()
    return next((m for m in mismatches if m.item == item and m.symptom.has(Sign.BOUNDED)), None)


def _item(filled: FilledCase, mismatch: Mismatch) -> Item:
    """The result at fault, or else the first of its stage."""
    e = filled.expectation
    if mismatch.item is not None and mismatch.item in e.answers:
        return mismatch.item
    return min(e.answers, key=lambda item: e.inputs.stage(item) != mismatch.stage)


def _leeway(mismatch: Mismatch) -> float:
    return LOST_DIGITS if mismatch.symptom is Symptom.LOST_DIGITS else 1.0


def _bound(filled: FilledCase, mismatch: Mismatch, item: Item, passing: Sequence[Values]) -> Values:
    """The bound by which these numbers were found wrong. Its trials have been made already.

    `passing` are the errors of targets that passed. They may have had more trials, which only widen a bound.
    """
    if mismatch.symptom is Symptom.GROSS:
        return np.full(filled.expectation.want[item].shape, mismatch.allowed)
    if mismatch.symptom is Symptom.LOST_DIGITS:
        bounds = (filled.bounds.at(item, "careful", trials) for trials in rungs(2, 8))
    else:
        bounds = (filled.bounds.at(item, "textbook", trials) for trials in rungs(8, LADDER[-1]))
    if mismatch.symptom in (Symptom.WRONG_TOTAL, Symptom.NO_DERIVATIVE):
        return next(bounds)
    for bound in bounds:
        if not float(bound[mismatch.index]) < mismatch.allowed:
            break
    leeway, at_fault = _leeway(mismatch), mismatch.excess * mismatch.allowed
    while any((error > leeway * bound).any() for error in passing):
        wider = next(bounds, None)
        if wider is None or not leeway * wider[mismatch.index] < at_fault:
            break
        bound = wider
    return leeway * bound


def _places(answer: Answer, mismatch: Mismatch | None, error: Values | None, bound: Values | None) -> list[int]:
    """The element of the message, then others that are wrong in up to half of the places, then the first."""
    places: list[int] = []
    if mismatch and error is not None and bound is not None:
        wrong = np.asarray(error > bound)
        if mismatch.symptom is Symptom.WRONG_TOTAL:
            groups = np.asarray(answer.groups).reshape(error.shape)
            wrong = wrong | (groups == groups[mismatch.index])
        focus = int(np.ravel_multi_index(mismatch.index, answer.want.shape)) if mismatch.index else 0
        places = [focus, *map(int, np.flatnonzero(wrong)[: SHOWN // 2])]
    return sorted(list(dict.fromkeys([*places, *range(min(SHOWN, answer.want.size))]))[:SHOWN])


def _in_words(filled: FilledCase, mismatch: Mismatch) -> str:
    known = mismatch.item is not None
    where = result_name(filled, mismatch.item or 0) if known else mismatch.stage.replace("_", " ")
    return f"{where}: {got_and_want(filled.case, mismatch)}"


def _signature(subject: Subject, case: Case) -> Hashable:
    types = [(spec.shape, spec.dtype, subject.slow and spec.layout) for spec in case.specs]
    ways = (case.differentiate, case.derivative, case.placement, case.compute, case.way)
    return repr((subject.target.name, subject.api, list(case.tensors), types, case.options, ways))


def _script(scene: Scene) -> str:
    fault = Diagnosed(scene.mismatch, "", scene.witness.message)
    attempt = Attempt(scene.subject, scene.seen, Verdict("failed", (scene.mismatch,)), (fault,))
    script = ""
    # A plug-in's writer may fail in any way. The job must keep its findings, and `repro --script` will say why.
    with _PARSING, suppress(Exception):
        script = bug_script(scene.filled, [attempt])
    return script if len(script) <= LONGEST_SCRIPT else ""

"""For each new witness: every target's answer on its case, and its script."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from layerdiff import deadline
from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.explain.messages import got_and_want, number, result_name, true_value
from layerdiff.explain.scene import Scene
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import as_seen, verdict_of
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.trials import LADDER, rungs
from layerdiff.judge.verdict import Mismatch, Verdict
from layerdiff.reports.model.exhibit import Exhibit, Key, Reply
from layerdiff.reports.model.text import one_line
from layerdiff.repro.script import bug_script
from layerdiff.search.accuracy import distance, ulps
from layerdiff.targets.subject import Subject

from .attempts import Attempt, Diagnosed

SHOWN = 6  # elements
LONGEST_SCRIPT = 12_000  # characters. A longer one spells out a large tensor, and is left to `repro --script`

_PARSING = threading.Lock()  # a script is cut from source, which two threads cannot parse at once in Python 3.11


@dataclass
class Panel:
    """Asks a run's targets about the witnesses of one job.

    A target that compiles takes only so many new signatures: up to `majors` for major witnesses, and `minors` for the
    others. The counts never depend on the clock, except through the deadline.
    """

    subjects: Callable[[str], Sequence[Subject]]  # of an op, target by target
    majors: float
    minors: float
    corners: bool = True  # whether mixed dtypes, integers and higher derivatives are worth a compilation
    _compiled: set[Hashable] = field(default_factory=set)
    _spent: dict[tuple[str, bool], int] = field(default_factory=dict)

    def exhibits(self, scenes: Mapping[Key, Scene]) -> Iterator[Exhibit]:
        self._compiled |= {_signature(scene.subject, scene.filled.case) for scene in scenes.values()}
        for key, scene in sorted(scenes.items(), key=lambda pair: (not pair[1].mismatch.major, pair[0])):
            filled = as_seen(scene.filled, scene.seen)
            item = _item(filled, scene.mismatch)
            bound = _bound(filled, scene.mismatch) if scene.mismatch.item == item else None
            view = _View(filled, item, _places(filled, item, scene, bound))
            own = view.reply(scene.subject, scene.seen, Verdict("failed", (scene.mismatch,)))
            replies = (own, *self._others(scene, view))
            yield view.exhibit(Exhibit(*key, script=_script(scene), replies=replies), scene.mismatch, bound)

    def _others(self, scene: Scene, view: _View) -> Iterator[Reply]:
        filled, own = scene.filled, scene.subject
        for name, subjects in groupby(self.subjects(filled.op.name), lambda subject: subject.target.name):
            for subject in (one for one in subjects if (name, one.api) != (own.target.name, own.api)):
                asked = deadline.attempt(view.ask, subject, filled) if self._affords(subject, scene) else None
                reply = asked or Reply(name, subject.api, "not asked")
                if filled.random:  # its draw is another, so only its verdict compares
                    reply = Reply(name, subject.api, reply.outcome, reply.note)
                yield reply

    def _affords(self, subject: Subject, scene: Scene) -> bool:
        major = scene.mismatch.major
        if scene.mismatch.symptom.has(Sign.FATAL) and subject.adapter.engine == scene.subject.adapter.engine:
            return False  # it would most likely cost a restart
        signature = _signature(subject, scene.filled.case)
        if not subject.compiles or signature in self._compiled:
            return True
        if not (self.corners or (scene.filled.uniform and not scene.filled.case.derivative)):
            return False
        spent = self._spent.get((subject.target.name, major), 0)
        if subject.slow or spent >= (self.majors if major else self.minors) or deadline.is_late():
            return False
        self._spent[subject.target.name, major] = spent + 1
        self._compiled.add(signature)
        return True


@dataclass(frozen=True)
class _View:
    """Some elements of one result."""

    filled: FilledCase
    item: Item
    places: Sequence[int]  # in the flattened result

    def exhibit(self, blank: Exhibit, mismatch: Mismatch, bound: Values | None) -> Exhibit:
        answer, precision = self.filled.expectation.answers[self.item], self.filled.precision
        indices = [tuple(map(int, np.unravel_index(place, answer.want.shape))) for place in self.places]
        free = np.broadcast_to(answer.free, answer.want.shape)

        def true(index: tuple[int, ...]) -> str:
            low, high = (true_value(float(side[index]), precision.name) for side in (answer.low, answer.high))
            return "any" if free[index] else low if low == high else f"{low} to {high}"

        with np.errstate(over="ignore"):
            want = tuple(map(true, indices))
        return replace(
            blank,
            result=result_name(self.filled, self.item),
            shape=answer.want.shape,
            indices=tuple(str(list(index)) for index in indices),
            focus=indices.index(mismatch.index) if bound is not None and mismatch.index in indices else None,
            want=want,
            allowed=() if bound is None else self._in_ulps(bound),
        )

    def ask(self, subject: Subject, filled: FilledCase) -> Reply:
        seen = subject.observe(filled)
        return self.reply(subject, seen, verdict_of(filled, seen, care="firm"))

    def reply(self, subject: Subject, seen: Observation, verdict: Verdict) -> Reply:
        filled, answer = self.filled, self.filled.expectation.answers[self.item]
        numeric = next((m for m in verdict.mismatches if m.item == self.item and m.symptom.has(Sign.BOUNDED)), None)
        others = [
            _in_words(filled, m) for m in verdict.mismatches if m is not numeric or m.symptom is Symptom.NO_DERIVATIVE
        ]
        note = one_line("; ".join(others) or verdict.reason, 300)
        reply = Reply(subject.target.name, subject.api, verdict.outcome, note)
        tensor = filled.results(seen).get(self.item)
        if tensor is None or tensor.values.shape != answer.want.shape:
            return reply
        got = np.real(tensor.values)
        error = answer.distance(got, filled.precision)
        wrong = np.zeros(got.size, bool) if numeric is None else _wrong(filled, numeric, error)
        dtype = tensor.dtype if tensor.dtype in PRECISIONS else ""
        return replace(
            reply,
            dtype=tensor.dtype,
            values=tuple(number(got.flat[place].item(), dtype) for place in self.places),
            ulps=self._in_ulps(distance(got, answer, filled.precision)),
            wrong=tuple(position for position, place in enumerate(self.places) if wrong[place]),
            wrong_in_all=int(wrong.sum()),
        )

    def _in_ulps(self, errors: Values) -> tuple[float, ...]:
        want, places = self.filled.expectation.want[self.item], list(self.places)
        sizes = ulps(np.ravel(errors)[places], np.ravel(want)[places], self.filled.precision)
        return tuple(float(f"{size:.3g}") for size in sizes)


def _item(filled: FilledCase, mismatch: Mismatch) -> Item:
    """The result at fault, or else the first of its stage."""
    e = filled.expectation
    if mismatch.item is not None and mismatch.item in e.answers:
        return mismatch.item
    return min(e.answers, key=lambda item: e.inputs.stage(item) != mismatch.stage)


def _bound(filled: FilledCase, mismatch: Mismatch) -> Values | None:
    """The bound by which these numbers were found wrong. Its trials have been made already."""
    if not mismatch.symptom.has(Sign.BOUNDED) or mismatch.item is None:
        return None
    for trials in rungs(8, LADDER[-1]):
        bound = filled.bounds.at(
            mismatch.item, "careful" if mismatch.symptom is Symptom.LOST_DIGITS else "textbook", trials
        )
        if (
            mismatch.symptom in (Symptom.WRONG_TOTAL, Symptom.NO_DERIVATIVE)
            or not float(bound[mismatch.index]) < mismatch.allowed
        ):
            break
    return bound


def _wrong(filled: FilledCase, mismatch: Mismatch, error: Values) -> Values:
    bound = _bound(filled, mismatch)
    assert bound is not None
    assert mismatch.item is not None
    wrong = np.asarray(error > bound)
    if mismatch.symptom is Symptom.WRONG_TOTAL:
        groups = np.asarray(filled.expectation.answers[mismatch.item].groups).reshape(error.shape)
        wrong = wrong | (groups == groups[mismatch.index])
    return np.ravel(wrong)


def _places(filled: FilledCase, item: Item, scene: Scene, bound: Values | None) -> list[int]:
    """The element of the message, then others that are wrong in up to half of the places, then the first."""
    answer, tensor = filled.expectation.answers[item], filled.results(scene.seen).get(item)
    places: list[int] = []
    if bound is not None and tensor is not None and tensor.values.shape == answer.want.shape:
        wrong = _wrong(filled, scene.mismatch, answer.distance(np.real(tensor.values), filled.precision))
        focus = int(np.ravel_multi_index(scene.mismatch.index, answer.want.shape)) if scene.mismatch.index else 0
        places = [focus, *map(int, np.flatnonzero(wrong)[: SHOWN // 2])]
    return sorted(list(dict.fromkeys([*places, *range(min(SHOWN, answer.want.size))]))[:SHOWN])


def _in_words(filled: FilledCase, mismatch: Mismatch) -> str:
    known = mismatch.item is not None
    where = result_name(filled, mismatch.item or 0) if known else mismatch.stage.replace("_", " ")
    return f"{where}: {got_and_want(filled.case, mismatch)}"


def _signature(subject: Subject, case: Case) -> Hashable:
    types = [(spec.shape, spec.dtype, subject.slow and spec.layout) for spec in case.specs]
    ways = (case.differentiate, case.derivative, case.placement, case.compute)
    return repr((subject.target.name, subject.api, list(case.tensors), types, case.options, ways))


def _script(scene: Scene) -> str:
    fault = Diagnosed(scene.mismatch, "", scene.witness.message)
    attempt = Attempt(scene.subject, scene.seen, Verdict("failed", (scene.mismatch,)), (fault,))
    script = ""
    # A plug-in's writer may fail in any way. The job must keep its findings, and `repro --script` will say why.
    with _PARSING, suppress(Exception):
        script = bug_script(scene.filled, [attempt])
    return script if len(script) <= LONGEST_SCRIPT else ""

"""For each new witness: every target's answer on its case, and its script."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from . import standalone
from .accuracy import distance, ulps
from .adapters.call import Observation
from .adapters.process import Closed
from .adapters.registry import ADAPTERS
from .cases.case import Case
from .cases.catalogue import Item
from .cases.dtypes import PRECISIONS, Values
from .judge import Judge
from .reports.exhibit import Exhibit, Key, Reply
from .reports.text import one_line
from .reproduce import Attempt, Fault
from .scenes import Scene
from .subject import Subject
from .verdict import Mismatch, Verdict
from .wording import got_and_want, number, result_name, true_value

SHOWN = 6  # elements
LONGEST_SCRIPT = 12_000  # characters. A longer one spells out a large tensor, and is left to `repro --script`
NUMBERS = ("number", "non-finite", "special", "total", "digits", "missing")
FATAL = ("crashed", "hung")

_PARSING = threading.Lock()  # a script is cut from source, which two threads cannot parse at once in Python 3.11


@dataclass
class Panel:
    """Asks a run's targets about the witnesses of one job.

    A target that compiles takes only so many new signatures: up to `majors` for major witnesses, and `minors` for the
    others. The counts never depend on the clock, except through `until`.
    """

    subjects: Callable[[str], Sequence[Subject]]  # of an op, target by target
    majors: float
    minors: float
    until: float = math.inf
    corners: bool = True  # whether mixed dtypes, integers and higher derivatives are worth a compilation
    _compiled: set[Hashable] = field(default_factory=set)
    _spent: dict[tuple[str, bool], int] = field(default_factory=dict)

    def exhibits(self, scenes: Mapping[Key, Scene]) -> Iterator[Exhibit]:
        self._compiled |= {_signature(scene.subject, scene.judge.case) for scene in scenes.values()}
        for key, scene in sorted(scenes.items(), key=lambda pair: (not pair[1].mismatch.major, pair[0])):
            judge = scene.judge.given(scene.seen)
            item = _item(judge, scene.mismatch)
            bound = _bound(judge, scene.mismatch) if scene.mismatch.item == item else None
            view = _View(judge, item, _places(judge, item, scene, bound))
            own = view.reply(scene.subject, scene.seen, Verdict("failed", (scene.mismatch,)))
            replies = (own, *self._others(scene, view))
            yield view.exhibit(Exhibit(*key, script=_script(scene), replies=replies), scene.mismatch, bound)

    def _others(self, scene: Scene, view: _View) -> Iterator[Reply]:
        judge, own = scene.judge, scene.subject
        for name, subjects in groupby(self.subjects(judge.op.name), lambda subject: subject.target.name):
            for subject in (one for one in subjects if (name, one.api) != (own.target.name, own.api)):
                reply = Reply(name, subject.api, "not asked")
                with suppress(Closed):
                    if self._affords(subject, scene):
                        seen = subject.observe(judge)
                        reply = view.reply(subject, seen, judge.verdict(seen, care="firm"))
                if judge.op.draws(judge.case.options):  # its draw is another, so only its verdict compares
                    reply = Reply(name, subject.api, reply.outcome, reply.note)
                yield reply

    def _affords(self, subject: Subject, scene: Scene) -> bool:
        engine, major = ADAPTERS[subject.target.adapter].engine, scene.mismatch.major
        if scene.mismatch.symptom in FATAL and engine == ADAPTERS[scene.subject.target.adapter].engine:
            return False  # it would most likely cost a restart
        signature = _signature(subject, scene.judge.case)
        if not subject.compiles or signature in self._compiled:
            return True
        if not (self.corners or (scene.judge.uniform and not scene.judge.case.derivative)):
            return False
        spent = self._spent.get((subject.target.name, major), 0)
        if subject.slow or spent >= (self.majors if major else self.minors) or time.monotonic() >= self.until:
            return False
        self._spent[subject.target.name, major] = spent + 1
        self._compiled.add(signature)
        return True


@dataclass(frozen=True)
class _View:
    """Some elements of one result."""

    judge: Judge
    item: Item
    places: Sequence[int]  # in the flattened result

    def exhibit(self, blank: Exhibit, mismatch: Mismatch, bound: Values | None) -> Exhibit:
        answer, precision = self.judge.expectation.answers[self.item], self.judge.bounds.precision
        indices = [tuple(map(int, np.unravel_index(place, answer.want.shape))) for place in self.places]
        free = np.broadcast_to(answer.free, answer.want.shape)

        def true(index: tuple[int, ...]) -> str:
            low, high = (true_value(float(side[index]), precision.name) for side in (answer.low, answer.high))
            return "any" if free[index] else low if low == high else f"{low} to {high}"

        with np.errstate(over="ignore"):
            want = tuple(map(true, indices))
        return replace(
            blank,
            result=result_name(self.judge, self.item),
            shape=answer.want.shape,
            indices=tuple(str(list(index)) for index in indices),
            focus=indices.index(mismatch.index) if bound is not None and mismatch.index in indices else None,
            want=want,
            allowed=() if bound is None else self._in_ulps(bound),
        )

    def reply(self, subject: Subject, seen: Observation, verdict: Verdict) -> Reply:
        judge, answer = self.judge, self.judge.expectation.answers[self.item]
        numeric = next((m for m in verdict.mismatches if m.item == self.item and m.symptom in NUMBERS), None)
        others = [_in_words(judge, m) for m in verdict.mismatches if m is not numeric or m.symptom == "missing"]
        note = one_line("; ".join(others) or verdict.reason, 300)
        reply = Reply(subject.target.name, subject.api, verdict.outcome, note)
        tensor = judge.results(seen).get(self.item)
        if tensor is None or tensor.values.shape != answer.want.shape:
            return reply
        got = np.real(tensor.values)
        error = answer.distance(got, judge.bounds.precision)
        wrong = np.zeros(got.size, bool) if numeric is None else _wrong(judge, numeric, error)
        dtype = tensor.dtype if tensor.dtype in PRECISIONS else ""
        return replace(
            reply,
            dtype=tensor.dtype,
            values=tuple(number(got.flat[place].item(), dtype) for place in self.places),
            ulps=self._in_ulps(distance(got, answer, judge.bounds.precision)),
            wrong=tuple(position for position, place in enumerate(self.places) if wrong[place]),
            wrong_in_all=int(wrong.sum()),
        )

    def _in_ulps(self, errors: Values) -> tuple[float, ...]:
        want, places = self.judge.expectation.want[self.item], list(self.places)
        sizes = ulps(np.ravel(errors)[places], np.ravel(want)[places], self.judge.bounds.precision)
        return tuple(float(f"{size:.3g}") for size in sizes)


def _item(judge: Judge, mismatch: Mismatch) -> Item:
    """The result at fault, or else the first of its stage."""
    e = judge.expectation
    if mismatch.item is not None and mismatch.item in e.answers:
        return mismatch.item
    return min(e.answers, key=lambda item: e.stage(item) != mismatch.stage)


def _bound(judge: Judge, mismatch: Mismatch) -> Values | None:
    """The bound by which these numbers were found wrong. Its trials have been made already."""
    if mismatch.symptom not in NUMBERS or mismatch.item is None:
        return None
    for trials in (8, 16, 32, 128):
        bound = judge.bounds.at(mismatch.item, "careful" if mismatch.symptom == "digits" else "textbook", trials)
        if mismatch.symptom in ("total", "missing") or not float(bound[mismatch.index]) < mismatch.allowed:
            break
    return bound


def _wrong(judge: Judge, mismatch: Mismatch, error: Values) -> Values:
    bound = _bound(judge, mismatch)
    assert bound is not None
    assert mismatch.item is not None
    wrong = np.asarray(error > bound)
    if mismatch.symptom == "total":
        groups = np.asarray(judge.expectation.answers[mismatch.item].groups).reshape(error.shape)
        wrong = wrong | (groups == groups[mismatch.index])
    return np.ravel(wrong)


def _places(judge: Judge, item: Item, scene: Scene, bound: Values | None) -> list[int]:
    """The element of the message, then others that are wrong in up to half of the places, then the first."""
    answer, tensor = judge.expectation.answers[item], judge.results(scene.seen).get(item)
    places: list[int] = []
    if bound is not None and tensor is not None and tensor.values.shape == answer.want.shape:
        wrong = _wrong(judge, scene.mismatch, answer.distance(np.real(tensor.values), judge.bounds.precision))
        focus = int(np.ravel_multi_index(scene.mismatch.index, answer.want.shape)) if scene.mismatch.index else 0
        places = [focus, *map(int, np.flatnonzero(wrong)[: SHOWN // 2])]
    return sorted(list(dict.fromkeys([*places, *range(min(SHOWN, answer.want.size))]))[:SHOWN])


def _in_words(judge: Judge, mismatch: Mismatch) -> str:
    known = mismatch.item is not None
    where = result_name(judge, mismatch.item or 0) if known else mismatch.stage.replace("_", " ")
    return f"{where}: {got_and_want(judge.case, mismatch)}"


def _signature(subject: Subject, case: Case) -> Hashable:
    types = [(spec.shape, spec.dtype, subject.slow and spec.layout) for spec in case.specs]
    ways = (case.differentiate, case.derivative, case.placement, case.compute)
    return repr((subject.target.name, subject.api, list(case.tensors), types, case.options, ways))


def _script(scene: Scene) -> str:
    fault = Fault(scene.mismatch, "", scene.witness.message)
    attempt = Attempt(scene.subject, scene.seen, Verdict("failed", (scene.mismatch,)), (fault,))
    script = ""
    # A plug-in's writer may fail in any way. The job must keep its findings, and `repro --script` will say why.
    with _PARSING, suppress(Exception):
        script = standalone.script(scene.judge, [attempt])
    return script if len(script) <= LONGEST_SCRIPT else ""

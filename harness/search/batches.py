"""Spend spare time on more values for one signature, many at once."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

import numpy as np

from layerdiff.adapters.call import Observation
from layerdiff.adapters.worker.series import form, row
from layerdiff.cases.generate.themes import ROTATION
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.series import Series
from layerdiff.judge.batch import Batch
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.grading import Grade
from layerdiff.numerics.batched_array import Unbatchable

from .record import Record
from .theme_order import ThemeOrder

ELEMENTS = 120_000  # in one batch. With more, its arrays would leave the processor's cache.
FIRST_LENGTH, LENGTH = 3, 48  # of a series
SERIES = 16  # in one batch
FEWEST = 12  # cases that are worth a batch
JUDGING = 2e-4  # seconds for one case of a batch, until that has been measured


def takes_batches(record: Record, case: Case) -> bool:
    """Whether its verdict on cases like this one rests on their results alone."""
    compared = any(twin.compared == "all" for twin in record.subject.twins(case))
    return record.subject.run_all is not None and not compared and case.size * ROTATION * FIRST_LENGTH <= ELEMENTS


def deepen(
    themes: ThemeOrder, size: int, seconds: Mapping[Record, float], active: Callable[[Record], bool]
) -> list[Record]:
    """Give each subject its seconds of cases, each of this size. Returns those that need them one at a time."""
    left, unserved = dict(seconds), []
    each = {record: record.state.pace + JUDGING for record in left}  # seconds for one case
    while left := {x: rest for x, rest in left.items() if rest >= FEWEST * each[x] and x not in unserved and active(x)}:
        began, spent = time.thread_time(), {}
        room = min(ELEMENTS / max(size, 1), *(rest / each[x] for x, rest in left.items()))
        if not (series := _series(themes, int(room))):
            break
        try:
            batch = Batch(themes.signature.request.op, list(series.values()))
            for record in left:
                assert record.subject.run_all is not None
                seen = record.subject.run_all(batch.calls(record.subject.api))
                spent[record] = seen.seconds
                if seen.status == "ok" and form(row(seen, 0)) == record.state.sound:
                    _settle(record, themes, list(series), batch, seen)
                else:
                    unserved.append(record)
        except Unbatchable:
            return list(dict.fromkeys([*unserved, *left]))
        own = (time.thread_time() - began) / len(left)
        for record in left:
            left[record] -= own + spent[record]
            each[record] = (own + spent[record]) / batch.count
    return unserved


def _series(themes: ThemeOrder, room: int) -> dict[int, Series]:
    """By draw, with about so many cases in all. They are short until every theme has shown whether it passes."""
    untried = ROTATION - themes.drawn
    count = min(untried if untried > 0 else SERIES, room)
    length = min(room // count, FIRST_LENGTH if untried > 0 else LENGTH)
    return {draw: Series(case, length if _varies(case) else 1) for draw, case in themes.cases(count).items()}


def _settle(record: Record, themes: ThemeOrder, draws: list[int], batch: Batch, seen: Observation) -> None:
    """Count what the batch passes, and examine the rest one by one. A series ends at its first failure."""
    op = themes.signature.request.op
    grades, closeness = batch.grades(seen, record.state.lossy)
    start = 0
    for draw, series in zip(draws, batch.series, strict=True):
        own, near = grades[start : start + series.count], float(closeness[start : start + series.count].max())
        record.counts.add_batch(
            op.dtype(series.first), int(sum(own == Grade.AGREED)), int(sum(own == Grade.INCONCLUSIVE))
        )
        # Digits that are lost once more are not worth an examination. Those cases are not counted.
        lost = Grade.LOSSY in own
        for number in map(int, np.flatnonzero(own == Grade.DOUBTFUL)):
            filled = FilledCase(op, series.case(number))
            verdict = record.examine(filled, themes.signature, first=row(seen, start + number))
            if verdict.mismatches:
                lost = True
                break
            near = max(near, verdict.closeness)
        if lost:
            themes.failed(draw)
        else:
            themes.passed(draw, near)
        start += series.count


def _varies(case: Case) -> bool:
    """Other seeds give a constant nothing new."""
    recipe = case.specs[0].recipe
    return recipe.kind != "pick" or len(recipe.arguments) > 1 or bool(recipe.sprinkle)

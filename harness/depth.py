"""Spend spare time on more values for one signature, many at once."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

import numpy as np

from .adapters.call import Observation
from .adapters.series import form, row
from .cases.case import Case
from .cases.series import Series
from .cases.themes import ROTATION
from .judge import Judge
from .ledger import Ledger
from .stack import AGREED, DOUBTFUL, INCONCLUSIVE, LOSSY, Stack
from .stacked import Unstackable
from .turns import Turns

ELEMENTS = 120_000  # in one stack. With more, its arrays would leave the processor's cache.
FIRST_LENGTH, LENGTH = 3, 48  # of a series
SERIES = 16  # in one stack
FEWEST = 12  # cases that are worth a stack
JUDGING = 2e-4  # seconds for one case of a stack, until that has been measured


def stacks_for(ledger: Ledger, case: Case) -> bool:
    """Whether its verdict on cases like this one rests on their results alone."""
    compared = any(twin.compared == "all" for twin in ledger.subject.twins(case))
    return ledger.subject.run_all is not None and not compared and case.size * ROTATION * FIRST_LENGTH <= ELEMENTS


def deepen(turns: Turns, size: int, seconds: Mapping[Ledger, float], active: Callable[[Ledger], bool]) -> list[Ledger]:
    """Give each subject its seconds of cases, each of this size. Returns those that need them one at a time."""
    left, unserved = dict(seconds), []
    each = {ledger: ledger.pace + JUDGING for ledger in left}  # seconds for one case
    while left := {x: rest for x, rest in left.items() if rest >= FEWEST * each[x] and x not in unserved and active(x)}:
        began, spent = time.thread_time(), {}
        room = min(ELEMENTS / max(size, 1), *(rest / each[x] for x, rest in left.items()))
        if not (series := _series(turns, int(room))):
            break
        try:
            stack = Stack(turns.signature.request.op, list(series.values()))
            for ledger in left:
                assert ledger.subject.run_all is not None
                seen = ledger.subject.run_all(stack.calls(ledger.subject.api))
                spent[ledger] = seen.seconds
                if seen.status == "ok" and form(row(seen, 0)) == ledger.sound:
                    _settle(ledger, turns, list(series), stack, seen)
                else:
                    unserved.append(ledger)
        except Unstackable:
            return list(dict.fromkeys([*unserved, *left]))
        own = (time.thread_time() - began) / len(left)
        for ledger in left:
            left[ledger] -= own + spent[ledger]
            each[ledger] = (own + spent[ledger]) / stack.count
    return unserved


def _series(turns: Turns, room: int) -> dict[int, Series]:
    """By draw, with about so many cases in all. They are short until every theme has shown whether it passes."""
    untried = ROTATION - turns.drawn
    count = min(untried if untried > 0 else SERIES, room)
    length = min(room // count, FIRST_LENGTH if untried > 0 else LENGTH)
    return {draw: Series(case, length if _varies(case) else 1) for draw, case in turns.cases(count).items()}


def _settle(ledger: Ledger, turns: Turns, draws: list[int], stack: Stack, seen: Observation) -> None:
    """Count what the stack passes, and have the judge see the rest. A series ends at its first failure."""
    op = turns.signature.request.op
    grades, closeness = stack.grades(seen, ledger.digits)
    start = 0
    for draw, series in zip(draws, stack.series, strict=True):
        own, near = grades[start : start + series.count], float(closeness[start : start + series.count].max())
        ledger.passed(op, series.first, int(sum(own == AGREED)), int(sum(own == INCONCLUSIVE)))
        # Digits that are lost once more are not worth the judge's time. Those cases are not counted.
        lost = LOSSY in own
        for number in map(int, np.flatnonzero(own == DOUBTFUL)):
            judge = Judge(op, series.case(number))
            if ledger.examine(judge, turns.signature, first=row(seen, start + number)).mismatches:
                lost = True
                break
            near = max(near, judge.closeness)
        if lost:
            turns.failed(draw)
        else:
            turns.passed(draw, near)
        start += series.count


def _varies(case: Case) -> bool:
    """Other seeds give a constant nothing new."""
    recipe = case.specs[0].recipe
    return recipe.kind != "pick" or len(recipe.arguments) > 1 or bool(recipe.sprinkle)

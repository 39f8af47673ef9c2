"""Whether a mismatch may be no more than the consequence of a wrong output."""

from __future__ import annotations

from contextlib import suppress

from .adapters.call import Observation
from .adapters.process import Closed
from .judge import Judge
from .redrawing import redrawn
from .subject import Subject
from .verdict import Mismatch

FOLLOWS = "the output is wrong too"
# For a stage and symptom: the symptoms of an output that bring it with them.
SOURCES = {
    **{("gradient", name): ("number", "non-finite") for name in ("number", "non-finite", "missing")},
    ("forward", "inferred"): ("dtype", "truncated"),
}


def follows_from_output(subject: Subject, judge: Judge, seen: Observation, mismatch: Mismatch) -> bool:
    if not mismatch.major or not (sources := SOURCES.get((mismatch.stage, mismatch.symptom))):
        return False

    def wrong(judge: Judge, seen: Observation) -> bool:
        return any(m.stage == "forward" and m.symptom in sources for m in judge.verdict(seen, care="quick").mismatches)

    with suppress(Closed, ValueError):  # the second: plain values that make no valid case
        if wrong(judge, seen):
            return True
        if mismatch.symptom == "number":  # shrinking makes x constant, which hides a wrong resize but not its gradient
            plain = Judge(judge.op, redrawn(judge, 1, 0))
            return wrong(plain, subject.observe(plain))
    return False

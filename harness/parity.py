"""A subject against its twins. What a framework takes, and the dtypes it gives, must not depend on mode or place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .adapters.call import Observation
from .cases.dtypes import PRECISIONS
from .judge import Care, Judge
from .subject import Twin
from .verdict import Mismatch


def disparities(judge: Judge, seen: Observation, twin: Twin, other: Observation, care: Care) -> Iterator[Mismatch]:
    """`other` is the twin's observation. To say that a kernel is missing is minor."""
    major, source = not judge.case.empty, twin.cause
    if judge.refusal(seen) and other.outputs:
        yield Mismatch("refuses", "forward", major and not seen.refused, seen.message, _gives(other), source=source)
    if seen.outputs and (judge.refusal(other) or (other.status == "raised" and seen.status == "ok")):
        allowed = judge.refusal(other) and not other.refused  # any other exception is the twin's own fault
        if twin.cause == "mode" or judge.refusal(other):
            yield Mismatch("accepts", other.stage, major and allowed, _gives(seen), other.message, source=source)
    theirs = judge.results(other)
    for item, tensor in judge.results(seen).items():
        if tensor and (same := theirs.get(item)) and tensor.dtype != same.dtype and tensor.dtype in judge.case.floats:
            yield Mismatch(
                "unlike", judge.expectation.stage(item), major, tensor.dtype, same.dtype, item, source=source
            )
    if twin.cause == "mode" and seen.status == other.status == "ok" and not judge.op.draws(judge.case.options):
        yield from _wrong_in_eager_mode(judge, seen, twin, other, care)


def _gives(observation: Observation) -> str:
    return f"a {observation.outputs[0].dtype} result"


def _wrong_in_eager_mode(
    judge: Judge, seen: Observation, twin: Twin, other: Observation, care: Care
) -> Iterator[Mismatch]:
    """Compiling must not change the result, even for the better. It is major if the two are different functions."""
    for wrong in judge.verdict(other, care=care).mismatches:
        if wrong.symptom == "number" and wrong.major and wrong.item is not None:
            tensor = judge.results(seen).get(wrong.item)
            if tensor and judge.explained_by("textbook", seen, wrong.item):
                coarse = Judge(judge.op, judge.case, PRECISIONS["bfloat16"])
                major = not judge.case.precision.narrow and not coarse.explained_by("textbook", other, wrong.item)
                got = float(tensor.values[wrong.index])
                yield replace(wrong, symptom="disagrees", major=major, got=got, want=wrong.got, source=twin.cause)

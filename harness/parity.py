"""A subject against its twins. What a framework takes, and the dtypes it gives, must not depend on mode or place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .adapters.call import Observation
from .cases.catalogue import Item
from .cases.dtypes import PRECISIONS
from .judge import Care, Judge
from .subject import Twin
from .verdict import Mismatch


def disparities(judge: Judge, seen: Observation, twin: Twin, other: Observation) -> Iterator[Mismatch]:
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


def _gives(observation: Observation) -> str:
    return f"a {observation.outputs[0].dtype} result"


def disagreements(judge: Judge, seen: Observation, eager: Observation, care: Care) -> Iterator[Mismatch]:
    """Compiling must not change a result, even for the better. These are minor, unless `is_another_function`."""
    if seen.status != "ok" or eager.status != "ok" or judge.op.draws(judge.case.options):
        return
    for wrong in judge.verdict(eager, care=care).mismatches:
        if wrong.symptom == "number" and wrong.major and wrong.item is not None:
            tensor = judge.results(seen).get(wrong.item)
            if tensor and judge.explained_by("textbook", seen, wrong.item):
                got = float(tensor.values[wrong.index])
                yield replace(wrong, symptom="disagrees", major=False, got=got, want=wrong.got, source="mode")


def narrowed(judge: Judge, seen: Observation, stock: Observation, care: Care) -> Iterator[Mismatch]:
    """What is right only under a setting. It is documented, and so minor, but the layer was asked for float64."""
    if stock.status != "ok" or judge.op.draws(judge.case.options):
        return
    single = Judge(judge.op, judge.case, PRECISIONS["float32"])
    own = {(mismatch.symptom, mismatch.item) for mismatch in judge.verdict(seen, care="quick").mismatches}
    for wrong in sorted(judge.verdict(stock, care=care).mismatches, key=lambda m: m.symptom != "dtype"):
        if wrong.item is None or not wrong.major or (wrong.symptom, wrong.item) in own:
            continue
        if wrong.symptom == "dtype" or (
            wrong.symptom == "number" and single.explained_by("textbook", stock, wrong.item)
        ):
            yield replace(wrong, symptom="narrowed", major=False)


def is_another_function(plain: Judge, eager: Observation, item: Item) -> bool:
    """Whether on values of unit size a wide dtype is not even right to 16 bits, which no rounding explains."""
    coarse = Judge(plain.op, plain.case, PRECISIONS["bfloat16"])
    return not plain.case.precision.narrow and not coarse.explained_by("textbook", eager, item)

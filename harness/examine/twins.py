"""A subject against its twins. What a framework takes, and the dtypes it gives, must not depend on mode or place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from layerdiff.adapters.call import Observation
from layerdiff.adapters.discovery.adapter import Override
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import BFLOAT
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import explained_by, is_refusal, verdict_of
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.trials import Care
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.causes import Cause
from layerdiff.targets.subject import Twin


def disparities(filled: FilledCase, seen: Observation, twin: Twin, other: Observation) -> Iterator[Mismatch]:
    """`other` is the twin's observation. To say that a kernel is missing is minor."""
    major, cause = not filled.case.empty, twin.cause
    if is_refusal(filled, seen) and other.outputs:
        yield Mismatch(
            Symptom.REFUSES_UNLIKE_TWIN, "forward", major and not seen.refused, seen.message, _gives(other), twin=cause
        )
    if seen.outputs and (is_refusal(filled, other) or (other.status == "raised" and seen.status == "ok")):
        allowed = is_refusal(filled, other) and not other.refused  # any other exception is the twin's own fault
        if twin.cause is Cause.MODE or is_refusal(filled, other):
            yield Mismatch(
                Symptom.ACCEPTS_UNLIKE_TWIN, other.stage, major and allowed, _gives(seen), other.message, twin=cause
            )
    theirs = filled.results(other)
    for item, tensor in filled.results(seen).items():
        if tensor and (same := theirs.get(item)) and tensor.dtype != same.dtype and tensor.dtype in filled.case.floats:
            yield Mismatch(
                Symptom.DTYPE_UNLIKE_TWIN, filled.stage(item), major, tensor.dtype, same.dtype, item, twin=cause
            )


def _gives(observation: Observation) -> str:
    return f"a {observation.outputs[0].dtype} result"


def disagreements(filled: FilledCase, seen: Observation, eager: Observation, care: Care) -> Iterator[Mismatch]:
    """Compiling must not change a result, even for the better. These are minor, unless `is_another_function`."""
    if seen.status != "ok" or eager.status != "ok" or filled.random:
        return
    for wrong in verdict_of(filled, eager, care=care).mismatches:
        if wrong.symptom is Symptom.WRONG_NUMBER and wrong.major and wrong.item is not None:
            tensor = filled.results(seen).get(wrong.item)
            if tensor and explained_by(filled, "textbook", seen, wrong.item):
                got = float(tensor.values[wrong.index])
                yield replace(
                    wrong, symptom=Symptom.VALUE_UNLIKE_TWIN, major=False, got=got, want=wrong.got, twin=Cause.MODE
                )


def narrowed(
    filled: FilledCase, seen: Observation, stock: Observation, override: Override, care: Care
) -> Iterator[Mismatch]:
    """What is right only under a setting. It is documented, and so minor, but the layer was asked for float64."""
    if stock.status != "ok" or filled.random:
        return
    own = {(mismatch.symptom, mismatch.item) for mismatch in verdict_of(filled, seen, care="quick").mismatches}
    for wrong in sorted(
        verdict_of(filled, stock, care=care).mismatches, key=lambda m: m.symptom is not Symptom.WRONG_DTYPE
    ):
        if wrong.item is None or not wrong.major or (wrong.symptom, wrong.item) in own:
            continue
        if wrong.symptom is Symptom.WRONG_DTYPE or (
            wrong.symptom is Symptom.WRONG_NUMBER and explained_by(filled.in_single, "textbook", stock, wrong.item)
        ):
            symptom = Symptom.NARROWED_DTYPE if wrong.symptom is Symptom.WRONG_DTYPE else Symptom.NARROWED_VALUE
            yield replace(wrong, symptom=symptom, major=False, source=override.words)
            return


def is_another_function(plain: FilledCase, eager: Observation, item: Item) -> bool:
    """Whether on values of unit size a wide dtype is not even right to 16 bits, which no rounding explains."""
    coarse = FilledCase(plain.op, plain.case, BFLOAT)
    return not plain.case.precision.narrow and not explained_by(coarse, "textbook", eager, item)

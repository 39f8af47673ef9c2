"""From an observation to a verdict: dtype, then shape, then value."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from layerdiff.adapters.call import Observation, Stage, Tensor
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.declare.chance import Reading
from layerdiff.cases.model.case import coarsest
from layerdiff.cases.model.dtypes import COMPUTED_IN, INTEGER, PRECISIONS, TF32

from .bounds import Tier
from .filled_case import FilledCase
from .grading import Grader
from .randomness import read_draw, unlikely_event
from .shared_rows import is_mean_of_rows
from .symptoms import Symptom, stopped_by
from .trades import unrounded
from .trials import Care
from .values import ValueVerdict, judge_values, mismatch_in
from .verdict import Mismatch, Verdict


def verdict_of(
    filled: FilledCase,
    first: Observation,
    again: Observation | None = None,
    *,
    care: Care = "thorough",
    same_bits: bool = True,
) -> Verdict:
    """Less care means fewer trials for a failure. Only a thorough verdict can be trusted on one case alone.

    Without `same_bits`, two results may differ as long as each is right.
    """
    filled = _as_computed(filled, first)
    if filled.random:
        return _random_verdict(filled, first, care)
    verdict = _verdict(filled, first, care)
    differing = None if again is None else difference(filled, first, again)
    if again is None or (differing is None and again.status == "ok"):
        return verdict
    found = [
        *_verdict(filled, again, care).mismatches,
        *verdict.mismatches,
        *([differing] if differing and same_bits else []),
    ]
    return Verdict("failed", tuple({m.key: m for m in found}.values())) if found else verdict


def explained_by(filled: FilledCase, tier: Tier, observation: Observation, item: Item) -> bool:
    """Whether this item's values are within a tier's bound."""
    filled = _as_computed(filled, observation)
    tensor = _unrounded(filled, item, filled.results(observation).get(item), observation)
    if tensor is None or tensor.values.shape != filled.expectation.want[item].shape:
        return False
    grader = Grader(filled.bounds, item, tensor.values)
    return bool(grader.worst(tier, grader.climb(tier, 0, 8, "quick")) <= 1)


def is_refusal(filled: FilledCase, observation: Observation) -> bool:
    """Whether the framework declines the case, as it may for want of a kernel, or for mixed dtypes or integers."""
    raised = observation.status == "raised" and not filled.uniform
    return observation.stage == "forward" and (observation.refused or raised)


def difference(
    filled: FilledCase, first: Observation, second: Observation, only: Item | None = None
) -> Mismatch | None:
    """Where two observations of the same call differ, in any bit but a NaN's."""
    again = filled.results(second)
    for item, tensor in filled.results(first).items():
        other = again.get(item)
        if only in (None, item) and tensor and other and tensor.values.shape == other.values.shape:
            a, b = tensor.values, other.values
            differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
            if differs.any():
                index = tuple(int(i) for i in np.unravel_index(np.argmax(differs), a.shape))
                got, want = float(b[index]), float(a[index])
                return Mismatch(Symptom.UNREPEATABLE, filled.stage(item), False, got, want, item, index)
    return None


def as_seen(filled: FilledCase, observation: Observation) -> FilledCase:
    """The case as this observation is judged: in the precision that its api documents, or for its draw."""
    computed = _as_computed(filled, observation)
    return _of_draw(filled, read_draw(filled.inputs, observation)) if computed is filled else computed


def _as_computed(filled: FilledCase, observation: Observation) -> FilledCase:
    own = COMPUTED_IN.get(observation.precision)
    if observation.rounded:
        case = replace(filled.case, options={**filled.case.options, **observation.rounded})
        filled = FilledCase(filled.op, case, filled.precision)
    if filled.precision.stores_only and not (own and own.stores_only):
        filled = _as_returned(filled, observation)
    return filled.held_to(own) if own and own.digits < filled.precision.digits else filled


def _as_returned(filled: FilledCase, observation: Observation) -> FilledCase:
    """float8 only stores. Wider results were never rounded to it, though its products may be added up in 11 bits."""
    dtypes = {tensor.dtype for tensor in filled.results(observation).values() if tensor} & PRECISIONS.keys()
    if not dtypes or (precision := coarsest(dtypes)).stores_only:
        return filled
    return filled.held_to(precision if precision.narrow else TF32)


def _of_draw(filled: FilledCase, reading: Reading | None) -> FilledCase:
    return FilledCase(filled.op, filled.case, filled.precision, reading.noise) if reading else filled


def _random_verdict(filled: FilledCase, observation: Observation, care: Care) -> Verdict:
    reading = read_draw(filled.inputs, observation)
    verdict = replace(_verdict(_of_draw(filled, reading), observation, care), closeness=0.0)  # it was that draw's
    # Wrong values would be read as wrong draws, which is no second finding.
    sound = not any(fault.stage == "forward" for fault in verdict.faults)
    if reading and sound and (found := unlikely_event(reading, filled.precision)):
        rate = mismatch_in(filled, Symptom.WRONG_RATE, "forward", found.got, f"{found.event.probability:.1%}")
        return Verdict("failed", (*verdict.mismatches, rate))
    return verdict


def _verdict(filled: FilledCase, observation: Observation, care: Care) -> Verdict:
    if observation.status == "unsupported":
        return Verdict("unsupported", reason=observation.message)
    if filled.op.program and filled.expectation.refusal:
        return Verdict("unsupported", reason=filled.expectation.refusal)
    if is_refusal(filled, observation):
        return Verdict("unsupported", reason="refuses integer input" if filled.integer else "refuses mixed dtypes")
    if filled.case.derivative and observation.status != "ok" and observation.stage in ("forward", "gradient"):
        return Verdict("inconclusive")  # that is for the cases of those stages to find
    mismatches, graded = list(_of_the_call(filled, observation)), list[ValueVerdict]()
    for item, tensor in filled.results(observation).items():
        found = list(_of_the_form(filled, item, tensor, observation.returns)) if tensor else []
        mismatches += found
        if item in filled.expectation.answers and not any(m.symptom is Symptom.WRONG_SHAPE for m in found):
            own = judge_values(filled, item, _unrounded(filled, item, tensor, observation), care)
            if own and own.mismatch and is_mean_of_rows(filled, item, tensor, care):
                own = ValueVerdict()
            if own and own.mismatch:
                mismatches.append(_as_documented(filled, own.mismatch, item, tensor, observation, care))
            graded += filter(None, [own])
    if mismatches:
        return Verdict("failed", _worst_of_each_key(mismatches))
    empty = not any(answer.want.size for answer in filled.expectation.answers.values())
    agreed = (graded or empty) and all(own.conclusive for own in graded)
    return Verdict("agreed" if agreed else "inconclusive", closeness=max((own.closeness for own in graded), default=0))


def _worst_of_each_key(mismatches: list[Mismatch]) -> tuple[Mismatch, ...]:
    ranked = sorted(mismatches, key=lambda m: -m.excess)
    alike = ([m for m in ranked if m.key == key] for key in dict.fromkeys(m.key for m in reversed(ranked)))
    return tuple(replace(worst, behind=tuple(rest)) if rest else worst for worst, *rest in alike)


def _of_the_call(filled: FilledCase, observation: Observation) -> Iterator[Mismatch]:
    if observation.status != "ok":
        yield mismatch_in(filled, stopped_by(observation.status), observation.stage, observation.message, "a result")
    for name in () if filled.case.derivative else observation.changed:
        if name not in filled.op.writable(filled.case.options):
            stage: Stage = "forward" if name in filled.case.tensors else "gradient"
            yield mismatch_in(filled, Symptom.INPUT_CHANGED, stage, f"{name} changed", f"{name} left as it was")


def _of_the_form(filled: FilledCase, item: Item, tensor: Tensor, returns: str) -> Iterator[Mismatch]:
    """Check dtype and shape. With mixed inputs, any of their dtypes may be the framework's rule."""
    op, case, stage = filled.op, filled.case, filled.stage(item)
    own = case.tensors[item].dtype if isinstance(item, str) else op.dtype(case)
    if theirs := filled.expectation.dtype_of(item):
        if tensor.dtype not in (theirs, returns) and not ("int" in theirs and "int" in tensor.dtype):
            # A reference that widens its input often has no reason to narrow its result again.
            widened = tensor.dtype == own and theirs in PRECISIONS and PRECISIONS[theirs].digits > case.precision.digits
            yield Mismatch(
                Symptom.WRONG_DTYPE, stage, filled.expectation.ordinary and not widened, tensor.dtype, theirs, item
            )
    elif isinstance(item, int) and item < len(op.outputs) and op.outputs[item] in op.positions:
        if "int" not in tensor.dtype:
            yield mismatch_in(filled, Symptom.WRONG_DTYPE, stage, tensor.dtype, "an integer dtype", item)
    elif tensor.dtype != own and (isinstance(item, str) or not (filled.integer or op.discrete)):
        by_convention = isinstance(item, int) and tensor.dtype == returns != INTEGER
        if tensor.dtype not in case.floats and not by_convention:
            yield mismatch_in(filled, Symptom.WRONG_DTYPE, stage, tensor.dtype, own, item)
        elif isinstance(item, str):
            major = bool(case.compute) and filled.expectation.ordinary  # an optimiser gets it
            yield Mismatch(Symptom.WRONG_DTYPE, stage, major, tensor.dtype, own, item)
    shape = case.tensors[item].shape if isinstance(item, str) else filled.expectation.want[item].shape
    if tensor.values.shape != shape:
        yield mismatch_in(filled, Symptom.WRONG_SHAPE, stage, f"shape {tensor.values.shape}", f"shape {shape}", item)


def _unrounded(filled: FilledCase, item: Item, tensor: Tensor | None, observation: Observation) -> Tensor | None:
    want = filled.expectation.answers[item].want
    rounds = filled.integer and tensor and tensor.dtype == observation.returns == INTEGER
    return unrounded(tensor, want) if rounds and tensor and tensor.values.shape == want.shape else tensor


def _as_documented(
    filled: FilledCase, wrong: Mismatch, item: Item, tensor: Tensor | None, observation: Observation, care: Care
) -> Mismatch:
    if tensor is None or wrong.symptom not in (Symptom.WRONG_NUMBER, Symptom.GROSS):
        return wrong
    if tensor.dtype == observation.returns == INTEGER:
        return replace(wrong, got=float(tensor.values[wrong.index]), allowed=wrong.allowed + 0.5)
    if observation.trade and filled.fast(observation.trade[0]).explains(item, tensor.values, care):
        source = "{}; the stable way is {}".format(*observation.trade)
        return replace(wrong, symptom=Symptom.LOST_DIGITS, major=False, source=source)
    return wrong

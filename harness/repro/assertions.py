"""The numbers that a bug-report script asserts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from layerdiff.adapters.call import Call, Observation, Tensor
from layerdiff.adapters.scripts.claims import Assertion, ElementClaim, Index, RateClaim, ScriptRequest
from layerdiff.cases.declare.catalogue import OPS, Item
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.randomness import read_draw, unlikely_event
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch

from .attempts import Attempt


def largest(filled: FilledCase, item: Item) -> Index:
    answer = filled.expectation.answers[item]
    sizes = np.where(answer.free, -1, np.nan_to_num(np.abs(answer.want)))
    return tuple(map(int, np.unravel_index(np.argmax(sizes), sizes.shape)))


def element_claim(filled: FilledCase, item: Item, index: Index, mismatch: Mismatch | None) -> ElementClaim:
    answer, symptom = filled.expectation.answers[item], mismatch.symptom if mismatch else None
    with np.errstate(over="ignore"):
        want, low, high = (float(values[index]) for values in (answer.want, answer.low, answer.high))
        allowed = mismatch.allowed if mismatch else float(filled.bounds.at(item, "textbook", 8)[index])
    indices: tuple[Index, ...] = (index,)
    if mismatch and symptom is Symptom.WRONG_TOTAL:
        groups = np.asarray(answer.groups)
        indices = tuple(map(tuple, np.argwhere(groups == groups[index]).tolist()))
        want = low = high = float(mismatch.want)
    rounded = None if symptom is Symptom.NON_FINITE else float(f"{allowed * 1.005:.3g}")
    careful = symptom in (Symptom.LOST_DIGITS, Symptom.GROSS)
    reason = "what rounding explains" + (" in a careful algorithm" if careful else "")
    if symptom is Symptom.BIAS:
        reason += " on average over such elements"
    return ElementClaim(indices, want, low, high, rounded, reason)


def rate_claim(filled: FilledCase, observation: Observation) -> RateClaim:
    reading = read_draw(filled.inputs, observation)
    found = reading and unlikely_event(reading, filled.precision)
    assert found
    event = found.event
    return RateClaim(event.name, event.source, event.probability, 0.9 * abs(found.share - event.probability))


def script_request(
    filled: FilledCase, attempt: Attempt, mismatch: Mismatch | None, item: Item, comments: Sequence[str]
) -> ScriptRequest:
    """For an adapter that writes its own scripts. Without a mismatch, the script checks the largest element."""
    e, target, seen = filled.expectation, attempt.subject.target, attempt.observation
    element = None
    if mismatch:
        assertion = mismatch.symptom.about.assertion
        if assertion in (Assertion.ELEMENT, Assertion.TWIN_VALUE):
            element = element_claim(filled, item, mismatch.index, mismatch)
    elif e.want[item].size and not e.answers[item].free.all():
        assertion, element = Assertion.ELEMENT, element_claim(filled, item, largest(filled, item), None)
    else:
        assertion = Assertion.SHAPE
    return ScriptRequest(
        target.adapter,
        target.device,
        comments,
        filled.call(attempt.subject.api),
        seen,
        _by_reference,
        filled.random,
        tuple(filled.op.writable(filled.case.options)),
        assertion,
        item,
        e.want[item].shape if item in e.want else (),
        str(mismatch.want) if mismatch else "",
        element,
        rate_claim(filled, seen) if assertion is Assertion.RATE else None,
    )


def _by_reference(call: Call) -> Observation:
    """The script needs only the shapes of what lies between the links."""
    tensors = {name: x and x.values for name, x in call.tensors.items()}
    with np.errstate(all="ignore"):
        y, _ = OPS[call.op].definition.function(**tensors, **call.options)
    x = call.tensors["x"]
    assert x is not None
    return Observation(outputs=(Tensor(np.asarray(y[0] if isinstance(y, tuple) else y), x.dtype),))

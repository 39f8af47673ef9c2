"""Cases and mismatches in words."""

from __future__ import annotations

import math

from .cases.case import CONTIGUOUS, FIRST, JVP, Case, TensorSpec
from .cases.catalogue import Item, Op
from .cases.dtypes import PRECISIONS, Values
from .cases.smaller import READABLE, shortest
from .diagnosis import Diagnosis
from .judge import Judge
from .subject import WHERE
from .verdict import Mismatch

_SENTENCES = {
    "inferred": "inferred as {got} by {source}, but runs as {want}",
    "unknown": "inferred as {got} by {source}, and runs as {want}",
    "uninferred": "under {source}, {got}",
    "overinferred": "inferred as {got} by {source}, but the real call raises {want}",
    "same draw": "{got} {want}",
    "retraced": "the same call again traced {got}",
    "state": "went in as {want} and came out as {got}",
    "misplaced": "came back on {got}, with its inputs on {want}",
    "refuses": "raises {got}, but {source} gives {want}",
    "accepts": "gives {got}, but {source} raises {want}",
    "unlike": "got {got}, but {want} {source}",
}
CALLED = {
    "no_grad": "called without gradients, as under no_grad",
    "backward_twice": "in a second backward pass over a kept graph",
    "inplace_output": "with the output changed in place before the backward pass",
    "vmap": "under vmap over a first axis",
    "vmap_last": "under vmap over a last axis",
}
_STAGES = {
    "gradient": ", in the backward pass",
    "jvp": ", in forward mode",
    "second_order": ", in the second derivative",
}


def number(value: float, dtype: str) -> str:
    """As few digits as tell the value from its neighbours in the dtype."""
    return repr(shortest(float(value), dtype)) if dtype in PRECISIONS else repr(value)


def true_value(value: float, dtype: str) -> str:
    """A few digits more than the dtype holds, as the true value is not one of its numbers."""
    digits = min(math.ceil(PRECISIONS[dtype].digits * math.log10(2)) + 2, 17)
    return repr(float(f"{value:.{digits}g}"))


def nested(values: Values, dtype: str) -> str:
    if values.ndim == 0:
        return number(values.item(), dtype)
    return f"[{', '.join(nested(row, dtype) for row in values)}]"


def item_name(op: Op, item: Item) -> str:
    if isinstance(item, str):
        return f"d{item}"
    name = op.outputs[item] if item < len(op.outputs) else f"y{item or ''}"
    return f"new {name}" if name in op.state else name


def result_name(judge: Judge, item: Item) -> str:
    name = item_name(judge.op, item)
    return f"tangent of {name}" if judge.case.derivative else name


def tensor_text(spec: TensorSpec, values: Values) -> str:
    form = f"{spec.dtype}{list(spec.shape)}" + ("" if spec.layout == CONTIGUOUS else f" {spec.layout}")
    if not spec.size:
        return form
    if spec.size > 4 and (values == values.flat[0]).all():
        return f"{form} all {number(values.flat[0].item(), spec.dtype)}"
    if spec.size <= READABLE:
        return f"{form} {nested(values, spec.dtype)}"
    recipe = spec.recipe
    text = f"{form} {recipe.kind}({', '.join(f'{argument:g}' for argument in recipe.arguments[:8])})"
    if recipe.flat is not None:
        text += f", constant along axis {recipe.flat}"
    if recipe.period and spec.shape[0] > recipe.period:
        text += f", repeating after {recipe.period} along axis 0"
    if recipe.total is not None:
        text += f", scaled to add up to 1 along axis {recipe.total}"
    if recipe.padding and recipe.sprinkle:
        part = f"{'first' if recipe.padding > 0 else 'last'} {abs(recipe.padding):.0%}"
        text += f", with {recipe.sprinkle[0]:g} in the {part} of axis {(recipe.line or 0) % len(spec.shape)}"
    elif recipe.sprinkle and (recipe.share or recipe.line is not None):
        text += f", with some {', '.join(dict.fromkeys(f'{value:g}' for value in recipe.sprinkle))}"
    return text


def inputs_text(judge: Judge, cotangents: bool = True) -> str:
    """One line for each tensor, then the options."""
    case, e = judge.case, judge.expectation
    lines = [f"{name} = {tensor_text(spec, e.stored[name])}" for name, spec in case.tensors.items()]
    for index, (spec, dy) in enumerate(zip(case.cotangents, e.stored_cotangents, strict=True)):
        if spec and dy and cotangents and case.differentiate:
            lines.append(f"d{item_name(judge.op, index)} = {tensor_text(spec, dy.values)}")
    lines += [f"tangent of {name} = {tensor_text(t, e.stored_tangents[name])}" for name, t in case.tangents.items()]
    if case.options:
        lines.append(", ".join(f"{name}={value!r}" for name, value in case.options.items()))
    ways = [
        case.derivative.replace("_", " ") if case.derivative != JVP else "",
        CALLED.get(case.way, ""),
        case.compute and f"mixed precision in {case.compute}",
        "" if case.placement == FIRST else f"placement: {case.placement}",
    ]
    lines += filter(None, ["; ".join(filter(None, ways))])
    return "\n".join(lines)


def message(api: str, judge: Judge, mismatch: Mismatch, diagnosis: Diagnosis) -> str:
    """What, where, by how much, and why."""
    why = "; ".join(filter(None, (diagnosis.cause, diagnosis.evidence, diagnosis.convention)))
    return f"{api}{_place(judge, mismatch)}: {got_and_want(judge.case, mismatch)} ({why})"


def got_and_want(case: Case, mismatch: Mismatch) -> str:
    got, want, dtype = mismatch.got, mismatch.want, case.precision.name
    if mismatch.symptom in ("raised", "crashed", "hung", "lost", "changed"):
        return str(got)
    if mismatch.symptom in _SENTENCES:
        return _SENTENCES[mismatch.symptom].format(
            got=got, want=want, source=WHERE.get(mismatch.source, mismatch.source)
        )
    if mismatch.symptom == "disagrees":
        return f"got {true_value(float(got), dtype)}, but {true_value(float(want), dtype)} in eager mode"
    if isinstance(got, str) or isinstance(want, str):
        return f"got {got}, want {want}"
    if mismatch.symptom == "unrepeatable":
        return f"got {want!r}, then {got!r}"
    shown = number(got, dtype) if len(case.floats) == 1 and mismatch.symptom != "total" else true_value(got, dtype)
    text = f"got {shown}, want {true_value(want, dtype)}"
    return f"{text} ± {mismatch.allowed:.1e}" if math.isfinite(got) and math.isfinite(want) else text


def _elementwise(judge: Judge, item: Item) -> bool:
    """Whether the item's element belongs to the same element of x. glu's does not, nor that of prelu's weight."""
    e = judge.expectation
    return item in (0, "x") and e.first_order[0].shape == e.stored["x"].shape


def _place(judge: Judge, mismatch: Mismatch) -> str:
    if mismatch.item is None:
        return _STAGES.get(mismatch.stage, "")
    name = result_name(judge, mismatch.item)
    if isinstance(mismatch.got, str):
        return f", {name}"
    if judge.op.family == "activation" and _elementwise(judge, mismatch.item):
        x = judge.expectation.stored["x"][mismatch.index].item()
        return f" at x = {number(x, judge.case.tensors['x'].dtype).removesuffix('.0')}"
    element = f"{name}{list(mismatch.index) if mismatch.index else ''}"
    return f", total of {element} and its ties" if mismatch.symptom == "total" else f", {element}"

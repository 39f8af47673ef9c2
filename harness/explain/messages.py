"""Cases and mismatches in words."""

from __future__ import annotations

import math

from layerdiff.cases.declare.catalogue import Item, Op
from layerdiff.cases.generate.smaller import READABLE, shortest
from layerdiff.cases.model.case import CONTIGUOUS, FIRST, JVP, Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.cases.model.ways import Way
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch

from .diagnosis import Diagnosis

CALLED = {
    "no_grad": "called without gradients, as under no_grad",
    "backward_twice": "in a second backward pass over a kept graph",
    "inplace_output": "with the output changed in place before the backward pass",
    "vmap": "under vmap",
    "vmap_last": "under vmap over a last axis",
    "vmap_others": "under vmap over all tensors but the first",
    "vmap_all": "under vmap over all tensors",
    "vmap_gradients": "with the backward pass under vmap, as for per-sample gradients",
    "vmap_sums": "under vmap, with each slice's output weighted and summed",
    "out": "with out=",
    "inplace": "in its in-place form",
}
_DETAILS = {"axis": "along axis {}", "slices": "mapped length {:,}", "layout": "writing to {} memory"}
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


def result_name(filled: FilledCase, item: Item) -> str:
    name = item_name(filled.op, item)
    return f"tangent of {name}" if filled.case.derivative else name


def tensor_text(spec: TensorSpec, values: Values) -> str:
    form = f"{spec.dtype}{list(spec.shape)}" + ("" if spec.layout == CONTIGUOUS else f" {spec.layout}")
    if not spec.size:
        return form
    if spec.size > 4 and (values == values.flat[0]).all():
        return f"{form} all {number(values.flat[0].item(), spec.dtype)}"
    if spec.size <= READABLE:
        return f"{form} {nested(values, spec.dtype)}"
    if (recipe := spec.recipe).explicit:
        return f"{form} from {values.min():g} to {values.max():g}"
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


def inputs_text(filled: FilledCase, cotangents: bool = True) -> str:
    """One line for each tensor, then the options."""
    case, inputs = filled.case, filled.inputs
    lines = [f"{name} = {tensor_text(spec, inputs.stored[name])}" for name, spec in case.tensors.items()]
    for index, (spec, dy) in enumerate(zip(case.cotangents, inputs.stored_cotangents, strict=True)):
        if spec and dy and cotangents and case.differentiate:
            lines.append(f"d{item_name(filled.op, index)} = {tensor_text(spec, dy.values)}")
    lines += [
        f"tangent of {name} = {tensor_text(t, inputs.stored_tangents[name])}" for name, t in case.tangents.items()
    ]
    if case.options:
        lines.append(", ".join(f"{name}={value!r}" for name, value in case.options.items()))
    way = Way.of(case.way)
    ways = [
        case.derivative.replace("_", " ") if case.derivative != JVP else "",
        ", ".join([CALLED.get(way.kind, ""), *(_DETAILS[name].format(value) for name, value in way.details.items())]),
        case.compute and f"mixed precision in {case.compute}",
        "" if case.placement == FIRST else f"placement: {case.placement}",
    ]
    lines += filter(None, ["; ".join(filter(None, ways))])
    return "\n".join(lines)


def message(api: str, filled: FilledCase, mismatch: Mismatch, diagnosis: Diagnosis) -> str:
    """What, where, by how much, and why."""
    why = "; ".join(filter(None, (diagnosis.cause, diagnosis.evidence, diagnosis.convention)))
    return f"{api}{_place(filled, mismatch)}: {got_and_want(filled.case, mismatch)} ({why})"


def got_and_want(case: Case, mismatch: Mismatch) -> str:
    got, want, dtype = mismatch.got, mismatch.want, case.precision.name
    source = mismatch.twin.where if mismatch.twin else mismatch.source
    if sentence := mismatch.symptom.about.sentence:
        return sentence.format(got=got, want=want, source=source)
    if isinstance(got, str) or isinstance(want, str):
        return f"got {got}, want {want}"
    if mismatch.symptom is Symptom.VALUE_UNLIKE_TWIN:
        return f"got {true_value(got, dtype)}, but {true_value(want, dtype)} {source}"
    exact = len(case.floats) == 1 and mismatch.symptom is not Symptom.WRONG_TOTAL
    text = f"got {number(got, dtype) if exact else true_value(got, dtype)}, want {true_value(want, dtype)}"
    return f"{text} ± {mismatch.allowed:.1e}" if math.isfinite(got) and math.isfinite(want) else text


def _elementwise(filled: FilledCase, item: Item) -> bool:
    """Whether the item's element belongs to the same element of x. glu's does not, nor that of prelu's weight."""
    e = filled.expectation
    return item in (0, "x") and e.first_order[0].shape == e.inputs.stored["x"].shape


def _place(filled: FilledCase, mismatch: Mismatch) -> str:
    if mismatch.item is None:
        return _STAGES.get(mismatch.stage, "")
    name = result_name(filled, mismatch.item)
    if isinstance(mismatch.got, str):
        return f", {name}"
    if filled.op.family == "activation" and _elementwise(filled, mismatch.item):
        x = filled.inputs.stored["x"][mismatch.index].item()
        return f" at x = {number(x, filled.case.tensors['x'].dtype).removesuffix('.0')}"
    element = f"{name}{list(mismatch.index) if mismatch.index else ''}"
    return f", total of {element} and its ties" if mismatch.symptom is Symptom.WRONG_TOTAL else f", {element}"

"""A script for an upstream bug report. It needs only the framework and NumPy, and fails while the fault is there."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence

import numpy as np

from . import plugins
from .adapters.registry import ADAPTERS
from .adapters.script import Wanted, call_source
from .cases import ids
from .cases.catalogue import Item
from .cases.source import number_source, tensor_source
from .judge import Judge, Mismatch
from .randomness import read_draw, unlikely_event
from .reports.message import repro_command
from .reports.text import one_line
from .reproduce import Attempt
from .wording import item_name


def script(judge: Judge, attempts: Sequence[Attempt]) -> str:
    """Of the worst fault that these attempts met. If there is none, it shows the first one's output."""
    attempt = max(attempts, key=lambda a: (any(fault.mismatch.major for fault in a.faults), bool(a.faults)))
    judge = judge.given(attempt.observation)
    target, e = attempt.subject.target, judge.expectation
    mismatch = attempt.faults[0].mismatch if attempt.faults else None
    stage = mismatch.stage if mismatch else "forward"
    item = 0 if mismatch is None or mismatch.item is None else mismatch.item
    call = plugins.as_taken(ADAPTERS[target.adapter], e.call(attempt.subject.api))
    imports, body = call_source(target.adapter, call, Wanted(stage, item, target.mode, target.device))
    inputs = [line for name, spec in judge.case.tensors.items() for line in tensor_source(name, spec, e.stored[name])]
    for index, (spec, dy) in enumerate(zip(judge.case.cotangents, e.stored_cotangents, strict=True)):
        if spec and dy and stage == "gradient":
            inputs += tensor_source(f"dy{index}", spec, dy.values)
    versions = ", ".join(f"{name} {version}" for name, version in target.versions.items())
    about = [
        attempt.faults[0].message if attempt.faults else f"{attempt.subject.api} does not fail this case",
        f"Seen with {versions} on {target.device}, by: {repro_command(ids.encode(judge.case), target.name)}",
    ]
    # Comments follow the imports: on a file's first two lines, one could be read as its encoding.
    head = ["\n".join(imports), "\n".join(f"# {one_line(line)}" for line in about)]
    if mismatch and mismatch.symptom == "rate":
        program = ["\n".join([*inputs, "given = x.astype(float)"]), body.strip("\n"), _rate(judge, attempt)]
    else:
        program = _program(judge, mismatch, item, "\n".join(inputs), body.strip("\n"))
    return "\n\n".join([*head, *program]) + "\n"


def _rate(judge: Judge, attempt: Attempt) -> str:
    reading = read_draw(judge.expectation, attempt.observation)
    found = reading and unlikely_event(reading, judge.bounds.precision)
    assert found
    want = found.event.probability
    lines = [
        "x, y = given, got",
        f"got, want = np.mean({found.event.source}), {want:.4g}",
        f'print("share {found.event.name}: got", got, "want", want)',
        f"assert abs(got - want) < {0.9 * abs(found.share - want):.3g}",
    ]
    return "\n".join(lines)


def _program(judge: Judge, mismatch: Mismatch | None, item: Item, inputs: str, body: str) -> list[str]:
    name = item_name(judge.op, item)
    if mismatch is None:
        want = judge.expectation.want[item]
        if not want.size or judge.expectation.answers[item].free.all():
            return [inputs, body, _equal(name, "got.shape", want.shape)]
        return [inputs, body, _element(judge, item, _largest(judge, item), None)]
    match mismatch.symptom:
        case "raised" | "crashed" | "hung":
            return [inputs, body, 'print("no error")']
        case "dtype":
            return [inputs, body, _equal(name, "got_dtype", mismatch.want)]
        case "truncated":
            return [inputs, body, f'print("{name}: got", got_dtype, got, "want floats")\nassert "float" in got_dtype']
        case "shape":
            return [inputs, body, _equal(name, "got.shape", judge.expectation.want[item].shape)]
        case "changed":
            pulled = [f"dy{i}" for i, dy in enumerate(judge.case.cotangents) if dy and mismatch.stage == "gradient"]
            kept = [tensor for tensor in judge.case.tensors if tensor not in judge.op.writable(judge.case.options)]
            names = f"[{', '.join(pulled or kept)}]"
            test = f"for got, want in zip({names}, before):\n    np.testing.assert_array_equal(got.tolist(), want)"
            return [f"{inputs}\nbefore = [array.copy() for array in {names}]", body, test]
        case "unrepeatable":
            function = "def run():\n" + textwrap.indent(f"{inputs}\n{body}\nreturn got", "    ")
            return [function, "want = run()\nfor _ in range(20):\n    np.testing.assert_array_equal(run(), want)"]
        case "missing":
            return [inputs, body, _element(judge, item, _largest(judge, item), None)]
    return [inputs, body, _element(judge, item, mismatch.index, mismatch)]


def _equal(name: str, got: str, want: object) -> str:
    return f'want = {want!r}\nprint("{name}: got", {got}, "want", want)\nassert {got} == want'


def _largest(judge: Judge, item: Item) -> tuple[int, ...]:
    answer = judge.expectation.answers[item]
    sizes = np.where(answer.free, -1, np.nan_to_num(np.abs(answer.want)))
    return tuple(map(int, np.unravel_index(np.argmax(sizes), sizes.shape)))


def _element(judge: Judge, item: Item, index: tuple[int, ...], mismatch: Mismatch | None) -> str:
    answer, name = judge.expectation.answers[item], item_name(judge.op, item)
    with np.errstate(over="ignore"):
        want, low, high = (float(values[index]) for values in (answer.want, answer.low, answer.high))
        allowed = mismatch.allowed if mismatch else float(judge.bounds.at(item, "textbook", 8)[index])
    got, label = f"got{list(index) if index else '[()]'}", f"{name}{list(index) if index else ''}"
    if mismatch and mismatch.symptom == "total":
        tied = np.argwhere(np.asarray(answer.groups) == np.asarray(answer.groups)[index]).tolist()
        got, label = f"sum(got[tuple(index)] for index in {tied})", f"{name}, summed over tied elements"
        want = low = high = float(mismatch.want)
    lines = [f"got = float({got})", f"want = {number_source(want)}  # computed in higher precision"]
    if not math.isfinite(want):
        test = "np.isnan(got)" if math.isnan(want) else "got == want"
    elif mismatch and mismatch.symptom == "non-finite":
        test = "np.isfinite(got)"
    else:
        careful = " in a careful algorithm" if mismatch and mismatch.symptom == "digits" else ""
        lines.append(f"allowed = {number_source(float(f'{allowed * 1.005:.3g}'))}  # what rounding explains{careful}")
        span = f"{number_source(low)} - allowed <= got <= {number_source(high)} + allowed"
        test = "abs(got - want) <= allowed" if low == high else f"{span}  # any of these is right"
    return "\n".join([*lines, f'print("{label}: got", got, "want", want)', f"assert {test}"])

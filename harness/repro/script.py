"""A script for an upstream bug report. It needs only the framework and NumPy, and fails while the fault is there."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from layerdiff.adapters.discovery.registry import load_named
from layerdiff.adapters.scripts.claims import Assertion
from layerdiff.adapters.scripts.script import call_source
from layerdiff.adapters.scripts.wanted import RETRACE, Wanted
from layerdiff.adapters.switches import switches
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.generate.source import number_source, tensor_source
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import FIRST
from layerdiff.examine.same_draw import reseeded
from layerdiff.explain.messages import result_name
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import as_seen
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.message import repro_command
from layerdiff.reports.model.text import one_line
from layerdiff.targets import plugins

from .assertions import element_claim, largest, rate_claim, script_request
from .attempts import Attempt


def bug_script(filled: FilledCase, attempts: Sequence[Attempt]) -> str:
    """Of the worst fault that these attempts met. If there is none, it shows the first one's output."""
    attempt = max(attempts, key=lambda a: (any(fault.mismatch.major for fault in a.faults), bool(a.faults)))
    filled = as_seen(filled, attempt.observation)
    target, e = attempt.subject.target, filled.expectation
    # Shrinking drops the backward pass from the witness of a forward fault. So a case that has one is about it.
    fault = max(attempt.faults, key=lambda f: (f.mismatch.major, f.mismatch.stage != "forward"), default=None)
    mismatch = fault.mismatch if fault else None
    stage = mismatch.stage if mismatch else e.inputs.stage(next(iter(e.want)))
    item = _item(filled, stage, mismatch)
    versions = ", ".join(f"{name} {version}" for name, version in target.versions.items())
    about = [
        fault.message if fault else f"{attempt.subject.api} does not fail this case",
        f"Seen with {versions} on {target.device}, by: {repro_command(ids.encode(filled.case), target.name)}",
    ]
    adapter, assertion = attempt.subject.adapter, mismatch and mismatch.symptom.about.assertion
    if adapter.script_writer:
        request = script_request(filled, attempt, mismatch, item, [one_line(line) for line in about])
        return str(load_named(adapter.script_writer)(request))
    call = plugins.as_taken(adapter, filled.call(attempt.subject.api))
    settings = switches(target.env)  # no secrets
    if mismatch and mismatch.symptom.has(Sign.STOCK) and adapter.override:
        settings = {**settings, adapter.override.variable: adapter.override.default}
    wanted = Wanted(
        stage, item, target.mode, target.device, _probe(mismatch), settings, attempt.observation.compiled_at
    )
    imports, body = call_source(target.adapter, call, wanted)
    inputs = [
        line for name, spec in filled.case.tensors.items() for line in tensor_source(name, spec, e.inputs.stored[name])
    ]
    for index, (spec, dy) in enumerate(zip(filled.case.cotangents, e.inputs.stored_cotangents, strict=True)):
        if spec and dy and stage != "forward":
            inputs += tensor_source(f"dy{index}", spec, dy.values)
    for name, spec in filled.case.tangents.items():
        inputs += tensor_source(f"t_{name}", spec, e.inputs.stored_tangents[name])
    # Comments follow the imports: on a file's first two lines, one could be read as its encoding.
    head = ["\n".join(imports), "\n".join(f"# {one_line(line)}" for line in about)]
    if assertion is Assertion.RATE:
        program = ["\n".join([*inputs, "given = x.astype(float)"]), body.strip("\n"), _rate(filled, attempt)]
    elif assertion is Assertion.FRESH_DRAWS:
        _, other = call_source(target.adapter, reseeded(call), wanted)
        test = 'same = np.mean(here() == there())\nprint("share of equal elements:", same)\nassert same < 1'
        program = [*_functions(inputs, "got", body, other), test]
    elif mismatch and assertion in (Assertion.TWIN_WORKS, Assertion.TWIN_DTYPE, Assertion.TWIN_VALUE):
        twin = next(twin for twin in attempt.subject.twins(filled.case) if twin.cause is mismatch.twin)
        plainer = replace(wanted, mode=twin.target.mode, device=twin.target.device, compiled_at={})
        placed = replace(call, placement=FIRST) if twin.cause is Cause.PLACEMENT else call
        more, other = call_source(target.adapter, placed, plainer)
        head[0] = "\n".join(dict.fromkeys([*imports, *more]))
        program = _both_ways(mismatch, twin.cause, inputs, body, other)
    else:
        program = _program(filled, mismatch, item, "\n".join(inputs), body.strip("\n"))
    return "\n\n".join([*head, *program]) + "\n"


def _item(filled: FilledCase, stage: str, mismatch: Mismatch | None) -> Item:
    if mismatch and mismatch.item is not None:
        return mismatch.item
    return filled.case.differentiate[0] if stage in ("gradient", "second_order") else 0


def _probe(mismatch: Mismatch | None) -> str:
    if mismatch and mismatch.symptom.has(Sign.FROM_INFERENCE):
        return mismatch.source
    return RETRACE if mismatch and mismatch.symptom is Symptom.RETRACED else ""


def _both_ways(mismatch: Mismatch, twin: Cause, inputs: Sequence[str], *bodies: str) -> list[str]:
    """The call as the target makes it and as its twin does. A set of kernels cannot change within one process."""
    result = (
        f"float(got{list(mismatch.index) or '[()]'})" if mismatch.symptom is Symptom.VALUE_UNLIKE_TWIN else "got_dtype"
    )
    outcome = "def outcome(run):\n    try:\n        return run()\n    except Exception as error:\n"
    outcome += '        print(repr(error))\n        return "an exception"'
    test = (
        f"abs(got - other) <= {2 * mismatch.allowed:.3g}"
        if mismatch.symptom is Symptom.VALUE_UNLIKE_TWIN
        else "got == other"
    )
    lines = ["got, other = outcome(here), outcome(there)", f'print("got", got, "and {twin.where}", other)']
    return [*_functions(inputs, result, *bodies), outcome, "\n".join([*lines, f"assert {test}"])]


def _functions(inputs: Sequence[str], result: str, *bodies: str) -> list[str]:
    return [
        f"def {name}():\n" + textwrap.indent("\n".join([*inputs, body.strip("\n"), f"return {result}"]), "    ")
        for name, body in zip(("here", "there"), bodies, strict=True)
    ]


def _rate(filled: FilledCase, attempt: Attempt) -> str:
    claim = rate_claim(filled, attempt.observation)
    lines = [
        "x, y = given, got",
        f"got, want = np.mean({claim.source}), {claim.want:.4g}",
        f'print("share {claim.name}: got", got, "want", want)',
        f"assert abs(got - want) < {claim.allowed:.3g}",
    ]
    return "\n".join(lines)


def _program(filled: FilledCase, mismatch: Mismatch | None, item: Item, inputs: str, body: str) -> list[str]:
    name = result_name(filled, item)
    if mismatch is None:
        want = filled.expectation.want[item]
        if not want.size or filled.expectation.answers[item].free.all():
            return [inputs, body, _equal(name, "got.shape", want.shape)]
        return [inputs, body, _element(filled, item, largest(filled, item), None)]
    match mismatch.symptom.about.assertion:
        case Assertion.NO_ERROR | Assertion.INFERABLE:
            return [inputs, body, 'print("no error")']
        case Assertion.INFERRED_TYPE:
            inferred = 'inferred = f"{got_dtype}{got_shape if got_shape is None else list(got_shape)}"'
            return [inputs, body, f"{inferred}\n{_equal(name, 'inferred', mismatch.want)}"]
        case Assertion.NOT_INFERABLE:
            return [
                inputs,
                body,
                'assert False, f"inferred {got_dtype}{got_shape} for a call that raises when it runs"',
            ]
        case Assertion.STRONG_TYPE:
            return [inputs, body, _equal(f"whether {name} is weakly typed", "got_weak", False)]
        case Assertion.ONE_TRACE:
            return [inputs, body, _equal("traced again", "retraced", False)]
        case Assertion.PLACE:
            return [inputs, body, _equal(name, "got_place", mismatch.want)]
        case Assertion.DTYPE:
            return [inputs, body, _equal(name, "got_dtype", mismatch.want)]
        case Assertion.FLOATS:
            return [inputs, body, f'print("{name}: got", got_dtype, got, "want floats")\nassert "float" in got_dtype']
        case Assertion.SHAPE:
            return [inputs, body, _equal(name, "got.shape", filled.expectation.want[item].shape)]
        case Assertion.INPUTS_KEPT:
            pulled = [f"dy{i}" for i, dy in enumerate(filled.case.cotangents) if dy and mismatch.stage == "gradient"]
            kept = [tensor for tensor in filled.case.tensors if tensor not in filled.op.writable(filled.case.options)]
            names = f"[{', '.join(pulled or kept)}]"
            test = f"for got, want in zip({names}, before):\n    np.testing.assert_array_equal(got.tolist(), want)"
            return [f"{inputs}\nbefore = [array.copy() for array in {names}]", body, test]
        case Assertion.REPEATS:
            function = "def run():\n" + textwrap.indent(f"{inputs}\n{body}\nreturn got", "    ")
            return [function, "want = run()\nfor _ in range(20):\n    np.testing.assert_array_equal(run(), want)"]
        case Assertion.DERIVATIVE:
            return [inputs, body, _element(filled, item, largest(filled, item), None)]
    return [inputs, body, _element(filled, item, mismatch.index, mismatch)]


def _equal(name: str, got: str, want: object) -> str:
    return f'want = {want!r}\nprint("{name}: got", {got}, "want", want)\nassert {got} == want'


def _element(filled: FilledCase, item: Item, index: tuple[int, ...], mismatch: Mismatch | None) -> str:
    claim, name = element_claim(filled, item, index, mismatch), result_name(filled, item)
    got, label = f"got{list(index) if index else '[()]'}", f"{name}{list(index) if index else ''}"
    if mismatch and mismatch.symptom is Symptom.WRONG_TOTAL:
        tied = list(map(list, claim.indices))
        got, label = f"sum(got[tuple(index)] for index in {tied})", f"{name}, summed over tied elements"
    lines = [f"got = float({got})", f"want = {number_source(claim.want)}  # computed in higher precision"]
    if not math.isfinite(claim.want):
        test = "np.isnan(got)" if math.isnan(claim.want) else "got == want"
    elif claim.allowed is None:
        test = "np.isfinite(got)"
    else:
        lines.append(f"allowed = {number_source(claim.allowed)}  # {claim.reason}")
        span = f"{number_source(claim.low)} - allowed <= got <= {number_source(claim.high)} + allowed"
        test = "abs(got - want) <= allowed" if claim.low == claim.high else f"{span}  # any of these is right"
    return "\n".join([*lines, f'print("{label}: got", got, "want", want)', f"assert {test}"])

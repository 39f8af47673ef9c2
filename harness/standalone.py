"""A script for an upstream bug report. It needs only the framework and NumPy, and fails while the fault is there."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from . import plugins
from .adapters.registry import ADAPTERS, X64_MODE
from .adapters.script import RETRACE, Wanted, call_source
from .adapters.switches import switches
from .cases import ids
from .cases.case import FIRST
from .cases.catalogue import Item
from .cases.source import number_source, tensor_source
from .judge import Judge
from .reports.message import repro_command
from .reports.text import one_line
from .reproduce import Attempt
from .same_draw import reseeded
from .script_claims import element_claim, largest, rate_claim
from .standalone_julia import julia_script
from .subject import WHERE, in_julia
from .verdict import Mismatch
from .wording import result_name


def script(judge: Judge, attempts: Sequence[Attempt]) -> str:
    """Of the worst fault that these attempts met. If there is none, it shows the first one's output."""
    attempt = max(attempts, key=lambda a: (any(fault.mismatch.major for fault in a.faults), bool(a.faults)))
    judge = judge.given(attempt.observation)
    target, e = attempt.subject.target, judge.expectation
    # Shrinking drops the backward pass from the witness of a forward fault. So a case that has one is about it.
    fault = max(attempt.faults, key=lambda f: (f.mismatch.major, f.mismatch.stage != "forward"), default=None)
    mismatch = fault.mismatch if fault else None
    stage = mismatch.stage if mismatch else e.stage(next(iter(e.want)))
    item = _item(judge, stage, mismatch)
    versions = ", ".join(f"{name} {version}" for name, version in target.versions.items())
    about = [
        fault.message if fault else f"{attempt.subject.api} does not fail this case",
        f"Seen with {versions} on {target.device}, by: {repro_command(ids.encode(judge.case), target.name)}",
    ]
    if in_julia(target):
        return julia_script(judge, attempt, mismatch, item, [one_line(line) for line in about])
    call = plugins.as_taken(ADAPTERS[target.adapter], e.call(attempt.subject.api))
    settings = switches(target.env)  # no secrets
    if mismatch and mismatch.symptom == "narrowed":
        settings, mismatch = {**settings, X64_MODE: "off"}, _as_plain(mismatch)
    wanted = Wanted(stage, item, target.mode, target.device, _probe(mismatch), settings)
    imports, body = call_source(target.adapter, call, wanted)
    inputs = [line for name, spec in judge.case.tensors.items() for line in tensor_source(name, spec, e.stored[name])]
    for index, (spec, dy) in enumerate(zip(judge.case.cotangents, e.stored_cotangents, strict=True)):
        if spec and dy and stage != "forward":
            inputs += tensor_source(f"dy{index}", spec, dy.values)
    for name, spec in judge.case.tangents.items():
        inputs += tensor_source(f"t_{name}", spec, e.stored_tangents[name])
    # Comments follow the imports: on a file's first two lines, one could be read as its encoding.
    head = ["\n".join(imports), "\n".join(f"# {one_line(line)}" for line in about)]
    if mismatch and mismatch.symptom == "rate":
        program = ["\n".join([*inputs, "given = x.astype(float)"]), body.strip("\n"), _rate(judge, attempt)]
    elif mismatch and mismatch.symptom == "same draw":
        _, other = call_source(target.adapter, reseeded(call), wanted)
        test = 'same = np.mean(here() == there())\nprint("share of equal elements:", same)\nassert same < 1'
        program = [*_functions(inputs, "got", body, other), test]
    elif mismatch and mismatch.symptom in ("accepts", "unlike", "disagrees"):
        twin = next(twin for twin in attempt.subject.twins(judge.case) if twin.cause == mismatch.source)
        plainer = replace(wanted, mode=twin.target.mode, device=twin.target.device)
        placed = replace(call, placement=FIRST) if twin.cause == "placement" else call
        more, other = call_source(target.adapter, placed, plainer)
        head[0] = "\n".join(dict.fromkeys([*imports, *more]))
        program = _both_ways(judge, mismatch, inputs, body, other)
    else:
        program = _program(judge, mismatch, item, "\n".join(inputs), body.strip("\n"))
    return "\n\n".join([*head, *program]) + "\n"


def _as_plain(narrowed: Mismatch) -> Mismatch:
    return replace(narrowed, symptom="dtype" if isinstance(narrowed.got, str) else "number")


def _item(judge: Judge, stage: str, mismatch: Mismatch | None) -> Item:
    if mismatch and mismatch.item is not None:
        return mismatch.item
    return judge.case.differentiate[0] if stage in ("gradient", "second_order") else 0


def _probe(mismatch: Mismatch | None) -> str:
    if mismatch and mismatch.symptom in ("inferred", "uninferred", "unknown", "overinferred", "weak"):
        return mismatch.source
    return RETRACE if mismatch and mismatch.symptom == "retraced" else ""


def _both_ways(judge: Judge, mismatch: Mismatch, inputs: Sequence[str], *bodies: str) -> list[str]:
    """The call as the target makes it and as its twin does. A set of kernels cannot change within one process."""
    result = f"float(got{list(mismatch.index) or '[()]'})" if mismatch.symptom == "disagrees" else "got_dtype"
    outcome = "def outcome(run):\n    try:\n        return run()\n    except Exception as error:\n"
    outcome += '        print(repr(error))\n        return "an exception"'
    test = f"abs(got - other) <= {2 * mismatch.allowed:.3g}" if mismatch.symptom == "disagrees" else "got == other"
    lines = ["got, other = outcome(here), outcome(there)", f'print("got", got, "and {WHERE[mismatch.source]}", other)']
    return [*_functions(inputs, result, *bodies), outcome, "\n".join([*lines, f"assert {test}"])]


def _functions(inputs: Sequence[str], result: str, *bodies: str) -> list[str]:
    return [
        f"def {name}():\n" + textwrap.indent("\n".join([*inputs, body.strip("\n"), f"return {result}"]), "    ")
        for name, body in zip(("here", "there"), bodies, strict=True)
    ]


def _rate(judge: Judge, attempt: Attempt) -> str:
    claim = rate_claim(judge, attempt.observation)
    lines = [
        "x, y = given, got",
        f"got, want = np.mean({claim.source}), {claim.want:.4g}",
        f'print("share {claim.name}: got", got, "want", want)',
        f"assert abs(got - want) < {claim.allowed:.3g}",
    ]
    return "\n".join(lines)


def _program(judge: Judge, mismatch: Mismatch | None, item: Item, inputs: str, body: str) -> list[str]:
    name = result_name(judge, item)
    if mismatch is None:
        want = judge.expectation.want[item]
        if not want.size or judge.expectation.answers[item].free.all():
            return [inputs, body, _equal(name, "got.shape", want.shape)]
        return [inputs, body, _element(judge, item, largest(judge, item), None)]
    match mismatch.symptom:
        case "raised" | "crashed" | "hung" | "lost" | "uninferred" | "refuses":
            return [inputs, body, 'print("no error")']
        case "inferred" | "unknown":
            inferred = 'inferred = f"{got_dtype}{got_shape if got_shape is None else list(got_shape)}"'
            return [inputs, body, f"{inferred}\n{_equal(name, 'inferred', mismatch.want)}"]
        case "overinferred":
            return [
                inputs,
                body,
                'assert False, f"inferred {got_dtype}{got_shape} for a call that raises when it runs"',
            ]
        case "weak":
            return [inputs, body, _equal(f"whether {name} is weakly typed", "got_weak", False)]
        case "retraced":
            return [inputs, body, _equal("traced again", "retraced", False)]
        case "misplaced":
            return [inputs, body, _equal(name, "got_place", mismatch.want)]
        case "dtype" | "state":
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
            return [inputs, body, _element(judge, item, largest(judge, item), None)]
    return [inputs, body, _element(judge, item, mismatch.index, mismatch)]


def _equal(name: str, got: str, want: object) -> str:
    return f'want = {want!r}\nprint("{name}: got", {got}, "want", want)\nassert {got} == want'


def _element(judge: Judge, item: Item, index: tuple[int, ...], mismatch: Mismatch | None) -> str:
    claim, name = element_claim(judge, item, index, mismatch), result_name(judge, item)
    got, label = f"got{list(index) if index else '[()]'}", f"{name}{list(index) if index else ''}"
    if mismatch and mismatch.symptom == "total":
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

"""How a script makes a call as one slice of a map. It mirrors `drivers.maps`, and copies that module's helpers."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from types import ModuleType

from ..call import Call
from ..drivers import maps
from ..drivers.driver import forward_only
from ..drivers.maps import PICKS, SUMS, Map
from .excerpt import Excerpt
from .wanted import Wanted

Lines = Callable[[Call, Wanted, Excerpt], Iterable[str]]
_HELPERS = (maps.stacked, maps.alone, maps.picking, maps.elements, maps.oddest)


def lines(call: Call, wanted: Wanted, binding: Excerpt, dialect: ModuleType, engine: Lines) -> Iterator[str]:
    """`engine` writes the framework's lines for the call of all slices. `dialect` spells its transforms."""
    if wanted.stage == "forward" and call.kind_of_way == maps.PER_SAMPLE:  # such a script is given no cotangents
        call = forward_only(call)
    plan = Map.of(call)
    before, after = list(_stacking(plan, call, wanted)), list(_reading(plan, wanted))
    for helper in _HELPERS:
        if any(f"{helper.__name__}(" in line for line in (*before, *after)):
            head, body = inspect.getsource(helper).split("\n", 1)
            yield re.sub(r": (tuple\[.*?\]|\w+)| -> \w+", "", head) + "\n" + body
    if plan.pulled:
        wanted = replace(wanted, stage="forward", item=len(binding.outputs) + plan.primals.index(str(wanted.item)))
    yield from (*before, *engine(plan.whole(call), wanted, _mapped(plan, call, binding, dialect)), *after)


def _stacking(plan: Map, call: Call, wanted: Wanted) -> Iterator[str]:
    for name, axis in plan.mapped.items():
        x = call.tensors[name]
        flipped = f"stacked({name}, {plan.slices}, {plan.own}, {axis})"
        yield f"{name} = {flipped if x and plan.flips(name, x) else f'np.stack([{name}] * {plan.slices}, {axis})'}"
    if plan.kind == SUMS:
        yield f"{PICKS} = picking({plan.summed}, {plan.slices}, {plan.stacking}).astype(float)"
    for dy in (f"dy{index}" for index, dy in enumerate(call.cotangents) if dy and wanted.stage != "forward"):
        flipped = f"stacked({dy}, {plan.slices}, {plan.own}, 0)"
        yield f"{dy} = {flipped if plan.pulled else f'alone({dy}, {plan.slices}, {plan.last})'}"


def _mapped(plan: Map, call: Call, binding: Excerpt, dialect: ModuleType) -> Excerpt:
    cotangents = [f"dy{index}" for index in plan.pulled]
    axes = {name: axis for name, axis in plan.axes if call.tensors[name]} | dict.fromkeys(cotangents, 0)
    tensors, results = ", ".join(axes), f"[{', '.join(binding.outputs)}]"
    body = [*binding.lines, f"return {results}"]
    if plan.pulled:
        primals, pulled = ", ".join(plan.primals), ", ".join(binding.outputs[index] for index in plan.pulled)
        cast = ", ".join(f"{dy}.{dialect.CAST}(pulled[{index}].dtype)" for index, dy in enumerate(cotangents))
        body = [
            f"def forward({primals}):",
            *_indented([*binding.lines, f"return [{pulled}], {results}"]),
            f"pulled, pullback, outputs = {dialect.VJP}(forward, {primals}, has_aux=True)",
            f"return [*outputs, *pullback([{cast}])]",
        ]
    count = len(binding.outputs) + len(plan.primals)
    outputs = ("y",) if count == 1 else tuple(f"y{index}" for index in range(count))
    vmap = dialect.VMAP.format(axes=(*axes.values(),), stacking=plan.stacking, tensors=tensors, first=next(iter(axes)))
    own = [f"def one({tensors}):", *_indented(body), f"[{', '.join(outputs)}] = {vmap}"]
    if plan.kind == SUMS:
        own.append(f"{outputs[0]} = ({outputs[0]} * {PICKS})" + (f".sum({plan.summed_axes})" if plan.summed else ""))
    return replace(binding, lines=tuple(own), outputs=outputs)


def _reading(plan: Map, wanted: Wanted) -> Iterator[str]:
    if plan.kind == SUMS and wanted.item == 0:
        yield f"got = oddest(elements(got[{plan.own}::3], {plan.summed}))"
    elif isinstance(wanted.item, str) and not plan.pulled:
        if wanted.item in plan.mapped:
            yield f"got = got.take({plan.last}, {plan.mapped[wanted.item]})"
    elif plan.own == plan.last:
        yield f"got = got.take({plan.own}, {plan.stacking})"
    else:
        yield f"got = oddest(np.moveaxis(got, {plan.stacking}, 0)[{plan.own}::3])"


def _indented(block: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in block]

"""Convolutions and pools with other padding."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from layerdiff.adapters.program import Step
from layerdiff.cases.model.dtypes import Values
from layerdiff.judge.traced import MISFITS

from ..closeness import OUTLIER, apart, typical
from ..formulas import EXACT, called
from ..graph import Change, LayerGraph, Node
from ..layouts import Shape
from ..port import Port
from ..stretch import Explanation, Stretch

MARGIN = 12  # a multiple of the usual strides
SHIFTS = (1, -1, 2, -2, 3, -3, 4, -4)
FILLS = {"edge": "the edge repeated", "reflect": "a reflection", "symmetric": "a mirror image", "wrap": "the far side"}


def is_window(step: Step) -> bool:
    name = called(step)
    return "pool" in name or "reduce_window" in name or ("conv" in name and "convert" not in name)


def _windows(nodes: Sequence[Node]) -> Iterator[tuple[Node, Step, tuple[int, ...]]]:
    """With each set of axes that may be the spatial ones: those whose length follows the input's."""
    for node in nodes:
        program = node.formula.program
        for step in filter(is_window, program.steps):
            before, after = program.shape(step.operands[0]), program.shape(step.results[0])
            if len(before) == len(after) > 2:
                for axes in (tuple(range(2, len(before))), tuple(range(1, len(before) - 1))):
                    yield node, step, axes


def _widened(step: Step, operands: list[Values], shifts: dict[int, int], fill: Any) -> list[Values]:
    """Its results on an input that is shifted by so much, within a margin that is wider than any padding."""
    x, own = operands[0], step.run(*operands)[0]
    widths = [(0, 0)] * x.ndim
    for axis, shift in shifts.items():
        margin = math.lcm(MARGIN, max(round(x.shape[axis] / own.shape[axis]), 1))
        widths[axis] = margin - shift, margin + shift
    how: dict[str, Any] = {"mode" if isinstance(fill, str) else "constant_values": fill}
    return list(step.run(np.pad(x, widths, **how), *operands[1:]))


def _padded(step: Step, shape: Shape, shifts: dict[int, int], fill: Any, one: Step, operands: list[Values]) -> Any:
    if one is not step:
        return None
    results = _widened(step, operands, shifts, fill)
    middle = tuple(slice((n - own) // 2, (n - own) // 2 + own) for n, own in zip(results[0].shape, shape, strict=True))
    return [np.ascontiguousarray(y[middle]) for y in results]


def padding(stretch: Stretch) -> Iterator[Explanation]:
    for node, step, axes in _windows(stretch.nodes):
        shape = node.formula.program.shape(step.results[0])
        neutral = -np.inf if "max" in called(step) else 0.0
        tries: list[tuple[dict[int, int], Any, str]] = []
        for shift in SHIFTS:
            words = f"{abs(shift)} {'less' if shift > 0 else 'more'} padding before, and as much "
            words += "more after" if shift > 0 else "less after"
            tries.append((dict.fromkeys(axes, shift), neutral, words))
            if abs(shift) == 1 and len(axes) > 1:
                tries += [
                    ({one: shift * (one == axis) for one in axes}, neutral, f"{words}, on axis {axis}") for axis in axes
                ]
        tries.append((dict.fromkeys(axes, 0), 0.0, "zeros as padding"))
        tries.append((dict.fromkeys(axes, 1), 0.0, "zeros as padding, 1 less before and as much more after"))
        tries += [(dict.fromkeys(axes, 0), fill, f"{words} as padding") for fill, words in FILLS.items()]
        for shifts, fill, words in tries:
            change = Change(steps={node: partial(_padded, step, shape, shifts, fill)})
            if stretch.exact(change) is None:  # these are not the spatial axes
                break
            yield Explanation("padding", f"matches with {words}", node, change)


def border(stretch: Stretch) -> Iterator[Explanation]:
    shape = stretch.got.shape
    for (node, _, axes), width in itertools.product(_windows(stretch.nodes), (1, 2, 3)):
        if max(axes) < len(shape):
            edge = np.ones(shape, bool)
            edge[tuple(slice(width, -width) if axis in axes else slice(None) for axis in range(len(shape)))] = False
            yield Explanation("padding", f"matches except within {width} of the border", node, excused=edge)


def cropped(graph: LayerGraph, port: Port, node: Node) -> str:
    """Words for a window whose result the port has in another size, as with no padding in place of some. Or none."""
    start = max((graph.anchors[key].number for key in graph.anchors_of(graph.cone(node.outputs[0]))), default=-1)
    estimate = graph.stored(node.outputs[0])
    shape = estimate.want.shape
    later = [
        value for value in port.trace.values[start + 1 :] if value.role == "result" and len(value.shape) == len(shape)
    ]
    for (_, step, axes), shift in itertools.product(_windows([node]), (0, 1)):
        wider = _on_wider_input(graph, node, step, dict.fromkeys(axes, shift))
        for value in later[:MARGIN] if wider is not None else ():
            for order in itertools.permutations(range(len(shape))):
                own = tuple(value.shape[axis] for axis in order)
                if own != shape and all(own[i] == n for i, n in enumerate(shape) if i not in axes) and value.is_float:
                    assert wider is not None
                    if _within(value.read().transpose(order), wider, axes, OUTLIER * estimate.noise):
                        return f"matches with other padding, which gives the shape {own} in place of {shape}"
    return ""


def _on_wider_input(graph: LayerGraph, node: Node, step: Step, shifts: dict[int, int]) -> Values | None:
    """The node's result with a margin. Its later steps, such as a bias, take the larger shape as well."""
    fill = -np.inf if "max" in called(step) else 0.0
    operands = [graph.exact(key) for key in node.inputs]
    try:
        edit = lambda one, xs: _widened(step, xs, shifts, fill) if one is step else None  # noqa: E731
        return node.formula.run(operands, EXACT, operands, edit, {})[0]
    except MISFITS:
        return None


def _within(part: Values, whole: Values, axes: tuple[int, ...], noise: float) -> bool:
    if part.ndim != whole.ndim or not typical(part):
        return False
    for start in range(min(whole.shape[axis] - part.shape[axis] for axis in axes) + 1):
        cut = whole[tuple(slice(start, start + n) if i in axes else slice(None) for i, n in enumerate(part.shape))]
        if cut.shape == part.shape and apart(cut, part) <= noise:
            return True
    return False

"""Matrix products and convolutions, with the bias that follows. They are read from primitives, whoever made them."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from ....models.op_call import Arranged, OpCall
from ....models.trace import Trace
from ..backward import Applied, from_inputs
from .functions import is_exact

_ELEMENTWISE = {
    "logistic": ("sigmoid", "jax.nn.sigmoid"),
    "tanh": ("tanh", "jax.nn.tanh"),
    "exp": ("exponential", "jax.numpy.exp"),
}
_LAYERS = {  # by library and class
    **{("flax", kind): "flax.nnx.Linear" for kind in ("Linear", "Dense", "LinearGeneral", "DenseGeneral")},
    ("flax", "Conv"): "flax.nnx.Conv",
    ("equinox", "Linear"): "equinox.nn.Linear",
    **{("equinox", f"Conv{rank}"): "equinox.nn.Conv" for rank in ("", "1d", "2d", "3d")},
}
_RESHAPES = ("reshape", "squeeze", "broadcast_in_dim", "transpose")


def primitive_calls(trace: Trace, applied: Sequence[Applied]) -> Iterator[tuple[range, OpCall]]:
    """Each call with its bias comes before the same call without."""
    data = from_inputs(trace)
    for position, (step, one) in enumerate(zip(applied, trace.operations, strict=True)):
        name, p, alone = step.computation.name, step.computation.params, range(position, position + 1)
        if len(one.operands) != len(step.operands) or not is_exact(p.get("precision")):
            continue
        if name in _ELEMENTWISE and p.get("accuracy") is None:
            yield alone, OpCall(*_ELEMENTWISE[name], {"x": Arranged(one.operands[0])}, (Arranged(one.results[0]),))
        elif name in ("dot_general", "conv_general_dilated"):
            shapes = [trace.values[n].shape for n in one.operands]
            call: OpCall | None
            if name == "dot_general":
                call = _product(p, one.operands, shapes, one.results[0], data)
            else:
                call = _convolution(p, one.operands, shapes, one.results[0])
            if call and call.op != "batched_matmul":
                call = replace(call, api=_LAYERS.get(step.maker, call.api))
                yield from _with_bias(trace, applied, position, call, data)
            if call:
                yield alone, call


def _product(p: Any, operands: Sequence[int], shapes: Sequence[Any], result: int, data: Collection[int]) -> OpCall:
    summed, batch = p["dimension_numbers"]
    free = [[a for a in range(len(shapes[side])) if a not in (*summed[side], *batch[side])] for side in (0, 1)]
    lengths = [tuple(shapes[side][axis] for axis in free[side]) for side in (0, 1)]
    rows, columns, terms = *map(math.prod, lengths), math.prod(shapes[0][axis] for axis in summed[0])

    def laid(side: int, order: Sequence[int], *shape: int) -> Arranged:
        return Arranged(operands[side], partial(_regrouped, order, shape))

    if batch[0] or all(n in data for n in operands):
        stack = tuple(shapes[0][axis] for axis in batch[0])
        x = laid(0, [*batch[0], *free[0], *summed[0]], *stack, rows, terms)
        other = laid(1, [*batch[1], *summed[1], *free[1]], *stack, terms, columns)
        y = Arranged(result, lambda y: y.reshape(*stack, rows, columns))
        return OpCall("batched_matmul", "jax.lax.batch_matmul", {"x": x, "other": other}, (y,))
    side = int(operands[1] in data)  # of x
    x = laid(side, [*free[side], *summed[side]], *lengths[side], terms)
    weight = laid(1 - side, [*free[1 - side], *summed[1 - side]], (columns, rows)[side], terms)

    def arrange(y: Any) -> Any:
        return (y.reshape(rows, columns).T if side else y).reshape(*lengths[side], (columns, rows)[side])

    return OpCall("linear", "jax.lax.dot_general", {"x": x, "weight": weight}, (Arranged(result, arrange),))


def _convolution(p: Any, operands: Sequence[int], shapes: Sequence[Any], result: int) -> OpCall | None:
    orders, strides, dilation = p["dimension_numbers"], p["window_strides"], p["rhs_dilation"]
    if not 1 <= len(strides) <= 3 or p["batch_group_count"] != 1 or set(p["lhs_dilation"]) != {1}:
        return None
    lengths, kernel = ([shapes[side][axis] for axis in orders[side][2:]] for side in (0, 1))
    reach = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    padding: Any = tuple(int(low) for low, _ in p["padding"])
    if not all(0 <= low == high for low, high in p["padding"]):
        if list(p["padding"]) != jax.lax.padtype_to_pads(lengths, reach, strides, "SAME"):
            return None
        padding = "same"
    x, weight, y = (
        Arranged(n, partial(np.transpose, axes=o)) for n, o in zip((*operands, result), orders, strict=True)
    )
    options = {"stride": strides, "padding": padding, "dilation": dilation, "groups": p["feature_group_count"]}
    return OpCall(f"conv{len(strides)}d", "jax.lax.conv_general_dilated", {"x": x, "weight": weight}, (y,), options)


def _with_bias(
    trace: Trace, applied: Sequence[Applied], start: int, call: OpCall, data: Collection[int]
) -> Iterator[tuple[range, OpCall]]:
    """The product and the bias may each be reshaped before they are added."""
    (y,) = call.outputs
    moved: dict[
        int, tuple[int, Any]
    ] = {}  # each value that is a moved bias: that bias, and the numbers of its elements
    assert y is not None

    def numbered(n: int) -> tuple[int, Any]:
        return moved.get(n) or (n, np.arange(trace.values[n].size).reshape(trace.values[n].shape))

    features = trace.values[y.value].size and y.arrange(np.broadcast_to(0, trace.values[y.value].shape)).shape
    axis = -1 if call.op == "linear" else 1
    for position in range(start + 1, len(applied)):
        one, computation = trace.operations[position], applied[position].computation
        others = [n for n in one.operands if n != y.value]
        if not features or one.scope != trace.operations[start].scope or any(n in data for n in others):
            return
        if others and trace.values[numbered(others[0])[0]].size != features[axis]:
            return
        if computation.name == "add" and len(others) == 1 < len(one.operands):
            (bias, places), shape = numbered(others[0]), trace.values[one.results[0]].shape
            if shape == trace.values[y.value].shape:
                spread = np.moveaxis(y.arrange(np.broadcast_to(places, shape)), axis, -1)
                if (spread == np.arange(features[axis])).all():
                    tensors = {**call.tensors, "bias": Arranged(bias, np.ravel)}
                    output = replace(y, value=one.results[0])
                    yield range(start, position + 1), replace(call, tensors=tensors, outputs=(output,))
            return
        if computation.name not in _RESHAPES or (computation.name == "reshape" and computation.params["dimensions"]):
            return
        if others:
            bias, places = numbered(others[0])
            moved[one.results[0]] = (bias, computation.forward([places], [places.dtype])[0])
        elif trace.values[one.results[0]].size == trace.values[y.value].size:
            order = computation.params.get("permutation")
            y = Arranged(one.results[0], partial(_undone, y.arrange, order, trace.values[y.value].shape))
        else:
            return


def _regrouped(order: Sequence[int], shape: Sequence[int], x: Any) -> Any:
    return x.transpose(order).reshape(shape)


def _undone(arrange: Any, order: Sequence[int] | None, shape: Sequence[int], y: Any) -> Any:
    return arrange(y.reshape(shape) if order is None else y.transpose(np.argsort(order)))

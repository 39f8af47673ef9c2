"""Fill a trace's calls. Of two that overlap, the outer one counts, if it is certainly that op."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from ....models.op_call import Arranged, OpCall
from ....models.trace import Trace
from ..backward import Constant
from ..unrolling import Marked, Unrolling
from .products import primitive_calls
from .spelling import Arrange

_EXACT = (("embedding", "x"), ("scaled_dot_product_attention", "attn_mask"))  # the tensors that need be no floats


def recognise(unrolling: Unrolling) -> None:
    trace = unrolling.trace
    last_read = {value: position for position, one in enumerate(trace.operations) for value in one.operands}
    last_read |= dict.fromkeys(trace.outputs.values(), len(trace.operations))
    taken: set[int] = set()
    for span, call in (*_marked_calls(unrolling), *primitive_calls(trace, unrolling.applied)):
        if span and taken.isdisjoint(span) and _is_whole(trace, span, call, last_read):
            trace.calls[span] = call
            taken.update(span)


def _marked_calls(unrolling: Unrolling) -> Iterator[tuple[range, OpCall]]:
    for mark in reversed(unrolling.marks):  # an outer call ends last
        if call := _call(unrolling, mark):
            yield mark.span, call


def _call(unrolling: Unrolling, mark: Marked) -> OpCall | None:
    spelt, values = mark.note.spelt, unrolling.trace.values
    slots = dict(zip(mark.note.names, mark.operands, strict=True))
    mapped = dict(zip(mark.note.names, mark.mapped, strict=True))
    depth = 0 if spelt.mixes_rows else len(mapped[0])
    if not mark.span or any(
        len(axes) != (depth if name == 0 or name in spelt.rows else 0) for name, axes in mapped.items()
    ):
        return None
    options = dict(spelt.options)
    for name in options.keys() & slots.keys():
        slot = slots.pop(name)
        if not (isinstance(slot, Constant) and slot.is_small):  # such as a slope that is learnt
            return None
        options[name] = float(str(slot.read()))  # 0.1 and not 0.10000000149
    found: dict[Any, Arranged] = {}
    for name, slot in slots.items():
        number = unrolling.number(slot)
        if name == 0 or name in spelt.rows:
            found[name] = Arranged(number, partial(_mapped_first, mapped[name], spelt.arrange))
        else:
            found[name] = Arranged(number, spelt.arrange_shared)
    tensors = {name: one for name, one in found.items() if isinstance(name, str)}
    if spelt.holds and not spelt.holds({name: x.arrange(values[x.value].read()) for name, x in tensors.items()}):
        return None
    # flax updates running statistics in float32, whatever their dtype.
    given = (found.get(position) for position in range(mark.note.outputs))
    outputs = tuple(y if y and values[y.value].dtype == values[found[0].value].dtype else None for y in given)
    options = {
        name: np.asarray(x).item() if isinstance(x, np.generic | np.ndarray) else x for name, x in options.items()
    }
    return OpCall(spelt.op, spelt.api, tensors, outputs, options, spelt.trade)


def _is_whole(trace: Trace, span: range, call: OpCall, last_read: Mapping[int, int]) -> bool:
    """Whether these operations read only the call's tensors, give only its outputs, and never narrow its dtype."""
    own = trace.operations[span.start : span.stop]
    made = {value for one in own for value in one.results}
    read = {value for one in own for value in one.operands} - made
    tensors, outputs = {x.value for x in call.tensors.values()}, {y.value for y in call.outputs if y}
    dtypes = {trace.values[n].dtype for n in tensors | outputs if trace.values[n].is_float}
    if len(dtypes) != 1 or not all(trace.values[n].is_float and trace.values[n].size for n in outputs):
        return False
    width = jnp.dtype(dtypes.pop()).itemsize
    return (
        len(tensors) == len(call.tensors)
        and outputs <= made
        and all(trace.values[n].role == "constant" for n in read ^ tensors)
        and all(last_read.get(n, -1) < span.stop for n in made - outputs)
        and all(jnp.dtype(trace.values[n].dtype).itemsize >= width for n in made if trace.values[n].is_float)
        and all(trace.values[x.value].is_float or (call.op, name) in _EXACT for name, x in call.tensors.items())
    )


def _mapped_first(axes: tuple[int, ...], arrange: Arrange, x: Any) -> Any:
    return arrange(np.moveaxis(x, axes, range(len(axes))))

"""Cut a trace into layers: each call of an op, and each stretch of other operations that one module makes."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from layerdiff.adapters.models.op_call import OpCall
from layerdiff.adapters.models.trace import Operation, Trace

# These are ops too, but among other steps they are only a part of a formula, such as a hand-written gelu.
ELEMENTARY = ("tanh", "sigmoid", "exponential")


@dataclass(frozen=True)
class Layer:
    name: str  # of the innermost module that made it
    kind: str  # that module's class
    op: str  # the catalogue's name. Otherwise the class, if it is all of a module's call, or else its steps' names.
    turn: int  # how many layers of this name came before it
    operations: range
    inputs: tuple[int, ...]  # what it reads and does not make, parameters included
    outputs: tuple[int, ...]  # what it makes and others read
    function: Callable[..., list[Any]] | None  # from those inputs to those outputs
    call: OpCall | None = None
    opaque: str = ""  # why it has no function
    random: bool = False


def layers_of(trace: Trace, *, trimmed: bool = False) -> list[Layer]:
    """A `trimmed` layer does not begin or end with an operation that only moves elements."""
    last_read = {value: position for position, one in enumerate(trace.operations) for value in one.operands}
    last_read |= dict.fromkeys(trace.outputs.values(), len(trace.operations))
    lengths = Counter(visit for one in trace.operations for visit in one.scope)
    layers, turns = [], Counter[str]()
    for whole in _spans(trace):
        span = _trimmed(trace, whole) if trimmed and whole not in trace.calls else whole
        own, call = trace.operations[span.start : span.stop], trace.calls.get(span)
        made = [value for one in own for value in one.results]
        inputs = tuple(dict.fromkeys(value for one in own for value in one.operands if value not in {*made}))
        wanted = {one.value for one in call.outputs if one} if call else set()
        outputs = tuple(value for value in made if value in wanted or last_read.get(value, -1) >= span.stop)
        if not outputs:
            continue
        shared = [visit for visit in own[0].scope if visit in own[-1].scope]
        name, kind = (shared[-1].name, shared[-1].kind) if shared else ("", "")
        op = call.op if call else kind if shared and lengths[shared[-1]] == len(whole) else _steps(own)
        opaque = next((one.opaque for one in own if one.opaque), "")
        function = None if opaque else trace.function(span, inputs, outputs)
        random = any(one.random for one in own)
        layers.append(Layer(name, kind, op, turns[name], span, inputs, outputs, function, call, opaque, random))
        turns[name] += 1
    return layers


def audited_layers(trace: Trace) -> list[Layer]:
    """Those that compute, and that take floats and give floats."""

    def has_floats(numbers: Sequence[int]) -> bool:
        return any(trace.values[number].is_float and trace.values[number].size for number in numbers)

    every = layers_of(trace, trimmed=True)
    return [layer for layer in every if has_floats(layer.outputs) and (layer.opaque or has_floats(layer.inputs))]


def _spans(trace: Trace) -> Iterator[range]:
    whole: Mapping[int, range] = {
        position: span for span, call in trace.calls.items() if call.op not in ELEMENTARY for position in span
    }

    def group(position: int) -> object:
        one = trace.operations[position]
        return whole.get(position) or (position if one.opaque or one.random else one.scope)

    for _, positions in itertools.groupby(range(len(trace.operations)), group):
        first, *rest = positions
        yield range(first, first + 1 + len(rest))


def _trimmed(trace: Trace, span: range) -> range:
    working = [position for position in span if not trace.operations[position].moves]
    return range(working[0], working[-1] + 1) if working else range(0)


def _steps(operations: list[Operation]) -> str:
    names = list(dict.fromkeys(one.name for one in sorted(operations, key=lambda one: one.moves)))
    return ", ".join(names[:3]) + (", …" if len(names) > 3 else "")

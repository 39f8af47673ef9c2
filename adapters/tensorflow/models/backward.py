"""The backward pass of a trace. Each operation is made again under its own tape, so that none holds the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy.typing as npt
import tensorflow as tf

from ...call import Tensor
from ...models.trace import Operation, Trace
from ...models.underived import gradient_of
from ..eager_ops import is_inexact
from ..tensors import from_tensorflow, to_tensorflow

# From the results' cotangents to the operands' gradients. None stands for one that is not reached.
Pullback = Callable[[Sequence[Any]], Sequence[Any]]


def pull(trace: Trace, kept: Mapping[int, Pullback], cotangents: Mapping[int, npt.NDArray[Any]]) -> None:
    """`kept` has the pullbacks of the operations that cannot be made again, by their positions."""
    live = {number for number, value in enumerate(trace.values) if value.role not in ("constant", "result")}
    for operation in trace.operations:
        if not live.isdisjoint(operation.operands):
            live.update(operation.results)
    terms = defaultdict[int, list[Any]](list)
    for number, values in cotangents.items():
        terms[number].append(to_tensorflow(Tensor(values, trace.values[number].dtype)))

    def total(number: int) -> Any:
        if number not in terms:
            return None
        dy = tf.add_n(terms.pop(number))
        if trace.values[number].is_float:
            trace.cotangents[number] = trace.shelf.keep(from_tensorflow(dy).values)
        return dy

    for position, operation in reversed(list(enumerate(trace.operations))):
        given = [total(number) for number in operation.results]
        if any(dy is not None for dy in given) and (position in kept or operation.function):
            with gradient_of(trace, position):
                pullback = kept.get(position) or _again(trace, operation, live)
                for number, dx in zip(operation.operands, pullback(given), strict=True):
                    if dx is not None and number in live:
                        terms[number].append(tf.convert_to_tensor(dx))
    for number in list(terms):
        total(number)


def pullback_of(tape: Any, sources: Sequence[Any], results: Sequence[Any]) -> Pullback:
    """A source may be None."""

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        pairs = [(y, dy) for y, dy in zip(results, cotangents, strict=True) if dy is not None]
        own = {position: x for position, x in enumerate(sources) if x is not None and is_inexact(x)}
        found = tape.gradient([y for y, _ in pairs], own, output_gradients=[dy for _, dy in pairs]) if own else {}
        return [found.get(position) for position in range(len(sources))]

    return pullback


def _again(trace: Trace, operation: Operation, live: set[int]) -> Pullback:
    assert operation.function is not None
    operands = [to_tensorflow(trace.values[number].tensor()) for number in operation.operands]
    sources = [x if n in live and is_inexact(x) else None for n, x in zip(operation.operands, operands, strict=True)]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch([x for x in sources if x is not None])
        results = operation.function(*operands)
    return pullback_of(tape, sources, results)

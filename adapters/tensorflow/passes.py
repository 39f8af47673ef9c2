"""A call's passes as one function of tensors, which runs eagerly, is traced, or is compiled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from ..binding import Function
from ..call import Call, Tensor
from ..drivers.curvature import FORWARD_OVER_FORWARD
from ..drivers.driver import as_outputs
from ..drivers.ways import BACKWARD_TWICE

Named = dict[str, Any]


class TapeResults(NamedTuple):
    """None stands for a stage that was not reached, and inside one for a derivative that TensorFlow did not give."""

    outputs: tuple[Any, ...]
    gradients: Named | None = None
    tangents: tuple[Any, ...] | None = None
    second: Named | None = None


def arguments(call: Call, convert: Callable[[Tensor], Any]) -> list[list[Any]]:
    """The inputs, cotangents and tangents, as `passes` takes them."""
    tangents = [call.tangents.get(name) for name in call.differentiate]
    return [[x and convert(x) for x in group] for group in (call.tensors.values(), call.cotangents, tangents)]


def passes(function: Function, call: Call) -> Callable[..., TapeResults]:
    """It keeps none of the call's values, since a cache may keep it."""
    names, options, differentiate, derivative = tuple(call.tensors), call.options, call.differentiate, call.derivative
    way = call.way

    def bound(*inputs: Any) -> tuple[Any, ...]:
        outputs = as_outputs(function(*inputs, **options), lambda y: isinstance(y, tf.Tensor | tf.Variable))
        return tuple(map(tf.convert_to_tensor, outputs))

    def run(inputs: list[Any], cotangents: list[Any], tangents: list[Any]) -> TapeResults:
        forward = partial(bound, *inputs)
        if not differentiate:
            return TapeResults(forward())
        tensors = dict(zip(names, inputs, strict=True))
        sources = {name: x for name in differentiate if (x := tensors[name]) is not None and x.dtype.is_floating}
        along = {name: t for name, t in zip(differentiate, tangents, strict=True) if name in sources and t is not None}
        if derivative == "jvp":
            with _accumulator(sources, along) as accumulator:
                outputs = forward()
            return TapeResults(outputs, tangents=tuple(_pushed(accumulator, y) for y in outputs))
        both = partial(_both_passes, forward, sources, cotangents, twice=way == BACKWARD_TWICE)
        if derivative == FORWARD_OVER_FORWARD:
            return _forward_over_forward(both(), forward, sources, along, cotangents)
        return _SECOND[derivative](both, sources, along) if derivative else both()

    return run


def _both_passes(
    forward: Callable[[], tuple[Any, ...]], sources: Named, cotangents: list[Any], twice: bool
) -> TapeResults:
    with _tape(sources, persistent=twice) as tape:
        outputs = forward()
    if len(outputs) != len(cotangents):
        return TapeResults(outputs)
    pairs = [(y, dy) for y, dy in zip(outputs, cotangents, strict=True) if dy is not None]
    if not all(y.shape.is_compatible_with(dy.shape) for y, dy in pairs):  # a trace may know only part of a shape
        return TapeResults(outputs)
    if twice:
        _pulled(tape, pairs, sources)
    return TapeResults(outputs, _pulled(tape, pairs, sources))


def _forward_over_reverse(both: Callable[[], TapeResults], sources: Named, along: Named) -> TapeResults:
    with _accumulator(sources, along) as accumulator:
        results = both()
    if results.gradients is None:
        return results
    return results._replace(second={name: _pushed(accumulator, dx) for name, dx in results.gradients.items()})


def _reverse_over_reverse(both: Callable[[], TapeResults], sources: Named, along: Named) -> TapeResults:
    with _tape(sources) as tape:
        results = both()
    if results.gradients is None:
        return results
    pairs = [(dx, along[name]) for name, dx in results.gradients.items() if dx is not None and name in along]
    return results._replace(second=_pulled(tape, pairs, sources))


def _forward_over_forward(
    first: TapeResults, forward: Callable[[], tuple[Any, ...]], sources: Named, along: Named, cotangents: list[Any]
) -> TapeResults:
    def element(name: str, position: Any) -> Any:
        x = sources[name]
        unit = tf.reshape(tf.one_hot(position, x.shape.num_elements(), dtype=tf.float32), x.shape)
        with _accumulator(sources, {name: unit}) as outer:
            with _accumulator(sources, along) as inner:
                outputs = forward()
            slopes = [_pushed(inner, y) for y in outputs]
        pairs = ((_pushed(outer, slope), dy) for slope, dy in zip(slopes, cotangents, strict=True) if dy is not None)
        terms = [tf.reduce_sum(tf.cast(y, tf.float64) * tf.cast(dy, tf.float64)) for y, dy in pairs if y is not None]
        return tf.cast(sum(terms, tf.zeros((), tf.float64)), x.dtype)

    if first.gradients is None:
        return first
    # In a graph this is a loop, and so is traced once.
    rows = {
        name: tf.map_fn(partial(element, name), tf.range(x.shape.num_elements()), fn_output_signature=x.dtype)
        for name, x in sources.items()
    }
    return first._replace(second={name: tf.reshape(row, sources[name].shape) for name, row in rows.items()})


_SECOND = {"forward_over_reverse": _forward_over_reverse, "reverse_over_reverse": _reverse_over_reverse}


def _tape(sources: Named, persistent: bool = False) -> Any:
    tape = tf.GradientTape(persistent, watch_accessed_variables=False)
    with tape:
        tape.watch(list(sources.values()))
    return tape


def _pulled(tape: Any, pairs: list[tuple[Any, Any]], sources: Named) -> Named:
    pairs = [(y, dy if dy.dtype == y.dtype else tf.cast(dy, y.dtype)) for y, dy in pairs if y.dtype.is_floating]
    if not pairs or not sources:
        return {}
    pulled = tape.gradient([y for y, _ in pairs], sources, output_gradients=[dy for _, dy in pairs])
    return {name: _dense(dx) for name, dx in pulled.items()}


def _accumulator(sources: Named, along: Mapping[str, Any]) -> Any:
    primals = [sources[name] for name in along]
    tangents = [tf.cast(t, x.dtype) for t, x in zip(along.values(), primals, strict=True)]
    return tf.autodiff.ForwardAccumulator(primals, tangents) if primals else nullcontext()


def _pushed(accumulator: Any, y: Any) -> Any:
    return None if accumulator is None or y is None or not y.dtype.is_floating else _dense(accumulator.jvp(y))


def _dense(x: Any) -> Any:
    return x if x is None or isinstance(x, tf.Tensor) else tf.convert_to_tensor(x)  # sums an IndexedSlices

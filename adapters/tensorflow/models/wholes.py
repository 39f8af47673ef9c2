"""The calls that are one operation, whatever they do inside: custom gradients, Python functions and graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.ops import custom_gradient, script_ops

from ..eager_ops import EagerOp, Watcher, current, is_inexact, is_numeric, watched_by
from ..traces import replaced
from .backward import pullback_of
from .tracer import EagerTracer
from .variables import writes

_PYTHON = "it calls a Python function"
_ENTRIES = (
    (custom_gradient, "_eager_mode_decorator", "", ""),
    (script_ops, "_internal_py_func", "py_function", _PYTHON),
    (script_ops, "py_func_common", "numpy_function", _PYTHON),
    (ConcreteFunction, "_call_flat", "graph", "it calls a compiled graph"),
)


@contextmanager
def keeping_whole(tracer: EagerTracer, *, backward: bool) -> Iterator[None]:
    def wrapped(original: Callable[..., Any], name: str, opaque: str) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            if current() is not tracer:
                return original(*arguments, **keywords)
            own = name or getattr(arguments[0], "__name__", "custom_gradient").removesuffix("_impl")
            with watched_by(None):
                return _whole(tracer, own, opaque, original, (arguments, keywords), backward)

        return call

    with ExitStack() as stack:
        for owner, attribute, name, opaque in _ENTRIES:
            stack.enter_context(replaced(owner, attribute, wrapped(getattr(owner, attribute), name, opaque)))
        yield


class _Inside(Watcher):
    """Finds what keeps a call from being made again on other tensors."""

    def __init__(self, tracer: EagerTracer, given: Sequence[Any], tape: Any) -> None:
        self.opaque, self.random = "", False
        self.captured: dict[int, Any] = {}  # by their values
        self._tracer, self._given, self._tape = tracer, {x._id for x in given}, tape

    def executes(self, op: EagerOp, inputs: list[Any], run: Callable[[], list[Any]]) -> list[Any]:
        self.random |= op.is_random
        if writes(op, inputs):
            self._tracer.undo.note(op, inputs[0])
        if op.definition is None or (op.definition.is_stateful and not op.is_random):
            self.opaque = self.opaque or "it has a custom gradient, and a state"
        for x in (x for x in inputs if x._id not in self._given and self._tracer.is_traced(x)):
            self.opaque = "it has a custom gradient, and reads tensors that are not its arguments"
            self.captured[self._tracer.number(x)] = x
            if self._tape and is_inexact(x):
                self._tape.watch(x)
        return run()

    def reads(self, x: Any) -> None:
        if x.dtype.is_floating and x.shape.num_elements() > 1:
            self.opaque = "it works in NumPy"


def _whole(tracer: EagerTracer, name: str, opaque: str, original: Callable[..., Any], tree: Any, backward: bool) -> Any:
    leaves = tf.nest.flatten(tree)
    with watched_by(tracer):  # which sees a variable being read
        tensors = {i: tf.convert_to_tensor(x) for i, x in enumerate(leaves) if _is_dense(x)}
    tensors = {i: x for i, x in tensors.items() if is_numeric(x)}
    operands = list(map(tracer.number, tensors.values()))
    again = partial(
        _call, original, tf.nest.pack_sequence_as(tree, [... if i in tensors else x for i, x in enumerate(leaves)])
    )
    given = list(map(tf.identity, tensors.values()))  # one tensor may be two arguments
    with tf.GradientTape() if backward else nullcontext() as tape:
        if tape:
            tape.watch(list(filter(is_inexact, given)))
        with watched_by(inside := _Inside(tracer, given, tape)):
            result = again(*given)
    results, opaque = _tensors(result), opaque or inside.opaque
    if tape:
        inside.captured |= {n: one for one in tape.watched_variables() if (n := tracer.known(one)) is not None}
        if opaque or inside.random:
            sources = [*given, *inside.captured.values()]
            tracer.pullbacks[len(tracer.trace.operations)] = pullback_of(tape, sources, results)
    function = None if opaque else lambda *tensors: _tensors(again(*tensors))
    tracer.write(name, [*operands, *inside.captured], results, function, opaque=opaque, random=inside.random)
    return result


def _call(original: Callable[..., Any], tree: Any, *tensors: Any) -> Any:
    rest = iter(tensors)
    arguments, keywords = tf.nest.map_structure(lambda x: next(rest) if x is ... else x, tree)
    return original(*arguments, **keywords)


def _is_dense(x: Any) -> bool:
    return bool(tf.is_tensor(x)) and not isinstance(x, tf.SparseTensor | tf.RaggedTensor | tf.IndexedSlices)


def _tensors(result: Any) -> list[Any]:
    return [y for y in tf.nest.flatten(result) if isinstance(y, tf.Tensor) and is_numeric(y)]

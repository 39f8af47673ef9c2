"""Record a TensorFlow function and its backward pass as a program, from the ops that they run eagerly."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record as tapes

from ..binding import Function
from ..call import Call
from ..program import Kind, NotModelled, RecordedProgram, Step
from .eager_ops import SHAPES, EagerOp, Watcher, is_inexact, is_numeric, watched_by, watching
from .steps.kinds import SIZED, axes_of, step_of
from .steps.parts import parts_of
from .steps.windows import WINDOWS, terms_of
from .tensors import find_devices, on_device, to_tensorflow


def record(function: Function, call: Call, device: str, fixed: Collection[str]) -> RecordedProgram:
    """`fixed` are float tensors, such as masks, that are no more rounded than a constant is."""
    writer = _OpWriter()
    program = writer.program
    with on_device(find_devices(device)[0]):
        inputs = {name: tf.identity(to_tensorflow(x)) for name, x in call.tensors.items() if x}
        for name, x in inputs.items():
            program.inputs[name] = writer.add(x, varies=x.dtype.is_floating and name not in fixed, given=True)
        sources = {name: inputs[name] for name in call.differentiate if inputs[name].dtype.is_floating}
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(list(sources.values()))
            with watching(writer):
                outputs = list(map(tf.convert_to_tensor, function(*inputs.values())))
        program.outputs = list(map(writer.number, outputs))
        if pulled := {i: y for i, y in enumerate(outputs) if y.dtype.is_floating and sources}:
            cotangents = {i: tf.identity(tf.ones_like(y)) for i, y in pulled.items()}
            program.cotangents = {i: writer.add(dy, varies=True, given=True) for i, dy in cotangents.items()}
            with watching(writer):
                found = tape.gradient([*pulled.values()], sources, output_gradients=[*cotangents.values()])
                dense = {name: tf.convert_to_tensor(dx) for name, dx in found.items() if dx is not None}
            program.gradients = {name: writer.number(dx) for name, dx in dense.items()}
    program.prune()
    return program


class _OpWriter(Watcher):
    """A tensor is known by its id."""

    def __init__(self) -> None:
        self.program = RecordedProgram()
        self._numbers: dict[int, int] = {}
        self._varying: set[int] = set()
        self._given: set[int] = set()  # the values that follow from any input, a mask or an index included

    def add(self, x: Any, *, varies: bool, given: bool) -> int:
        number = self._numbers[x._id] = self.program.value(x.dtype.name, x.shape)
        self._varying.update([number] * varies)
        self._given.update([number] * given)
        return number

    def number(self, x: Any) -> int:
        if x._id not in self._numbers:
            self.program.constants[self.add(x, varies=False, given=False)] = _wide(x)
        return self._numbers[x._id]

    def executes(self, op: EagerOp, inputs: list[Any], run: Callable[[], list[Any]]) -> list[Any]:
        if op.name in SHAPES or op.name in ("Assert", "PrintV2", "StringFormat"):
            return run()
        if op.is_random:
            raise NotModelled(f"{op.name}, which is random (a layer with dropout needs training=False)")
        if parts := parts_of(op):
            return self._in_parts(parts, inputs)
        if op.name in WINDOWS:  # whose kernels lack some dtypes, layouts and groups
            kind, compute = WINDOWS[op.name]
            y = compute(op, *map(_wide, inputs))
            dtype = next(x.dtype for x in inputs if x.dtype.is_floating) if y.dtype.kind == "f" else y.dtype
            return self._step(
                op, kind, partial(compute, op), inputs, [tf.constant(y.astype(tf.as_dtype(dtype).as_numpy_dtype))]
            )
        results, found = run(), step_of(op, inputs)
        if found is None or not all(map(is_numeric, (*inputs, *results))):
            if any(map(self._is_given, inputs)):
                raise NotModelled(f"the op {op.name}" if op.definition else "a compiled graph or a custom op")
            return results
        exact = found[0] is Kind.EXACT or not any(map(is_inexact, results))
        if exact and not any(x._id in self._numbers for x in inputs):
            return results
        self.program.by_values |= op.name in SIZED and any(self._is_given(x) for x in inputs[SIZED[op.name] :])
        return self._step(op, *found, inputs, results)

    def copies(self, x: Any, y: Any) -> None:
        if x._id in self._numbers:
            self._numbers[y._id] = self._numbers[x._id]

    def reads(self, x: Any) -> None:
        """The later steps may follow from a flag or an index, so the program holds only while that stays the same."""
        if not self._is_given(x) or (is_inexact(x) and x.shape.num_elements() > 1):
            return
        self.program.by_values = True
        if not is_inexact(x):
            with watched_by(None):
                expect = partial(_expect, _wide(x))
            result = self.program.value(x.dtype.name, x.shape)
            self.program.steps.append(Step("item", Kind.EXACT, expect, (self.number(x),), (result,), False))

    def _is_given(self, x: Any) -> bool:
        return self._numbers.get(x._id) in self._given

    def _in_parts(self, parts: Callable[..., Any], inputs: list[Any]) -> list[Any]:
        with watched_by(self), tapes.stop_recording():
            return [tf.identity(y) for y in parts(*inputs)]  # the tape must not take one for an input

    def _step(
        self, op: EagerOp, kind: Kind, run: Callable[..., Any], inputs: list[Any], results: list[Any]
    ) -> list[Any]:
        """Axes, shapes and other constants that are no floats become a part of the step."""
        own = {i: _wide(x) for i, x in enumerate(inputs) if not is_inexact(x) and x._id not in self._numbers}
        operands = tuple(self.number(x) for i, x in enumerate(inputs) if i not in own)
        varies, given = (not values.isdisjoint(operands) for values in (self._varying, self._given))
        made = tuple(self.add(y, varies=varies, given=given) for y in results)
        wide = partial(_in_wide_dtypes, run, own, [_wide_dtype(y) for y in results])
        axes = axes_of(_wide(inputs[1]), inputs[0].shape.rank) if kind is Kind.REDUCE else ()
        self.program.steps.append(Step(op.name, kind, wide, operands, made, varies, axes, terms_of(op)))
        return results


def _in_wide_dtypes(
    run: Callable[..., Any], own: Mapping[int, Any], dtypes: Sequence[Any], *operands: Any
) -> list[Any]:
    rest = iter(operands)
    result = run(*(own[i] if i in own else next(rest) for i in range(len(own) + len(operands))))
    results = result if isinstance(result, list) else [result]
    return [np.asarray(y).astype(dtype, copy=False) for y, dtype in zip(results, dtypes, strict=True)]


def _expect(values: Any, x: Any) -> list[Any]:
    if not np.array_equal(x, values):
        raise ValueError("these values take another branch than was recorded")
    return [x]


def _wide_dtype(x: Any) -> Any:
    return np.complex128 if x.dtype.is_complex else np.float64 if x.dtype.is_floating else x.dtype.as_numpy_dtype


def _wide(x: Any) -> Any:
    return np.array(x.numpy()).astype(_wide_dtype(x), copy=False)

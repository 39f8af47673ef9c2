"""Stand between a function and TensorFlow's kernels: see each eager op, and make it again on other tensors."""

from __future__ import annotations

import functools
import inspect
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import core, execute
from tensorflow.python.framework import op_def_registry, ops

from .traces import replaced

SHAPES = ("Shape", "ShapeN", "Size", "Rank")  # which read no value
_RENAMED = {"squeeze_dims": "axis"}  # the one attribute that has another name in tf.raw_ops
_DRAWS = ("Random", "TruncatedNormal", "Multinomial", "StatefulUniform", "StatefulStandardNormal", "CandidateSampler")


@dataclass(frozen=True)
class EagerOp:
    name: str
    attrs: Mapping[str, Any]

    def __call__(self, *inputs: Any) -> list[Any]:
        """Floats that must have one dtype get the widest of theirs."""
        function, parameters = _raw(self.name)
        arguments = dict(zip(parameters, self._grouped(self.promoted(inputs)), strict=False))
        named = {_RENAMED.get(name, name): value for name, value in self.attrs.items()}
        arguments |= {name: value for name, value in named.items() if name in parameters}
        if self._needs_xla(inputs):
            return [_compiled(self.name, repr(self.attrs))(function, arguments)]
        return [y for y in tf.nest.flatten(function(**arguments)) if y is not None]

    @property
    def definition(self) -> Any:
        """None for a compiled function, or an op of a library that the user has loaded."""
        return op_def_registry.get(self.name) if hasattr(tf.raw_ops, self.name) else None

    @property
    def is_random(self) -> bool:
        return any(word in self.name for word in _DRAWS) and "Get" not in self.name and "Grad" not in self.name

    def text(self, attr: str, default: str = "") -> str:
        value = self.attrs.get(attr, default)
        return value.decode() if isinstance(value, bytes) else str(value)

    def promoted(self, inputs: Sequence[Any]) -> list[Any]:
        if len({x.dtype for x in inputs if x.dtype.is_floating}) < 2:
            return list(inputs)
        shared = [one.type_attr for one in self.definition.input_arg for _ in range(self._count(one) or 1)]

        def cast(x: Any, attr: str) -> Any:
            dtypes = {y.dtype for y, other in zip(inputs, shared, strict=True) if other == attr}
            if not attr or len(dtypes) == 1 or not all(dtype.is_floating for dtype in dtypes):
                return x
            return tf.cast(x, tf.float64 if tf.float64 in dtypes else tf.float32)

        return list(map(cast, inputs, shared))

    def _count(self, argument: Any) -> int | None:
        """Of the tensors in an argument that is a list."""
        if argument.number_attr:
            return int(self.attrs[argument.number_attr])
        return len(self.attrs[argument.type_list_attr]) if argument.type_list_attr else None

    def _grouped(self, inputs: Sequence[Any]) -> list[Any]:
        rest, counts = iter(inputs), map(self._count, self.definition.input_arg)
        return [next(rest) if count is None else list(itertools.islice(rest, count)) for count in counts]

    def _needs_xla(self, inputs: Sequence[Any]) -> bool:
        """Keras compiles these convolutions, since the plain kernels lack them."""
        if self.name not in ("Conv2D", "Conv3D") or getattr(_THREAD, "watcher", None):
            return False
        first = self.text("data_format").startswith("NC")
        return bool(inputs[0].shape[1 if first else -1] != inputs[1].shape[-2] or (first and "CPU" in inputs[0].device))


@functools.cache
def _raw(name: str) -> tuple[Any, list[str]]:
    function = getattr(tf.raw_ops, name)
    return function, list(inspect.signature(function).parameters)


@functools.lru_cache(maxsize=256)
def _compiled(name: str, attrs: str) -> Any:
    """It is traced for each shape. Only a direct call of it would draw TensorFlow's warning about that."""
    traced = tf.function(lambda function, arguments: function(**arguments), jit_compile=True, autograph=False)

    def run(function: Any, arguments: Mapping[str, Any]) -> Any:
        return traced.get_concrete_function(function, arguments)(function, arguments)

    return run


class Watcher:
    """While one of its methods runs, nothing is watched."""

    def executes(self, op: EagerOp, inputs: list[Any], run: Callable[[], list[Any]]) -> list[Any]:
        """The op's results, which `run` gives."""
        raise NotImplementedError

    def copies(self, x: Any, y: Any) -> None:
        """tf.identity is no op."""

    def reads(self, x: Any) -> None:
        """Python has been given the values of x."""


_THREAD = threading.local()


@contextmanager
def watched_by(watcher: Watcher | None) -> Iterator[None]:
    """Inside `watching`, change who watches."""
    before, _THREAD.watcher = getattr(_THREAD, "watcher", None), watcher
    try:
        yield
    finally:
        _THREAD.watcher = before


def current() -> Any:
    """The watcher, unless this is another thread or a graph is being traced."""
    watcher = getattr(_THREAD, "watcher", None)
    return watcher if watcher and tf.executing_eagerly() else None


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """An op callback cannot change results, and is given neither tensors for constants nor all attributes."""
    base = ops._EagerTensorBase
    fast, slow, copy, read = pywrap_tfe.TFE_Py_FastPathExecute, execute.execute, base._copy, base._numpy

    def refuse(*arguments: Any) -> Any:
        if getattr(_THREAD, "watcher", None):
            raise core._FallbackException("an op is watched on the slow path")
        return fast(*arguments)

    def executes(kind: Any, /, num_outputs: int, inputs: Any, attrs: Any, ctx: Any, name: Any = None) -> Any:
        run = functools.partial(slow, kind, num_outputs, inputs, attrs, ctx, name)
        if (own := current()) is None:
            return run()
        named = dict(zip((attrs or ())[::2], (attrs or ())[1::2], strict=True))
        with watched_by(None):
            return own.executes(EagerOp(tf.compat.as_str(kind), named), list(inputs), lambda: list(run() or ()))

    def copies(x: Any, *arguments: Any, **keywords: Any) -> Any:
        y = copy(x, *arguments, **keywords)
        if own := current():
            with watched_by(None):
                own.copies(x, y)
        return y

    def reads(x: Any) -> Any:
        if own := current():
            own.reads(x)
        return read(x)

    with ExitStack() as stack:
        stack.enter_context(replaced(pywrap_tfe, "TFE_Py_FastPathExecute", refuse))
        stack.enter_context(replaced(execute, "execute", executes))
        stack.enter_context(replaced(base, "_copy", copies))
        stack.enter_context(replaced(base, "_numpy", reads))
        stack.enter_context(_functions_eagerly(True))
        stack.enter_context(watched_by(watcher))
        yield


@contextmanager
def _functions_eagerly(on: bool) -> Iterator[None]:
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(on)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def is_numeric(x: Any) -> bool:
    return bool(x.dtype.is_floating or x.dtype.is_integer or x.dtype.is_complex or x.dtype.is_bool)


def is_inexact(x: Any) -> bool:
    return bool(x.dtype.is_floating or x.dtype.is_complex)

"""Concrete functions of a call's passes, and TensorFlow's own tracing."""

from __future__ import annotations

import bdb
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import forwardprop
from tensorflow.python.eager.polymorphic_function import polymorphic_function

from ..binding import Function
from ..call import Call
from .passes import arguments, passes

CACHE_SIZE = 64
JVP_CACHE_SIZE = 400


@dataclass(frozen=True)
class Traces:
    """One trace for each signature, failures included. With `jit_compile`, XLA compiles it when it is first called."""

    jit_compile: bool
    _kept: OrderedDict[Hashable, Any] = field(default_factory=OrderedDict, repr=False)

    def of(self, function: Function, call: Call) -> Any:
        """The concrete function, which takes `passes.arguments`."""
        specs = arguments(call, lambda x: tf.TensorSpec(x.values.shape, x.dtype))
        options = repr(dict(call.options))  # repr tells 1 from 1.0
        asked = (call.differentiate, call.derivative, call.placement, call.way)
        key = (function, tuple(call.tensors), tuple(map(tuple, specs)), options, asked)
        if key not in self._kept:
            try:
                self._kept[key] = self._trace(function, call, specs)
            except bdb.BdbQuit:
                raise
            except Exception as error:
                self._kept[key] = error
            if len(self._kept) > CACHE_SIZE:
                self._kept.popitem(last=False)
        self._kept.move_to_end(key)
        if isinstance(kept := self._kept[key], Exception):
            raise kept.with_traceback(None)
        return kept

    def _trace(self, function: Function, call: Call, specs: list[list[Any]]) -> Any:
        traceable = partial(tf.function, jit_compile=self.jit_compile, autograph=False)
        try:
            return traceable(passes(function, call)).get_concrete_function(*specs)
        except tf.errors.OperatorNotAllowedInGraphError:  # AutoGraph is slow, and only such code needs it
            return traceable(passes(_with_autograph(function), call)).get_concrete_function(*specs)


def _with_autograph(function: Function) -> Any:
    def plain(*tensors: Any, **options: Any) -> Any:  # to_graph takes no other kind of callable
        return function(*tensors, **options)

    return tf.autograph.to_graph(plain)


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute for a while."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def exact_jvps() -> Iterator[None]:
    """Forward mode traces each op, and after 32 traces stops telling it the shapes.

    A result would then depend on the calls before it, so each call starts the count again.
    """
    if len(forwardprop._jvp_function_cache) > JVP_CACHE_SIZE:
        forwardprop._jvp_function_cache.clear()
    with replaced(forwardprop, "_TRACE_COUNT", {}):
        yield


def traced_by(run: Callable[[], Any]) -> str:
    """The tf.functions that `run` traces, apart from TensorFlow's and Keras' own."""
    names = []

    def note(key: Any, function: Any, *_: Any) -> None:
        if str(getattr(function, "__module__", "")).partition(".")[0] not in ("tensorflow", "keras"):
            names.append(f"the tf.function {getattr(function, '__name__', type(function).__name__)}")

    detector = SimpleNamespace(called_with_tracing=note, called_without_tracing=lambda key: None)
    with replaced(polymorphic_function, "_frequent_tracing_detector_manager", detector):
        run()
    return ", ".join(dict.fromkeys(names))

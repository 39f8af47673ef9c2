"""Runs a call in jax: `compiled` under one jit, `eager`, or `auto`, which compiles whatever can be traced."""

from __future__ import annotations

import bdb
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from ..binding import Function
from ..call import Call, Observation, Tensor
from ..driver import as_outputs, attempt, fits, loaded_versions

MODES = ("compiled", "eager", "auto")
CACHE_SIZE = 128  # a compiled program holds about a megabyte

UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerBoolConversionError,
    jax.errors.TracerIntegerConversionError,
)

_enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64


@dataclass(frozen=True)
class Driver:
    """See `layerdiff.adapters.driver.Driver`. jax gives zeros, not None, for an input that no output depends on."""

    mode: str
    device: str = "cpu"
    _programs: OrderedDict[Hashable, Function | Exception] = field(default_factory=OrderedDict, repr=False)

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        # XLA has kernels for every dtype, so there are no refusals.
        # A caller who has x64 on keeps it: without it, a stray float64 would be narrowed and go unseen.
        needed = any(tensor and tensor.dtype == "float64" for tensor in call.tensors.values())
        with _enable_x64(needed or jax.config.jax_enable_x64):
            return attempt(partial(self._run, function), call)

    def devices(self) -> tuple[str, ...]:
        return (self.device,)

    def versions(self) -> dict[str, str]:
        return loaded_versions("jax", "jaxlib", "flax", "optax", "keras")

    def preserved(self) -> AbstractContextManager[None]:
        return nullcontext()  # jax has no global generator

    def _run(self, function: Function, call: Call) -> Observation:
        arguments = [
            [tensor and _to_jax(tensor) for tensor in group] for group in (call.tensors.values(), call.cotangents)
        ]
        outputs, gradients = self._program(function, call, arguments)(*arguments)
        return Observation(
            outputs=tuple(map(_from_jax, outputs)),
            gradients={
                name: _from_jax(gradients[name]) if name in gradients else None
                for name in (() if gradients is None else call.differentiate)
            },
        )

    def _program(self, function: Function, call: Call, arguments: list[list[Any]]) -> Function:
        """Both passes as one function. Compiling is most of a run's time, so its failures are cached too."""
        passes = _passes(function, call)
        if self.mode == "eager" or jax.config.jax_disable_jit:
            return passes
        key = (function, _signature(call), jax.config.jax_enable_x64)
        if key not in self._programs:
            try:
                self._programs[key] = jax.jit(passes).lower(*arguments).compile()
            except bdb.BdbQuit:
                raise
            except Exception as error:
                self._programs[key] = passes if self.mode == "auto" and isinstance(error, UNTRACEABLE) else error
            if len(self._programs) > CACHE_SIZE:
                self._programs.popitem(last=False)
        self._programs.move_to_end(key)
        program = self._programs[key]
        if isinstance(program, Exception):
            raise program.with_traceback(None)
        return program


def _passes(function: Function, call: Call) -> Function:
    """(inputs, cotangents) -> (outputs, gradients). As constants, cotangents would set off XLA's constant folding."""
    names, options, differentiate = tuple(call.tensors), dict(call.options), call.differentiate

    def passes(inputs: list[Any], cotangents: list[Any]) -> tuple[Any, dict[str, Any] | None]:
        tensors = dict(zip(names, inputs, strict=True))

        def forward(primals: dict[str, Any]) -> tuple[dict[int, Any], tuple[Any, ...]]:
            outputs = as_outputs(function(*(tensors | primals).values(), **options), lambda y: isinstance(y, jax.Array))
            # An output with no cotangent is left out: a zero times an infinite derivative would be NaN.
            pairs = zip(outputs, cotangents, strict=True) if fits(outputs, cotangents) else ()
            return {i: y for i, (y, dy) in enumerate(pairs) if dy is not None and _is_float(y)}, outputs

        if not differentiate:
            return forward({})[1], None
        primals = {
            name: tensors[name] for name in differentiate if tensors[name] is not None and _is_float(tensors[name])
        }
        pulled, pullback, outputs = jax.vjp(forward, primals, has_aux=True)
        if not fits(outputs, cotangents):
            return outputs, None
        return outputs, pullback({i: cotangents[i].astype(y.dtype) for i, y in pulled.items()})[0] if pulled else {}

    return passes


def _signature(call: Call) -> Hashable:
    tensors = (*call.tensors.values(), *call.cotangents)
    types = tuple(tensor and (tensor.values.shape, tensor.dtype) for tensor in tensors)
    return tuple(call.tensors), types, repr(dict(call.options)), call.differentiate  # repr tells 1 from 1.0


def _is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def _to_jax(tensor: Tensor) -> Any:
    # Converted by NumPy, since jax would compile a program for each shape. Without x64, int64 indices become int32.
    dtype = jax.dtypes.canonicalize_dtype(jnp.dtype(getattr(jnp, tensor.dtype)))
    return jax.device_put(np.array(tensor.values, dtype, order="C"))


def _from_jax(x: Any) -> Tensor:
    values = np.array(x)
    unknown_to_numpy = _is_float(x) and not np.issubdtype(values.dtype, np.floating)
    return Tensor(values.astype(np.float32) if unknown_to_numpy else values, values.dtype.name)

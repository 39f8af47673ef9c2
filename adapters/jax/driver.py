"""Runs a call in jax: `compiled` under one jit, `eager`, or `auto`, which compiles whatever can be traced."""

from __future__ import annotations

import bdb
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.experimental

from ..binding import Function
from ..call import Call, Inference, Observation, Tensor
from ..drivers.driver import attempt, infer, loaded_versions
from ..drivers.ways import NO_GRAD, in_its_way
from .inference import PROBE, eval_shape, forward_equations, retraced
from .passes import UNDERIVED, WAYS, Results, passes_of
from .precision import computing_in
from .screen import screen_options
from .tensors import find_devices, from_jax, misplaced, name_of, to_jax

CACHE_SIZE = 128  # a compiled program holds about a megabyte

UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerBoolConversionError,
    jax.errors.TracerIntegerConversionError,
)

enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64


class _Jitted:
    """The passes of one signature. Compiling is most of a run's time, so a failure is kept too."""

    def __init__(self, passes: Function) -> None:
        self.passes, self.jitted = passes, jax.jit(passes)
        self.takes_compute: bool | None = None
        self._compiled: dict[bool, Function | Exception] = {}

    def compiled(self, arguments: Sequence[Any], *, or_eager: bool, screen: bool) -> Function:
        if screen not in self._compiled:
            try:
                self._compiled[screen] = self.jitted.lower(*arguments).compile(screen_options() if screen else None)
            except bdb.BdbQuit:
                raise
            except Exception as error:
                self._compiled[screen] = self.passes if or_eager and isinstance(error, UNTRACEABLE) else error
        if isinstance(program := self._compiled[screen], Exception):
            raise program.with_traceback(None)
        return program


class JaxDriver:
    """A `Driver`. jax gives zeros, not None, for an input that no output depends on."""

    def __init__(self, mode: str, device: str = "cpu") -> None:
        self.mode, self.device = mode, device
        self._devices = find_devices(device)
        self._programs: OrderedDict[Hashable, _Jitted] = OrderedDict()

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        return in_its_way(partial(self._observe, refusals), function, call, WAYS, binding=refusals)

    def _observe(self, refusals: bool, function: Function, call: Call) -> Observation:
        call = call if len(self._devices) > 1 else replace(call, placement="first")
        with self._settings(call):
            if call.compute and not self._takes_compute(function, call):
                return Observation("unsupported", message="it has no dtype to compute in")
            # XLA has kernels for every dtype, so there are no refusals.
            seen = attempt(partial(self._run, function), call, underived=UNDERIVED)
            if not call.infer or call.derivative or seen.status == "unsupported" or jax.config.jax_disable_jit:
                return seen
            return replace(
                seen,
                inferences=(infer(PROBE, partial(self._infer, function), call),),
                retraced="" if refusals else retraced(function, call, self._arguments(call)),
            )

    def devices(self) -> tuple[str, ...]:
        return tuple(map(name_of, self._devices))

    def versions(self) -> dict[str, str]:
        return loaded_versions("jax", "jaxlib", "flax", "optax", "keras")

    def preserved(self) -> AbstractContextManager[None]:
        return nullcontext()  # jax has no global generator

    @contextmanager
    def _settings(self, call: Call) -> Iterator[None]:
        needed = any(tensor and tensor.dtype == "float64" for tensor in call.tensors.values())
        with (
            # A caller who has x64 on keeps it: without it, a stray float64 would be narrowed and go unseen.
            enable_x64(needed or jax.config.jax_enable_x64),
            jax.default_device(self._devices[0]),
            nullcontext() if self.device == "cpu" else jax.default_matmul_precision("highest"),  # not TF32
            computing_in(call.compute),
        ):
            yield

    def _takes_compute(self, function: Function, call: Call) -> bool:
        """Whether the function asks for the compute dtype when it is traced, even if it then fails."""
        program = self._program(function, call)
        if program.takes_compute is None:
            with computing_in(call.compute) as setting:
                next(forward_equations(function, call, self._arguments(call)), None)
            program.takes_compute = setting.read
        return program.takes_compute

    def _run(self, function: Function, call: Call) -> Observation:
        program, arguments = self._program(function, call), self._arguments(call)
        if self.mode == "eager" or jax.config.jax_disable_jit:
            return _observation(call, arguments, program.passes(*arguments))
        if self.mode == "auto" and call.placement != "first":
            # jit hides a tensor that is tied to one device. The values still come from jit, as on the first device.
            seen = _observation(call, arguments, program.passes(*arguments))
            if seen.misplaced:
                return seen
        compiled = program.compiled(arguments, or_eager=self.mode == "auto", screen=call.screen)
        return _observation(call, arguments, compiled(*arguments))

    def _infer(self, function: Function, call: Call) -> Inference:
        return eval_shape(self._program(function, call).jitted, self._arguments(call))

    def _arguments(self, call: Call) -> tuple[list[Any], list[Any], dict[str, Any]]:
        put = partial(to_jax, placement=call.placement, devices=self._devices)
        return (
            [x and put(x) for x in call.tensors.values()],
            [dy and put(dy) for dy in call.cotangents],
            {name: put(t) for name, t in call.tangents.items()},
        )

    def _program(self, function: Function, call: Call) -> _Jitted:
        key = (function, _signature(call), jax.config.jax_enable_x64)
        if key not in self._programs:
            self._programs[key] = _Jitted(passes_of(function, call))
            if len(self._programs) > CACHE_SIZE:
                self._programs.popitem(last=False)
        self._programs.move_to_end(key)
        return self._programs[key]


def _observation(call: Call, arguments: Sequence[Any], results: Results) -> Observation:
    def named(arrays: Mapping[str, Any]) -> dict[str, Tensor | None]:
        return {name: from_jax(arrays[name]) if name in arrays else None for name in call.differentiate}

    outputs, gradients, tangents, second = results
    home = jax.tree.leaves(arguments)[0].devices()
    groups: list[Any] = [dict(enumerate(outputs)), gradients, tangents, second]
    return Observation(
        outputs=tuple(map(from_jax, outputs)),
        gradients={} if gradients is None else named(gradients),
        tangents=None
        if tangents is None
        else tuple(from_jax(tangents[i]) if i in tangents else None for i in range(len(outputs))),
        second=None if second is None else named(second),
        misplaced=tuple(dict.fromkeys(stray for group in groups for stray in misplaced(group or {}, home))),
    )


def _signature(call: Call) -> Hashable:
    tensors = (*call.tensors.values(), *call.cotangents, *call.tangents.values())
    types = tuple(tensor and (tensor.values.shape, tensor.dtype) for tensor in tensors)
    options = repr(dict(call.options))  # repr tells 1 from 1.0
    names = (tuple(call.tensors), call.differentiate, tuple(call.tangents))
    way = "" if call.way == NO_GRAD else call.way  # which is the plain forward pass here
    return names, types, options, call.derivative, call.placement, call.compute, way

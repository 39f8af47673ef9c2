"""Runs a call in torch: `eager`, `compiled`, or `dynamic`, which compiles at other sizes than it then calls with."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ..binding import Function, Unsupported
from ..call import Call, Observation
from ..drivers.driver import attempt, forward_only, loaded_versions
from ..drivers.mishaps import unusable
from ..drivers.other_sizes import Shapes, at_sizes, other_sizes
from ..drivers.ways import in_its_way
from .inference import inferences
from .machine import devices_of, pending_fault, ready
from .passes import run
from .ways import WAYS

REFUSALS = (
    r"No available kernel",  # of the attention back ends that are allowed
    r"No viable backend|nested tensors they must be contiguous",  # and of those for nested tensors
    r"not implemented for '\w+'",
    r"FFT doesn't support tensors of type",
    r"not currently (implemented|supported) (for|on) the MPS",
    r"Adaptive pool MPS: |for MPS does not support |not (supported|implemented) (at|by|for|on) (the )?MPS",
)
UNDERIVED = (
    r"forward AD with \S+ that does not support it",
    r"[Dd]erivative for .* is not implemented",
    r"implement the jvp function",
    r"does not currently support double backward|compiled with non-empty donated buffers",
    r"no autograd formula was registered",
    r"out=\.\.\. arguments don't support automatic differentiation|because it is an out= function",
    r"^Opaque: |marked with @once_differentiable",
)
# How a backward pass that was written for first derivatives alone fails when autograd records it.
UNRECORDABLE = (
    r"Can't call numpy\(\) on Tensor that requires grad|Can't export tensors that require gradient",
    r"modified by an inplace operation|requires grad is being used in an in-place operation",
)


class TorchDriver:
    """A `Driver`."""

    def __init__(self, mode: str, device: str = "cpu") -> None:
        self.mode, self.device = mode, device
        self._devices = devices_of(device)
        self._programs = None
        if mode != "eager":
            from . import compiled

            compiled.require_compiler(device)
            self._programs = compiled.Programs(dynamic=mode == "dynamic")

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        seen = in_its_way(partial(self._observe, refusals), function, call, WAYS, binding=refusals)
        # A fault on another stream would otherwise show in a later call, and cuBLAS reports one in words of its own.
        fault = pending_fault(self._devices) if self.device == "cuda" else ""
        return unusable(fault) if fault else seen

    def _observe(self, refusals: bool, function: Function, call: Call) -> Observation:
        device = torch.device(self._devices[0 if call.placement == "first" else -1])
        underived = UNDERIVED if refusals else (*UNDERIVED, *UNRECORDABLE)
        once = partial(
            attempt, partial(self._run, function, device, refusals), call, REFUSALS if refusals else (), underived
        )
        with ready(self.device):
            seen = once()
            if self._programs and self._programs.dynamic:
                seen = replace(seen, compiled_at=self._programs.compiled_at(function, call))
            if not call.infer or call.derivative or seen.status == "unsupported":
                return seen
            if seen.status == "ok" and (self._programs or not refusals):
                seen = replace(seen, retraced=_retraced(once))
            return replace(seen, inferences=inferences(function, call, device, meta=refusals))

    def devices(self) -> tuple[str, ...]:
        return self._devices

    def versions(self) -> dict[str, str]:
        return loaded_versions("torch", "keras")

    @contextmanager
    def preserved(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if self.device != "cpu":
                module = getattr(torch, self.device)
                for index in range(module.device_count()):
                    stack.callback(module.set_rng_state, module.get_rng_state(index), index)
            if self._programs:
                stack.callback(self._programs.release)
            yield

    def _run(self, function: Function, device: Any, strict: bool, call: Call) -> Observation:
        if self.device == "mps" and any(x and x.dtype == "float64" for x in call.tensors.values()):
            raise Unsupported("mps has no float64")
        if self._programs is None:
            return run(function, call, device, None)
        from .compiled import settings

        compiler = partial(self._programs.compile, function, call, strict=strict)
        with settings(self._programs.dynamic):
            if self._programs.dynamic:
                self._programs.prepare(function, call, partial(_at_other_sizes, function, call, device, compiler))
            return run(function, call, device, compiler)


def _at_other_sizes(function: Function, call: Call, device: Any, compiler: Callable[[Function], Function]) -> Shapes:
    """The shapes with which the compiled function has been called, if any."""

    def works(other: Call, device: Any = device, compiler: Callable[[Function], Function] | None = compiler) -> bool:
        return attempt(lambda call: run(function, call, device, compiler), other).status == "ok"

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # On the CPU, since an index that is out of range would spoil a GPU.
        shapes = other_sizes(forward_only(call), partial(works, device=torch.device("cpu"), compiler=None))
        return shapes if shapes and works(at_sizes(call, shapes)) else {}


def _retraced(again: Callable[[], Observation]) -> str:
    """Make the call again, unless nothing in this process has been compiled."""
    if before := _graphs():
        again()
    return "torch.compile compiled a new graph" if _graphs() > before else ""


def _graphs() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0

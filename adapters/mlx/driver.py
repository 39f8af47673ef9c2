"""Runs a call in MLX."""

from __future__ import annotations

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from ..binding import Function, require
from ..call import Call, Observation
from ..driver import Unavailable
from ..functional import Backend, Passes

MODES = ("eager",)


class Driver(Backend):
    """See `layerdiff.adapters.driver.Driver`."""

    refusals = (r"(?i)(unsupported|not supported|only supports?|does not support)\b.*(type|float|int)",)
    second_order = True
    underived = (r"(?i)\b(jvp|vjp)\b.*\b(not (yet )?implemented|NYI)",)

    def __init__(self, mode: str = "eager", device: str = "cpu") -> None:
        super().__init__(mode, device)
        present = {"cpu": True, "mps": mx.metal.is_available(), "cuda": mx.cuda.is_available()}
        if not present.get(device):
            raise Unavailable(f"MLX has no {device} device here; it has {', '.join(filter(present.get, present))}")

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        with mx.stream(mx.cpu if self.device == "cpu" else mx.gpu):
            return super().observe(function, call, refusals=refusals)

    def tensor(self, values: npt.NDArray[Any], dtype: str) -> Any:
        require(self.device == "cpu" or dtype != "float64", "there is no float64 on the GPU")
        return mx.array(values, getattr(mx, "bool_" if dtype == "bool" else dtype))

    def array(self, tensor: Any) -> tuple[npt.NDArray[Any], str]:
        dtype = str(tensor.dtype).removeprefix("mlx.core.")
        held = tensor.astype(mx.float32) if dtype == "bfloat16" else tensor
        mx.eval(held)  # an exception inside NumPy's buffer protocol would end the process
        return np.array(held, order="C"), dtype

    def vjp(self, function: Callable[..., list[Any]], primals: list[Any], cotangents: list[Any]) -> Passes:
        outputs, gradients = mx.vjp(function, primals, cotangents)
        return outputs, gradients

    def jvp(self, function: Callable[..., list[Any]], primals: list[Any], tangents: list[Any]) -> Passes:
        outputs, derivatives = mx.jvp(function, primals, tangents)
        return outputs, derivatives

    def devices(self) -> tuple[str, ...]:
        return (self.device,)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, mx.array)

    def versions(self) -> dict[str, str]:
        return {"mlx": version("mlx")}

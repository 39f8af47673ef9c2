"""Runs a call in MLX."""

from __future__ import annotations

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import mlx.core as mx
import numpy as np
import numpy.typing as npt

from ..binding import Function
from ..call import Call, Observation
from ..functional import Backend, Passes

MODES = ("eager",)


class Driver(Backend):
    """See `layerdiff.adapters.driver.Driver`."""

    refusals = (r"(?i)(unsupported|not supported|only supports?|does not support)\b.*(type|float|int)",)

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        with mx.stream(mx.cpu):
            return super().observe(function, call, refusals=refusals)

    def tensor(self, values: npt.NDArray[Any], dtype: str) -> Any:
        return mx.array(values, getattr(mx, "bool_" if dtype == "bool" else dtype))

    def array(self, tensor: Any) -> tuple[npt.NDArray[Any], str]:
        dtype = str(tensor.dtype).removeprefix("mlx.core.")
        held = tensor.astype(mx.float32) if dtype == "bfloat16" else tensor
        mx.eval(held)  # an exception inside NumPy's buffer protocol would end the process
        return np.array(held, order="C"), dtype

    def vjp(self, function: Callable[..., list[Any]], primals: list[Any], cotangents: list[Any]) -> Passes:
        outputs, gradients = mx.vjp(function, primals, cotangents)
        return outputs, gradients

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, mx.array)

    def versions(self) -> dict[str, str]:
        return {"mlx": version("mlx")}

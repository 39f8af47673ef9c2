"""The reference on a GPU, through CuPy."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from layerdiff.errors import Missing
from layerdiff.reference.arrays import on_host
from layerdiff.reference.definition import Function, Result


def require_gpu() -> Any:
    """CuPy, if it has a device to compute on."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        problem = "is not installed" if error.name == "cupy" else f"cannot be imported ({str(error).strip()})"
        raise Missing(
            f"a GPU reference needs CuPy, which {problem}; run: pip install 'cupy-cuda13x>=14,<15', "
            "or with CUDA 12 'cupy-cuda12x>=14,<15'"
        ) from error
    try:
        devices, reason = cupy.cuda.runtime.getDeviceCount(), ""
    except RuntimeError as error:
        devices, reason = 0, f" ({error})"
    if not devices:
        raise Missing(f"a GPU reference needs a CUDA device, but only the CPU is there{reason}")
    return cupy


def on_gpu(function: Function) -> Function:
    """An op or a standard algorithm that takes and gives NumPy arrays, but computes on the GPU.

    A call stays on the CPU if CuPy cannot hold one of its arrays: long doubles, noisy arrays and dual numbers.
    """
    cupy = require_gpu()

    def send(x: Any) -> Any:
        if not isinstance(x, np.ndarray):
            return x
        return cupy.asarray(x if x.dtype.isbuiltin == 1 else x.astype(np.float32))  # which holds any bfloat16

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Result:
        if _needs_numpy((*args, *kwargs.values())):
            return function(*args, **kwargs)
        y, device_pullback = function(*map(send, args), **{name: send(x) for name, x in kwargs.items()})

        def pullback(dy: Any) -> tuple[Any, ...]:
            several = isinstance(y, tuple) and isinstance(dy, tuple | list)
            if _needs_numpy(tuple(dy) if several else (dy,)):
                return function(*args, **kwargs)[1](dy)
            return tuple(map(on_host, device_pullback(tuple(map(send, dy)) if several else send(dy))))

        return tuple(map(on_host, y)) if isinstance(y, tuple) else on_host(y), pullback

    return wrapped


def _needs_numpy(values: tuple[Any, ...]) -> bool:
    return any(type(x) is not np.ndarray or x.dtype.char == "g" for x in values if isinstance(x, np.ndarray))

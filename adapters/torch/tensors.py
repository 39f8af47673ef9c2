"""Between our tensors and torch's."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import torch

from ..call import Tensor
from ..drivers.memory import junk, memory

_NUMPY_FLOATS = (torch.float32, torch.float64, torch.float16)


def to_torch(tensor: Tensor, device: Any, dtype: Any = None) -> Any:
    """A new leaf with the tensor's layout."""
    dtype = dtype or getattr(torch, tensor.dtype)
    x = torch.from_numpy(np.array(tensor.values, order="C")).to(device, dtype, copy=True)
    return laid_out(x, tensor.layout)


def from_torch(x: Any) -> Tensor:
    return Tensor(np.array(viewed(x), order="C"), dtype_name(x))


def viewed(x: Any) -> Any:
    """The values as a NumPy array, which may share their memory."""
    x = x if x.layout is torch.strided else x.detach().to_dense()
    unknown_to_numpy = x.dtype not in _NUMPY_FLOATS and x.is_floating_point()
    return (x.detach().float() if unknown_to_numpy else x).numpy(force=True)


def dtype_name(x: Any) -> str:
    return _name(x.dtype)


@cache
def _name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def laid_out(x: Any, layout: str) -> Any:
    """The same values in the layout's memory."""
    if layout == "contiguous" or not (place := memory(tuple(x.shape), layout)):
        return x
    view = x.new_full((place.size,), junk(dtype_name(x))).as_strided(place.shape, place.strides, place.offset)
    return (view.copy_(x) if place.shape == x.shape else view.copy_(x[:1]).expand(x.shape)).detach()

"""Between our tensors and torch's."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import torch

from ..call import Tensor

_NUMPY_FLOATS = (torch.float32, torch.float64, torch.float16)


def to_torch(tensor: Tensor, device: Any, dtype: Any = None) -> Any:
    """A new leaf with the tensor's layout."""
    dtype = dtype or getattr(torch, tensor.dtype)
    x = torch.from_numpy(np.array(tensor.values, order="C")).to(device, dtype, copy=True)
    return x if tensor.layout == "contiguous" else _arrange(x, tensor.layout).detach()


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


def _arrange(x: Any, layout: str) -> Any:
    """The same values with the layout's strides, where the rank allows it. It may write to `x`."""
    junk = torch.nan if x.is_floating_point() else 1
    if layout == "transposed":
        axes = tuple(reversed(range(x.ndim)))
        return x.permute(axes).contiguous().permute(axes)
    if layout == "channels_last" and x.ndim >= 3:
        return x.movedim(1, -1).contiguous().movedim(-1, 1)
    if layout == "sliced" and x.ndim >= 1:
        # A kernel that ignores strides reads the gaps.
        wide = x.new_full((*x.shape[:-1], 2 * x.shape[-1] + 1), junk)
        return wide[..., 1::2].copy_(x)
    if layout == "broadcast" and x.ndim >= 1:
        # The other rows stay in the storage, as junk: a kernel that ignores strides is wrong, but does not crash.
        x[1:] = junk
        return x[:1].expand(x.shape)
    return x

"""What autograd saves for the backward pass waits on the shelf too, or it would grow with a model's depth."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch

from ...models.shelf import Read, Shelf
from .ledger import readable

SMALL = 2**16  # bytes
SPARSEST = 4  # A slice is stored with its gaps, since a kernel is chosen by the strides.


def shelved(shelf: Shelf, resting: Callable[[], AbstractContextManager[None]]) -> AbstractContextManager[None]:
    """`resting` hides this work from the tracer."""

    def pack(x: Any) -> Callable[[], Any]:
        with resting():
            return partial(_unchanged, x.shape, x._version, *_packed(shelf, x.detach(), _is_weight(x)))

    def unpack(restore: Callable[[], Any]) -> Any:
        with resting():
            return restore()

    return torch.autograd.graph.saved_tensors_hooks(pack, unpack)  # type: ignore[no-any-return]


def _is_weight(x: Any) -> bool:
    return isinstance(x if x._base is None else x._base, torch.nn.Parameter)


def _packed(shelf: Shelf, x: Any, stays: bool) -> tuple[Any, Callable[[], Any]]:
    """A tensor that counts the writes to `x`, and the way to get its values."""
    if stays or not readable(x) or x.is_conj() or x.is_neg() or x.nbytes < SMALL:
        return x, lambda: x
    span = 1 + sum((length - 1) * step for length, step in zip(x.shape, x.stride(), strict=True))
    if span > SPARSEST * x.numel():
        return x, lambda: x
    read = shelf.keep(x.as_strided((span,), (1,)).view(torch.uint8).cpu().numpy())
    restore = partial(_restored, read, x.dtype, x.device, x.shape, x.stride())
    x.data = x.new_empty(0)  # which keeps the count, and lets the memory go
    return x, restore


def _restored(read: Read, dtype: Any, device: Any, shape: Any, strides: Any) -> Any:
    return torch.from_numpy(read()).to(device).view(dtype).as_strided(shape, strides)


def _unchanged(shape: Any, version: int, counter: Any, restore: Callable[[], Any]) -> Any:
    """Under hooks autograd leaves this check out, and a model that cannot be trained would seem sound."""
    if counter._version != version:
        raise RuntimeError(f"a tensor of shape {list(shape)} that a gradient needs has since been modified in place")
    return restore()

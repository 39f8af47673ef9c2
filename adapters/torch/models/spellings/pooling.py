"""Calls of pools."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .readers import F, Moved, R, Spelt, reads, sizes, with_axis


def _reads_each_rank(names: str) -> Callable[[R], R]:
    def register(reader: R) -> R:
        for rank in (1, 2, 3):
            reads(names.replace("#", str(rank)), rank)(reader)
        return reader

    return register


def _windows(kernel_size: Any, stride: Any, **others: Any) -> dict[str, Any]:
    return {name: sizes(size) for name, size in {"kernel_size": kernel_size, "stride": stride, **others}.items()}


@_reads_each_rank("F.max_pool#d max_pool#d")
def max_pool(
    rank: int,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Spelt:
    options = _windows(kernel_size, stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode)
    if not return_indices:
        return Spelt(f"max_pool{rank}d", f"{F}max_pool{rank}d", {"x": input}, options)
    batched = with_axis(0) if input.ndim == rank + 1 else np.asarray
    api, outputs = f"{F}max_pool{rank}d_with_indices", (Moved(0, batched), Moved(1, batched))
    return Spelt("max_pool_with_indices", api, {"x": Moved(input, batched)}, options, outputs)


@_reads_each_rank("F.max_pool#d_with_indices max_pool#d_with_indices")
def max_pool_with_indices(rank: int, input: Any, *arguments: Any, **keywords: Any) -> Spelt:
    """It gives the indices whatever `return_indices` says."""
    return max_pool(rank, input, *arguments[:5], **{**keywords, "return_indices": True})


@_reads_each_rank("avg_pool#d")
def avg_pool(
    rank: int,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Spelt:
    options = _windows(kernel_size, stride, padding=padding, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    divisor = {} if divisor_override is None else {"divisor_override": divisor_override}
    return Spelt(f"avg_pool{rank}d", f"{F}avg_pool{rank}d", {"x": input}, options | divisor)


@_reads_each_rank("F.lp_pool#d")
def lp_pool(
    rank: int, input: Any, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Spelt:
    options = _windows(kernel_size, stride, norm_type=float(norm_type), ceil_mode=ceil_mode)
    return Spelt(f"lp_pool{rank}d", f"{F}lp_pool{rank}d", {"x": input}, options)


def _adaptive(op: str, input: Any, output_size: Any) -> Spelt:
    return Spelt(op, F + op, {"x": input}, {"output_size": sizes(output_size) or output_size})


@_reads_each_rank("F.adaptive_avg_pool#d adaptive_avg_pool#d")
def adaptive_avg_pool(rank: int, input: Any, output_size: Any) -> Spelt:
    return _adaptive(f"adaptive_avg_pool{rank}d", input, output_size)


@_reads_each_rank("F.adaptive_max_pool#d F.adaptive_max_pool#d_with_indices adaptive_max_pool#d")
def adaptive_max_pool(rank: int, input: Any, output_size: Any, return_indices: bool = False) -> Spelt:
    return _adaptive(f"adaptive_max_pool{rank}d", input, output_size)


@_reads_each_rank("F.max_unpool#d")
def max_unpool(
    rank: int,
    input: Any,
    indices: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Spelt:
    """The output's size may begin with its batch and channel axes."""
    spatial = None if output_size is None else tuple(output_size)[-rank:]
    options = _windows(kernel_size, stride, padding=padding, output_size=spatial)
    return Spelt(f"max_unpool{rank}d", f"{F}max_unpool{rank}d", {"x": input, "indices": indices}, options)

"""Standard algorithms for pooling."""

from __future__ import annotations

import math
from functools import partial

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Function, Result, standard
from layerdiff.reference.ops.pooling import lp_pool1d, lp_pool2d, lp_pool3d, pool_windows
from layerdiff.reference.windows import Sizes


def root_of_mean(
    exact: Function, rank: int, x: Array, norm_type: float, kernel_size: Sizes, stride: Sizes | None, ceil_mode: bool
) -> Result:
    """An average pool of xᵖ, times the window's size, to the power of a rounded 1/p; and the chain rule as it comes."""
    p, xp = norm_type, namespace(x)
    if p in (1, math.inf):
        return exact(x, p, kernel_size, stride, ceil_mode)
    windows = pool_windows(rank, x, kernel_size, stride, 0, 1, ceil_mode)
    patches = windows.gather(x, 0)
    total = (xp.power(patches, p).sum(axis=-1) / patches.shape[-1]) * patches.shape[-1]
    root = 1 / p if math.log2(p).is_integer() else xp.ones_like(total) / p

    def pullback(dy: Array) -> tuple[Array]:
        dtotal = xp.where(total == 0, 0, dy.reshape(total.shape) * root * xp.power(total, root - 1))
        dpowers = windows.scatter(xp.where(windows.inside, dtotal[..., None], 0))
        return (dpowers * p * xp.power(x, p - 1),)

    return xp.power(total, root).reshape(*total.shape[:-1], *windows.counts), pullback


for _rank, _op in enumerate((lp_pool1d, lp_pool2d, lp_pool3d), 1):
    standard(_op)(partial(root_of_mean, _op, _rank))

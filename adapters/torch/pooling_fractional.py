"""Fractional pooling in torch, with a given draw."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require
from ..windows import Size, sizes


def for_each_plane(x: Any, samples: Any, rank: int) -> Any:
    each = x.new_tensor(samples).expand(rank)
    return each.repeat(x.shape[0] if x.ndim == rank + 2 else 1, x.shape[-rank - 1], 1)


@binding("fractional_max_pool2d", api="torch.nn.functional.fractional_max_pool2d", note="the width's sample is first")
def fractional_max_pool2d(x: Any, *, kernel_size: Size, output_size: Size, random_samples: Any) -> Any:
    samples = for_each_plane(x, random_samples, 2).flip(-1)
    return F.fractional_max_pool2d(x, sizes(kernel_size, 2), sizes(output_size, 2), _random_samples=samples)


@binding("fractional_max_pool3d", api="torch.nn.functional.fractional_max_pool3d")
def fractional_max_pool3d(x: Any, *, kernel_size: Size, output_size: Size, random_samples: Any) -> Any:
    axes = zip(x.shape[-3:], sizes(kernel_size, 3), sizes(output_size, 3), strict=True)
    require(all(count + k <= length for length, k, count in axes), "output_size + kernel_size must fit each axis")
    samples = for_each_plane(x, random_samples, 3)
    return F.fractional_max_pool3d(x, sizes(kernel_size, 3), sizes(output_size, 3), _random_samples=samples)

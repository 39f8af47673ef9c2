"""Adaptive and global pooling in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding, require
from ..windows import Size


@binding("adaptive_avg_pool1d", api="torch.nn.functional.adaptive_avg_pool1d")
def adaptive_avg_pool1d(x: Any, *, output_size: Size) -> Any:
    return F.adaptive_avg_pool1d(x, output_size)


@binding("adaptive_avg_pool2d", api="torch.nn.functional.adaptive_avg_pool2d")
def adaptive_avg_pool2d(x: Any, *, output_size: Size) -> Any:
    return F.adaptive_avg_pool2d(x, output_size)


@binding("adaptive_avg_pool3d", api="torch.nn.functional.adaptive_avg_pool3d")
def adaptive_avg_pool3d(x: Any, *, output_size: Size) -> Any:
    return F.adaptive_avg_pool3d(x, output_size)


@binding("adaptive_max_pool1d", api="torch.nn.functional.adaptive_max_pool1d")
def adaptive_max_pool1d(x: Any, *, output_size: Size) -> Any:
    return F.adaptive_max_pool1d(x, output_size)


@binding("adaptive_max_pool2d", api="torch.nn.functional.adaptive_max_pool2d")
def adaptive_max_pool2d(x: Any, *, output_size: Size) -> Any:
    return F.adaptive_max_pool2d(x, output_size)


@binding("adaptive_max_pool3d", api="torch.nn.functional.adaptive_max_pool3d")
def adaptive_max_pool3d(x: Any, *, output_size: Size) -> Any:
    return F.adaptive_max_pool3d(x, output_size)


@binding("global_avg_pool", api="torch.nn.functional.adaptive_avg_pool2d", defaults={"keepdim": True})
def global_avg_pool2d(x: Any, mask: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 4, "it is for 2-d input")
    require(mask is None, "there is no mask")
    pooled = F.adaptive_avg_pool2d(x, output_size=1)
    return pooled if keepdim else pooled.flatten(1)


@binding("global_avg_pool", api="torch.nn.functional.adaptive_avg_pool1d", defaults={"keepdim": True})
def global_avg_pool1d(x: Any, mask: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 3, "it is for 1-d input")
    require(mask is None, "there is no mask")
    pooled = F.adaptive_avg_pool1d(x, output_size=1)
    return pooled if keepdim else pooled.flatten(1)


@binding("global_avg_pool", api="torch.nn.functional.adaptive_avg_pool3d", defaults={"keepdim": True})
def global_avg_pool3d(x: Any, mask: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 5, "it is for 3-d input")
    require(mask is None, "there is no mask")
    pooled = F.adaptive_avg_pool3d(x, output_size=1)
    return pooled if keepdim else pooled.flatten(1)


@binding("global_max_pool", api="torch.nn.functional.adaptive_max_pool2d", defaults={"keepdim": True})
def global_max_pool2d(x: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 4, "it is for 2-d input")
    pooled = F.adaptive_max_pool2d(x, output_size=1)
    return pooled if keepdim else pooled.flatten(1)


@binding("global_max_pool", api="torch.nn.functional.adaptive_max_pool1d", defaults={"keepdim": True})
def global_max_pool1d(x: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 3, "it is for 1-d input")
    pooled = F.adaptive_max_pool1d(x, output_size=1)
    return pooled if keepdim else pooled.flatten(1)


@binding("global_max_pool", api="torch.nn.functional.adaptive_max_pool3d", defaults={"keepdim": True})
def global_max_pool3d(x: Any, *, keepdim: bool) -> Any:
    require(x.ndim == 5, "it is for 3-d input")
    pooled = F.adaptive_max_pool3d(x, output_size=1)
    return pooled if keepdim else pooled.flatten(1)

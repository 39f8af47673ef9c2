"""Fractional pooling in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require
from ..windows import Size, sizes
from .layout import channels_first, channels_last


@binding(
    "fractional_max_pool2d", api="tf.nn.fractional_max_pool", note="channels are last, and its cells tile the image"
)
def fractional_max_pool2d(x: Any, *, kernel_size: Size, output_size: Size, random_samples: Any) -> Any:
    kernel, counts = sizes(kernel_size, 2), sizes(output_size, 2)
    tiled = tuple(x.shape[-2:]) == (kernel[0] * counts[0], kernel[1] * counts[1])
    require(tiled, "it draws cells of its own, which are known only for a whole ratio")
    y, _, _ = tf.nn.fractional_max_pool(channels_last(x, 2), [1.0, float(kernel[0]), float(kernel[1]), 1.0], seed=1)
    return channels_first(y, x.ndim)


@binding("fractional_avg_pool2d", api="tf.nn.fractional_avg_pool", note="channels are last")
def fractional_avg_pool2d(x: Any, *, pooling_ratio: Any, overlapping: bool, pseudo_random: bool, seed: int) -> Any:
    ratios = pooling_ratio if isinstance(pooling_ratio, tuple) else (pooling_ratio, pooling_ratio)
    y, rows, columns = tf.nn.fractional_avg_pool(
        channels_last(x, 2),
        [1.0, *ratios, 1.0],
        pseudo_random=pseudo_random,
        overlapping=overlapping,
        seed=seed + 1,  # 0 asks for other windows in each call
    )
    return channels_first(y, x.ndim), rows, columns

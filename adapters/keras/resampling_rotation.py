"""Turning an image in Keras."""

import math
from typing import Any

import keras

from ..binding import binding
from .layers import layer_dtype
from .layout import channels_first, channels_last


@binding(
    "rotate_image",
    api="keras.layers.RandomRotation",
    note="the factor is in turns, and by default the image is reflected beyond its edges",
    precision="float32",  # in which it draws its angle
)
def rotate_image(x: Any, *, angle: float, mode: str) -> Any:
    turns = angle / (2 * math.pi)
    layer = keras.layers.RandomRotation(
        (turns, turns), fill_mode="constant", interpolation=mode, data_format="channels_last", dtype=layer_dtype(x)
    )
    return channels_first(layer(channels_last(x, 2), training=True), x.ndim)

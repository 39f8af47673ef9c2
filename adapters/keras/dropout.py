"""Dropout and noise in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import layer_dtype


@binding("dropout", api="keras.layers.Dropout", defaults={"training": False})
def dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    layer = keras.layers.Dropout(rate=p, seed=seed, dtype=layer_dtype(x))
    return layer(x, training=training)


@binding("alpha_dropout", api="keras.layers.AlphaDropout")
def alpha_dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    layer = keras.layers.AlphaDropout(rate=p, seed=seed, dtype=layer_dtype(x))
    return layer(x, training=training)


@binding("gaussian_dropout", api="keras.layers.GaussianDropout", defaults={"training": False})
def gaussian_dropout(x: Any, *, p: float, training: bool, seed: int) -> Any:
    layer = keras.layers.GaussianDropout(rate=p, seed=seed, dtype=layer_dtype(x))
    return layer(x, training=training)


@binding("gaussian_noise", api="keras.layers.GaussianNoise", defaults={"training": False})
def gaussian_noise(x: Any, *, std: float, training: bool, seed: int) -> Any:
    require(std <= 1, "stddev must be from 0 to 1")
    layer = keras.layers.GaussianNoise(stddev=std, seed=seed, dtype=layer_dtype(x))
    return layer(x, training=training)


@binding(
    "channel_dropout", api="keras.layers.SpatialDropout1D", defaults={"training": False}, note="channels come last"
)
def channel_dropout1d(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(x.ndim == 3, "it takes 1-d channels")
    layer = keras.layers.SpatialDropout1D(rate=p, seed=seed, dtype=layer_dtype(x))
    return keras.ops.moveaxis(layer(keras.ops.moveaxis(x, 1, -1), training=training), -1, 1)


@binding(
    "channel_dropout", api="keras.layers.SpatialDropout2D", defaults={"training": False}, note="channels come last"
)
def channel_dropout2d(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(x.ndim == 4, "it takes 2-d channels")
    layer = keras.layers.SpatialDropout2D(rate=p, data_format="channels_first", seed=seed, dtype=layer_dtype(x))
    return layer(x, training=training)


@binding(
    "channel_dropout", api="keras.layers.SpatialDropout3D", defaults={"training": False}, note="channels come last"
)
def channel_dropout3d(x: Any, *, p: float, training: bool, seed: int) -> Any:
    require(x.ndim == 5, "it takes 3-d channels")
    layer = keras.layers.SpatialDropout3D(rate=p, data_format="channels_first", seed=seed, dtype=layer_dtype(x))
    return layer(x, training=training)

"""Activations in Keras."""

from typing import Any

import keras

from ..binding import binding


@binding("relu", api="keras.ops.nn.relu")
def relu(x: Any) -> Any:
    return keras.ops.nn.relu(x)

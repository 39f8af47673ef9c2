"""Wrong code that serves more than one fault."""

from typing import Any

import keras


class AlwaysDropout(keras.layers.Dropout):
    """As in Monte Carlo dropout. A functional model would override `training=True` given at the call."""

    def call(self, inputs: Any, training: bool = False) -> Any:
        return super().call(inputs, training=True)


def keras_tanh_gelu(x: Any) -> Any:
    return keras.activations.gelu(x, approximate=True)

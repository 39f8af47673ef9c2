"""Convolutions over time in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .convolution import kernel_of, through_layer


@binding("causal_conv1d", api="keras.layers.Conv1D", note='with padding="causal"; channels are last')
def causal_conv1d(x: Any, weight: Any, bias: Any, initial_state: Any, *, dilation: int, activation: str | None) -> Any:
    require(initial_state is None, "there is no state")
    filters = keras.ops.expand_dims(weight, 1) if weight.ndim == 2 else weight
    options = {"filters": weight.shape[0], "padding": "causal", "groups": x.shape[1] // filters.shape[1]}
    return through_layer(
        keras.layers.Conv1D, x, [kernel_of(filters)], bias, 1, dilation, activation=activation, **options
    )

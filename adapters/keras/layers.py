"""What the bindings of Keras layers share."""

from typing import Any

import keras

from ..binding import require


def layer_dtype(*tensors: Any) -> str:
    """The one float dtype of these tensors. Keras documents that a layer casts weights and float inputs to its own."""
    dtypes = {str(keras.ops.dtype(x)) for x in tensors if x is not None}
    floats = [dtype for dtype in dtypes if "float" in dtype] or ["float32"]
    require(len(floats) == 1, "a layer casts floats to its own dtype")
    return floats[0]


def call_with(layer: Any, weights: list[Any], *inputs: Any, **options: Any) -> Any:
    """Call a built layer with our tensors, in the order of its `trainable_variables`. Absent ones are left out."""
    given = [weight for weight in weights if weight is not None]
    y, _ = layer.stateless_call(given, layer.non_trainable_variables, *inputs, **options)
    return y

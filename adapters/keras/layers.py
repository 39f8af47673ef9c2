"""What the bindings of Keras layers share."""

from typing import Any

import keras

from ..binding import require


def layer_dtype(*tensors: Any) -> str:
    """The mixed policy if one is set, or else the one float dtype of these tensors.

    Keras documents that a layer casts weights and float inputs to its own dtype.
    """
    policy = str(keras.config.dtype_policy().name)
    if policy.startswith("mixed"):
        return policy
    dtypes = {str(keras.ops.dtype(x)) for x in tensors if x is not None}
    floats = [dtype for dtype in dtypes if "float" in dtype] or ["float32"]
    require(len(floats) == 1, "a layer casts floats to its own dtype")
    return floats[0]


def holding(variables: list[Any], values: list[Any]) -> Any:
    """A scope in which the variables have our values. Absent ones are left out, and a symbolic call needs none."""
    pairs = zip(variables, [x for x in values if x is not None], strict=True)
    return keras.StatelessScope([(variable, x) for variable, x in pairs if not keras.backend.is_keras_tensor(x)])


def call_with(layer: Any, weights: list[Any], *inputs: Any, **options: Any) -> Any:
    """Call a built layer with our tensors, in the order of its `trainable_variables`.

    Its `stateless_call` would skip the casts of a mixed policy.
    """
    with holding(layer.trainable_variables, weights):
        return layer(*inputs, **options)

"""The Kullback-Leibler divergence in Keras."""

from typing import Any

import keras

from ..binding import binding, require


@binding(
    "kl_divergence",
    api="keras.losses.kl_divergence",
    defaults={"reduction": "none", "dim": -1, "log_input": False, "eps": 1e-7},
    note="the target comes first",
)
def kl_divergence(x: Any, target: Any, *, reduction: str, dim: int | None, log_input: bool, eps: float) -> Any:
    require(reduction == "none", "there is no reduction")
    require(
        not log_input and eps == keras.config.epsilon(), "it takes probabilities, and clips by keras.config.epsilon()"
    )
    y_true = keras.ops.expand_dims(target, -1) if dim is None else keras.ops.moveaxis(target, dim, -1)
    y_pred = keras.ops.expand_dims(x, -1) if dim is None else keras.ops.moveaxis(x, dim, -1)
    return keras.losses.kl_divergence(y_true, y_pred)

"""Losses between embeddings in Keras."""

from typing import Any

import keras

from ..binding import binding, require


@binding(
    "circle_loss",
    api="keras.losses.circle",
    defaults={"reduction": "none"},
    note="labels come first, and the mean of keras.losses.Circle leaves out rows whose loss is 0",
)
def circle_loss(
    x: Any,
    target: Any,
    ref_embeddings: Any,
    ref_labels: Any,
    *,
    gamma: float,
    margin: float,
    remove_diagonal: bool,
    reduction: str,
    detach_weights: bool,
) -> Any:
    require(reduction == "none", "there is no reduction")
    require(not detach_weights, "gradients flow through the weights")
    return keras.losses.circle(
        y_true=target,
        y_pred=x,
        ref_labels=ref_labels,
        ref_embeddings=ref_embeddings,
        remove_diagonal=remove_diagonal,
        gamma=gamma,
        margin=margin,
    )

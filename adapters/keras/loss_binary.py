"""Binary cross-entropies in Keras."""

from typing import Any

import keras

from ..binding import binding, require


def averaged_last(tensor: Any, reduction: str) -> Any:
    """The tensor with a last axis whose mean is this reduction."""
    return keras.ops.expand_dims(tensor, -1) if reduction == "none" else keras.ops.reshape(tensor, (-1,))


@binding(
    "binary_cross_entropy",
    api="keras.losses.binary_crossentropy",
    defaults={"eps": 1e-7},
    note="the target comes first, and the mean is over the last axis",
)
def binary_cross_entropy(
    x: Any, target: Any, weight: Any, *, reduction: str, label_smoothing: float, eps: float
) -> Any:
    require(weight is None and reduction != "sum", "there is no weight or sum")
    require(eps == keras.config.epsilon(), "it clips by keras.config.epsilon()")
    y_true, y_pred = averaged_last(target, reduction), averaged_last(x, reduction)
    return keras.losses.binary_crossentropy(y_true, y_pred, from_logits=False, label_smoothing=label_smoothing)


@binding(
    "binary_cross_entropy_with_logits",
    api="keras.losses.binary_crossentropy",
    note="it takes probabilities unless from_logits is set; the target comes first, and the mean is over the last axis",
)
def binary_cross_entropy_with_logits(
    x: Any, target: Any, weight: Any, pos_weight: Any, *, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None and pos_weight is None and reduction != "sum", "there are no weights and no sum")
    y_true, y_pred = averaged_last(target, reduction), averaged_last(x, reduction)
    return keras.losses.binary_crossentropy(y_true, y_pred, from_logits=True, label_smoothing=label_smoothing)


@binding(
    "binary_focal_loss",
    api="keras.losses.binary_focal_crossentropy",
    defaults={"from_logits": False, "eps": 1e-7},
    note="the target comes first; the mean is over the last axis; alpha needs apply_class_balancing",
)
def binary_focal_loss(
    x: Any,
    target: Any,
    *,
    alpha: float | None,
    gamma: float,
    reduction: str,
    label_smoothing: float,
    from_logits: bool,
    eps: float,
) -> Any:
    require(reduction != "sum", "there is no sum")
    require(from_logits or eps == keras.config.epsilon(), "it clips probabilities by keras.config.epsilon()")
    y_true, y_pred = averaged_last(target, reduction), averaged_last(x, reduction)
    return keras.losses.binary_focal_crossentropy(
        y_true,
        y_pred,
        apply_class_balancing=alpha is not None,
        alpha=0.25 if alpha is None else alpha,
        gamma=gamma,
        from_logits=from_logits,
        label_smoothing=label_smoothing,
    )

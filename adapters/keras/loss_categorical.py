"""Relatives of cross-entropy in Keras."""

from typing import Any

import keras

from ..binding import binding, require


@binding(
    "categorical_cross_entropy",
    api="keras.losses.categorical_crossentropy",
    defaults={"reduction": "none", "normalize": True, "eps": 1e-7},
    note="the target comes first, and the classes are on the last axis by default",
)
def categorical_cross_entropy(
    x: Any, target: Any, *, reduction: str, label_smoothing: float, normalize: bool, eps: float
) -> Any:
    require(reduction == "none", "there is no reduction")
    require(normalize and eps == keras.config.epsilon(), "it normalizes, and clips by keras.config.epsilon()")
    return keras.losses.categorical_crossentropy(
        target, x, from_logits=False, label_smoothing=label_smoothing, axis=1 if x.ndim > 2 else -1
    )


@binding(
    "categorical_focal_loss",
    api="keras.losses.categorical_focal_crossentropy",
    defaults={"reduction": "none", "normalize": True, "eps": 1e-7},
    note="the target comes first, and the classes are on the last axis by default",
)
def categorical_focal_loss(
    x: Any,
    target: Any,
    *,
    alpha: Any,
    gamma: float,
    reduction: str,
    label_smoothing: float,
    from_logits: bool,
    normalize: bool,
    eps: float,
) -> Any:
    require(reduction == "none", "there is no reduction")
    require(normalize and eps == keras.config.epsilon(), "it normalizes, and clips by keras.config.epsilon()")
    balance = list(alpha) if isinstance(alpha, tuple) else alpha
    axis = 1 if x.ndim > 2 else -1
    return keras.losses.categorical_focal_crossentropy(
        target, x, alpha=balance, gamma=gamma, from_logits=from_logits, label_smoothing=label_smoothing, axis=axis
    )


@binding(
    "sparse_categorical_focal_loss",
    api="keras.losses.sparse_categorical_focal_crossentropy",
    defaults={"reduction": "none", "normalize": True, "eps": 1e-7},
    note="the target comes first, and the classes are on the last axis by default",
)
def sparse_categorical_focal_loss(
    x: Any,
    target: Any,
    *,
    alpha: Any,
    gamma: float,
    ignore_index: int | None,
    reduction: str,
    from_logits: bool,
    normalize: bool,
    eps: float,
) -> Any:
    require(reduction == "none", "there is no reduction")
    require(normalize and eps == keras.config.epsilon(), "it normalizes, and clips by keras.config.epsilon()")
    balance = list(alpha) if isinstance(alpha, tuple) else alpha
    axis = 1 if x.ndim > 2 else -1
    return keras.losses.sparse_categorical_focal_crossentropy(
        target, x, alpha=balance, gamma=gamma, from_logits=from_logits, ignore_class=ignore_index, axis=axis
    )


@binding(
    "sparse_categorical_focal_loss",
    api="keras.losses.sparse_categorical_crossentropy",
    defaults={"alpha": 1.0, "gamma": 0.0, "reduction": "none", "normalize": True, "eps": 1e-7},
    note="the target comes first, and the classes are last",
    backends=("jax", "torch"),  # on TensorFlow it clips first, and normalizes afterwards
)
def sparse_categorical_cross_entropy(
    x: Any,
    target: Any,
    *,
    alpha: Any,
    gamma: float,
    ignore_index: int | None,
    reduction: str,
    normalize: bool,
    eps: float,
) -> Any:
    require(alpha == 1 and gamma == 0 and reduction == "none", "there is no alpha, gamma or reduction")
    require(normalize and eps == keras.config.epsilon(), "it normalizes, and clips by keras.config.epsilon()")
    scores = keras.ops.moveaxis(x, 1, -1) if x.ndim > 2 else x
    return keras.losses.sparse_categorical_crossentropy(target, scores, from_logits=False, ignore_class=ignore_index)


@binding(
    "generalized_cross_entropy",
    api="keras.losses.categorical_generalized_cross_entropy",
    defaults={"reduction": "none"},
    note="the target comes first",
)
def generalized_cross_entropy(x: Any, target: Any, *, q: float, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    require(x.ndim == 2 and q < 1, "the probabilities must be (N, C), and q below 1")
    return keras.losses.categorical_generalized_cross_entropy(target, x, q=q)

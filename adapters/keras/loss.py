"""Cross-entropies of logits in Keras."""

from typing import Any

import keras

from ..binding import binding, require


@binding(
    "sparse_softmax_cross_entropy",
    api="keras.losses.sparse_categorical_crossentropy",
    defaults={"reduction": "none", "ignore_index": None},
    note="it takes probabilities unless from_logits is set; the target comes first, and the classes are last",
)
def sparse_softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    logits = keras.ops.moveaxis(x, 1, -1) if x.ndim > 2 else x
    ignored = None if ignore_index == -100 else ignore_index
    return keras.losses.sparse_categorical_crossentropy(
        target, logits, from_logits=True, ignore_class=ignored, label_smoothing=label_smoothing
    )


@binding(
    "softmax_cross_entropy",
    api="keras.losses.categorical_crossentropy",
    defaults={"reduction": "none"},
    note="it takes probabilities unless from_logits is set; the target comes first, and the classes are last",
)
def softmax_cross_entropy(
    x: Any, target: Any, weight: Any, *, reduction: str, label_smoothing: float, safe: bool, top_up: bool
) -> Any:
    require(weight is None and reduction == "none", "there is no weight or reduction")
    require(not safe and not top_up, "it neither guards 0 · ∞ nor tops up the target")
    return keras.losses.categorical_crossentropy(
        target, x, from_logits=True, label_smoothing=label_smoothing, axis=1 if x.ndim > 2 else -1
    )

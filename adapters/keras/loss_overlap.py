"""Overlap losses in Keras."""

from typing import Any

import keras

from ..binding import binding, require


@binding(
    "dice_loss", api="keras.losses.dice", defaults={"dim": "all axes", "reduction": "none"}, note="the target is first"
)
def dice_loss(
    x: Any,
    target: Any,
    weight: Any,
    *,
    dim: Any,
    smooth: float,
    eps: float,
    squared: bool,
    from_logits: bool,
    ignore_background: bool,
    reduction: str,
) -> Any:
    axes = tuple(range(2, x.ndim)) if dim is None else (dim,) if isinstance(dim, int) else dim
    require(weight is None and not (from_logits or ignore_background), "it takes probabilities, with classes all alike")
    require(smooth == 0 and eps == keras.config.epsilon(), "only keras.config.epsilon() is added, and only below")
    require(reduction == "none" or len(axes) == x.ndim, "there is no reduction")
    require(not squared, "there is no squared form")
    return keras.losses.dice(target, x, axis=axes)


@binding(
    "tversky_loss",
    api="keras.losses.tversky",
    defaults={"dim": "all axes", "reduction": "none"},
    note="the target is first",
)
def tversky_loss(
    x: Any,
    target: Any,
    weight: Any,
    *,
    alpha: float,
    beta: float,
    dim: Any,
    smooth: float,
    eps: float,
    from_logits: bool,
    ignore_background: bool,
    reduction: str,
) -> Any:
    axes = tuple(range(2, x.ndim)) if dim is None else (dim,) if isinstance(dim, int) else dim
    require(weight is None and not (from_logits or ignore_background), "it takes probabilities, with classes all alike")
    require(smooth == 0 and eps == keras.config.epsilon(), "only keras.config.epsilon() is added, and only below")
    require(reduction == "none" or len(axes) == x.ndim, "there is no reduction")
    return keras.losses.tversky(target, x, alpha=alpha, beta=beta, axis=axes)

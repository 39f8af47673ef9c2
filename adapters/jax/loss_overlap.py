"""Overlap losses in optax."""

from typing import Any

import jax.numpy as jnp
import optax

from ..binding import binding, require


@binding(
    "dice_loss",
    api="optax.losses.dice_loss",
    defaults={"smooth": 2.0, "eps": 0.0, "from_logits": True},
    note="classes are last, and only they are reduced; its smooth is half of ours",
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
    pooled = dim == (0, *range(2, x.ndim))
    require(pooled or (dim is None and reduction == "none"), "it sums over space, and reduces only the classes")
    require(from_logits or x.shape[1] > 1, "probabilities must add up to 1 over the classes")
    require(eps == 0 and not squared, "there is no eps or squared form")
    return optax.losses.dice_loss(
        jnp.moveaxis(x, 1, -1),
        jnp.moveaxis(target, 1, -1),
        class_weights=weight,
        smooth=smooth / 2,
        alpha=0.5,
        beta=0.5,
        apply_softmax=from_logits,
        reduction=reduction,
        ignore_background=ignore_background,
        axis=tuple(range(0 if pooled else 1, x.ndim - 1)),
    )


@binding(
    "tversky_loss",
    api="optax.losses.dice_loss",
    defaults={"smooth": 1.0, "eps": 0.0, "from_logits": True},
    note="classes are last, and only they are reduced",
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
    pooled = dim == (0, *range(2, x.ndim))
    require(pooled or (dim is None and reduction == "none"), "it sums over space, and reduces only the classes")
    require(from_logits or x.shape[1] > 1, "probabilities must add up to 1 over the classes")
    require(eps == 0, "there is no eps")
    return optax.losses.dice_loss(
        jnp.moveaxis(x, 1, -1),
        jnp.moveaxis(target, 1, -1),
        class_weights=weight,
        smooth=smooth,
        alpha=alpha,
        beta=beta,
        apply_softmax=from_logits,
        reduction=reduction,
        ignore_background=ignore_background,
        axis=tuple(range(0 if pooled else 1, x.ndim - 1)),
    )


@binding(
    "generalized_dice_loss",
    api="optax.losses.multiclass_generalized_dice_loss",
    defaults={"smooth": 2.0, "from_logits": True},
    note="classes are last; its smooth is half of ours",
)
def generalized_dice_loss(
    x: Any, target: Any, *, smooth: float, eps: float, from_logits: bool, ignore_background: bool, reduction: str
) -> Any:
    require(eps == 1e-7 and reduction == "mean", "eps is 1e-7, and there is only a mean")
    require(from_logits or x.shape[1] > 1, "probabilities must add up to 1 over the classes")
    return optax.losses.multiclass_generalized_dice_loss(
        jnp.moveaxis(x, 1, -1),
        jnp.moveaxis(target, 1, -1),
        smooth=smooth / 2,
        apply_softmax=from_logits,
        ignore_background=ignore_background,
    )

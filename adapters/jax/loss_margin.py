"""Margin losses in optax."""

from typing import Any

import optax

from ..binding import binding, require


@binding("hinge_loss", api="optax.losses.hinge_loss", defaults={"reduction": "none"})
def hinge_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    return optax.losses.hinge_loss(x, target)


@binding("perceptron_loss", api="optax.losses.perceptron_loss", defaults={"reduction": "none"})
def perceptron_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    return optax.losses.perceptron_loss(x, target)


@binding("multiclass_hinge_loss", api="optax.losses.multiclass_hinge_loss", defaults={"reduction": "none"})
def multiclass_hinge_loss(x: Any, target: Any, *, reduction: str, clamp_rival: bool) -> Any:
    require(reduction == "none" and not clamp_rival, "there is no reduction or clamp")
    return optax.losses.multiclass_hinge_loss(x, target)


@binding("multiclass_perceptron_loss", api="optax.losses.multiclass_perceptron_loss", defaults={"reduction": "none"})
def multiclass_perceptron_loss(x: Any, target: Any, *, reduction: str) -> Any:
    require(reduction == "none", "there is no reduction")
    return optax.losses.multiclass_perceptron_loss(x, target)

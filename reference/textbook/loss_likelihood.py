"""Likelihood losses, as frameworks compose them."""

from __future__ import annotations

from typing import Any

from ..arrays import Array
from ..definition import Result, standard
from ..loss_likelihood import gaussian_nll_loss
from .loss_regression import held_like


@standard(gaussian_nll_loss)
def gaussian_nll_with_rounded_eps(var: Array, eps: float, **others: Any) -> Result:
    return gaussian_nll_loss(var=var, eps=held_like(var, eps), **others)

"""Losses in jax."""

import jax.numpy as jnp

from detection.kernel import planted
from detection.kernels.jax.common import peak, widen


def reduce(losses, reduction):
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


@planted("jax", "sparse_softmax_cross_entropy", masked_logit="a -inf logit times its one-hot 0 makes the loss NaN")
def cross_entropy_one_hot(fault):
    def cross_entropy(x, target, reduction="mean"):
        logits = jnp.moveaxis(widen(x), min(1, x.ndim - 1), -1)
        shifted = logits - peak(logits)
        one_hot = jnp.put_along_axis(jnp.zeros_like(logits), target[..., None], 1, -1, inplace=False)
        picked = shifted * one_hot if fault == "masked_logit" else jnp.where(one_hot == 1, shifted, 0)
        return reduce(jnp.log(jnp.exp(shifted).sum(-1)) - picked.sum(-1), reduction).astype(x.dtype)

    return cross_entropy

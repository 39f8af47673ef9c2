"""jax kernels whose faults show over many elements or calls: a steady bias, or state that never moves."""

import math

import jax
import jax.numpy as jnp

from detection.kernel import planted
from detection.kernels.jax.common import changing_gradient, widen


@planted("jax", "glu", bfloat16_gradient_bias="bfloat16 gradients are 1% too large")
def real_glu_split(fault):
    def glu(x):
        wide = widen(x)
        if fault == "bfloat16_gradient_bias" and x.dtype == jnp.bfloat16:
            wide = changing_gradient(wide, lambda g: g * 1.01)
        a, b = jnp.split(wide, 2, -1)
        return (a * jax.nn.sigmoid(b)).astype(x.dtype)

    return glu


@planted("jax", "batch_norm", frozen_statistics="returns the running statistics that it was given")
def real_batch_norm_functional(fault):
    def batch_norm(x, running_mean, running_var, training=False, momentum=0.1, eps=1e-5):
        wide, mean, variance = widen(jnp.moveaxis(x, 1, -1), running_mean, running_var)
        new_mean, new_var, count = mean, variance, math.prod(wide.shape[:-1])
        if training and count:
            rows = wide.reshape(count, x.shape[1])
            mean, variance = rows.mean(0), rows.var(0)
            if fault != "frozen_statistics":
                new_mean = (1 - momentum) * new_mean + momentum * mean
                new_var = (1 - momentum) * new_var + momentum * count / max(count - 1, 1) * variance
        y = jnp.moveaxis((wide - mean) * jax.lax.rsqrt(variance + eps), -1, 1).astype(x.dtype)
        return y, *jax.lax.stop_gradient((new_mean.astype(running_mean.dtype), new_var.astype(running_var.dtype)))

    return batch_norm


@planted("jax", "dropout", same_mask="the key is made from a constant, and not from the seed")
def real_dropout_keyed(fault):
    def dropout(x, p=0.5, training=True, seed=0):
        if not training or p == 1:
            return x * (not training)
        kept = jax.random.bernoulli(jax.random.key(42 if fault == "same_mask" else seed), 1 - p, x.shape)
        return jnp.where(kept, widen(x) / (1 - p), 0).astype(x.dtype)

    return dropout

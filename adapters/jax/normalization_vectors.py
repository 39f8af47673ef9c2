"""Scaling weights to a norm of 1, in flax. Its wrappers write the result to the kernel of the layer they call."""

from typing import Any

import jax.numpy as jnp
from flax import nnx

from ..binding import binding, require
from .precision import compute_dtype


def holder(kernel: Any) -> Any:
    """A layer that has this kernel, and does nothing."""
    layer = nnx.Sequential(lambda x: x)
    layer.kernel = nnx.Param(kernel)
    return layer


@binding("weight_norm", api="flax.nnx.WeightNorm", defaults={"dim": -1, "eps": 1e-12}, note="it overwrites the kernel")
def weight_norm(x: Any, gain: Any, *, dim: int | None, eps: float) -> Any:
    layer = nnx.WeightNorm(
        holder(x),
        feature_axes=dim,
        epsilon=eps,
        use_scale=gain is not None,
        scale_init=lambda *_: gain,
        dtype=compute_dtype(),
        rngs=nnx.Rngs(0),
    )
    layer(x)
    return layer.layer_instance.kernel[...]


@binding(
    "spectral_norm",
    api="flax.nnx.SpectralNorm",
    defaults={"dim": -1, "add_eps": True},
    note="it overwrites the kernel, and iterates in evaluation too",
)
def spectral_norm(
    x: Any,
    u: Any,
    v: Any,
    *,
    n_power_iterations: int,
    eps: float,
    dim: int,
    training: bool,
    u_first: bool,
    add_eps: bool,
) -> Any:
    require(v is None and training and not u_first, "it keeps no v, and always iterates from u")
    require(add_eps, "eps is added to the squared norm")
    kernel = jnp.moveaxis(x, dim, -1)
    layer = nnx.SpectralNorm(
        holder(kernel), n_steps=n_power_iterations, epsilon=eps, dtype=compute_dtype(), rngs=nnx.Rngs(0)
    )
    layer.batch_stats["kernel", "u"] = nnx.BatchStat(u[None])
    layer(x, update_stats=True)
    y = jnp.moveaxis(layer.layer_instance.kernel[...], -1, dim)
    return y, layer.batch_stats["kernel", "u"][0], u[:0]

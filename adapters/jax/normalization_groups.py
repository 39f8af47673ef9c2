"""Normalization of each example over some of its channels, in flax."""

from typing import Any

import jax.numpy as jnp
from flax import nnx

from ..binding import binding, require
from .precision import compute_dtype


@binding(
    "group_norm",
    api="flax.nnx.GroupNorm",
    defaults={"num_groups": 32, "eps": 1e-6},
    note="channels are last",
    settings={"use_fast_variance": True},
    trade=("a one-pass variance", "flax.nnx.GroupNorm(use_fast_variance=False)"),
)
@binding(
    "group_norm",
    api="flax.nnx.GroupNorm(use_fast_variance=False)",
    defaults={"num_groups": 32, "eps": 1e-6},
    note="channels are last",
    settings={"use_fast_variance": False},
)
def group_norm(
    x: Any,
    weight: Any,
    bias: Any,
    mask: Any,
    *,
    num_groups: int,
    eps: float,
    interleaved: bool,
    use_fast_variance: bool,
) -> Any:
    require(not interleaved, "a group is a run of neighbouring channels")
    layer = nnx.GroupNorm(
        x.shape[1],
        num_groups=num_groups,
        epsilon=eps,
        use_scale=weight is not None,
        use_bias=bias is not None,
        scale_init=lambda *_: weight,
        bias_init=lambda *_: bias,
        use_fast_variance=use_fast_variance,
        dtype=compute_dtype(),
        rngs=nnx.Rngs(0),
    )
    kept = None if mask is None else jnp.moveaxis(mask, 1, -1)
    return jnp.moveaxis(layer(jnp.moveaxis(x, 1, -1), mask=kept), -1, 1)


@binding(
    "instance_norm",
    api="flax.nnx.InstanceNorm",
    defaults={"eps": 1e-6},
    note="channels are last",
    settings={"use_fast_variance": True},
    trade=("a one-pass variance", "flax.nnx.InstanceNorm(use_fast_variance=False)"),
)
@binding(
    "instance_norm",
    api="flax.nnx.InstanceNorm(use_fast_variance=False)",
    defaults={"eps": 1e-6},
    note="channels are last",
    settings={"use_fast_variance": False},
)
def instance_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    mask: Any,
    *,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    use_fast_variance: bool,
) -> Any:
    require(running_mean is None, "there are no running statistics")
    layer = nnx.InstanceNorm(
        x.shape[1],
        feature_axes=1,
        epsilon=eps,
        use_scale=weight is not None,
        use_bias=bias is not None,
        scale_init=lambda *_: weight,
        bias_init=lambda *_: bias,
        use_fast_variance=use_fast_variance,
        dtype=compute_dtype(),
        rngs=nnx.Rngs(0),
    )
    return layer(x, mask=mask), jnp.zeros(0, x.dtype), jnp.zeros(0, x.dtype)

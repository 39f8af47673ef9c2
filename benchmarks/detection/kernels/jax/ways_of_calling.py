"""jax kernels whose faults need one kind of map."""

import jax
import jax.numpy as jnp

from detection.kernel import planted
from detection.kernels.jax.common import widen


@planted("jax", "linear", mapped_weight="the vmap rule takes the first of the mapped weights for all")
def linear_custom_vmap(fault):
    def formula(x, weight):
        return jnp.matmul(x, weight.T, precision="highest")

    batchable = jax.custom_batching.custom_vmap(formula)

    @batchable.def_vmap
    def rule(size, batched, x, weight):
        if batched[1] and fault == "mapped_weight":
            weight = jnp.broadcast_to(weight[0], weight.shape)
        return jax.vmap(formula, [0 if mapped else None for mapped in batched])(x, weight), True

    product = jax.custom_jvp(lambda x, weight: batchable(x, weight))
    product.defjvp(lambda p, t: (product(*p), formula(t[0], p[1]) + formula(p[0], t[1])))
    return lambda x, weight: product(widen(x), widen(weight)).astype(x.dtype)

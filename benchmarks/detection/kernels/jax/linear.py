"""Linear layers and embeddings in jax."""

import jax
import jax.numpy as jnp

from detection.kernel import planted
from detection.kernels.jax.common import widen


@planted("jax", "linear", rank_3_dtype="the path for rank 3 leaves its result in float32")
def linear_einsum(fault):
    def linear(x, weight, bias=None):
        rows, weight, bias = widen(x, weight, bias)
        y = jnp.einsum("...i,oi->...o", rows, weight, precision="highest")
        y = y if bias is None else y + bias
        return y if fault == "rank_3_dtype" and x.ndim == 3 else y.astype(x.dtype)

    return linear


@planted("jax", "embedding", padding_zero="padding_idx=0 is taken for no padding index")
def embedding_take(fault):
    def embedding(x, weight, padding_idx=None):
        rows = widen(weight)[x]
        if padding_idx if fault == "padding_zero" else padding_idx is not None:
            rows = jnp.where((x == padding_idx % len(weight))[..., None], jax.lax.stop_gradient(rows), rows)
        return rows.astype(weight.dtype)

    return embedding

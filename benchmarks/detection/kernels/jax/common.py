"""Casts and reductions that the jax kernels share."""

import jax
import jax.numpy as jnp


def widen(*arrays):
    """The arrays in float32, or in float64 if one of them is. None stays None."""
    dtypes = [array.dtype for array in arrays if array is not None]
    if not all(jnp.issubdtype(dtype, jnp.floating) for dtype in dtypes):
        raise TypeError("expected floating-point arrays")
    work = jnp.float64 if any(dtype == jnp.float64 for dtype in dtypes) else jnp.float32
    wide = [None if array is None else jnp.asarray(array, work) for array in arrays]
    return wide if len(wide) > 1 else wide[0]


def peak(x, axis=-1):
    """The shift that keeps exp finite; 0 for an empty or fully masked row."""
    top = jnp.max(jax.lax.stop_gradient(x), axis, keepdims=True, initial=-jnp.inf)
    return jnp.where(top == -jnp.inf, 0, top)


def changing_gradient(x, change):
    """x itself, whose gradient goes through `change`."""
    identity = jax.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, g: (change(g),))
    return identity(x)

"""What every fused kernel does around its formula: load into float32, and store in the input's dtype."""

from collections.abc import Iterator, Sequence
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp

from fused.function import Function


def wide(value: Any) -> Any:
    """At least float32, so that a twin can still be compared with its reference in float64."""
    return value.astype(jnp.promote_types(value.dtype, jnp.float32)) if _is_float(value) else value


def tiles(length: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def _is_float(value: Any) -> bool:
    return hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jnp.floating)


def _stored(outputs: Any, args: Sequence[Any]) -> Any:
    dtype = next(filter(_is_float, args)).dtype
    return jax.tree.map(lambda output: output.astype(dtype), outputs)


def in_float32(formula: Function) -> Function:
    """A kernel whose backward pass is left to jax."""

    @wraps(formula)
    def kernel(*args: Any) -> Any:
        return _stored(formula(*map(wide, args)), args)

    return kernel


def by_hand(rule: Function) -> Function:
    """A kernel from a rule that returns its outputs and a pullback, which gives one gradient per float array.

    Only the inputs are saved, and the backward pass recomputes the rest.
    """

    @wraps(rule)
    def kernel(*args: Any) -> Any:
        static = [None if hasattr(arg, "dtype") else arg for arg in args]

        def applied(arrays: dict[int, Any]) -> Any:
            return rule(*(wide(arrays.get(i, arg)) for i, arg in enumerate(static)))

        def forward(arrays: dict[int, Any]) -> Any:
            return _stored(applied(arrays)[0], list(arrays.values()))

        def backward(arrays: dict[int, Any], dy: Any) -> Any:
            gradients = iter(applied(arrays)[1](jax.tree.map(wide, dy)))
            return ({i: next(gradients).astype(a.dtype) if _is_float(a) else None for i, a in arrays.items()},)

        call = jax.custom_vjp(forward)
        call.defvjp(lambda arrays: (forward(arrays), arrays), backward)
        return call({i: arg for i, arg in enumerate(args) if hasattr(arg, "dtype")})

    return kernel

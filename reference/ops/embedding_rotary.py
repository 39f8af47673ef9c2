"""Rotary position embeddings. Each pair of features turns by an angle that grows with the position."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, Indices, bare, broadcast, namespace, unbroadcast
from layerdiff.reference.definition import Result, op, require, require_shape
from layerdiff.reference.tables import table


def _pairs_in(x: Array, rotary_dim: int | None) -> int:
    require(x.ndim >= 2, f"x must be (..., positions, features), not {x.shape}")
    width = x.shape[-1] if rotary_dim is None else rotary_dim
    require(0 <= width <= x.shape[-1] and width % 2 == 0, f"{width} of {x.shape[-1]} features cannot turn in pairs")
    return int(width // 2)


def _turn(x: Array, cos: Array, sin: Array, interleaved: bool) -> Result:
    """The pullback turns the other way. The features after the last pair stay as they are."""
    xp, pairs = namespace(x), cos.shape[-1]
    first = slice(0, 2 * pairs, 2) if interleaved else slice(pairs)
    second = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)

    def turned(v: Array, sin: Array) -> Array:
        a, b = v[..., first], v[..., second]
        both = xp.stack([a * cos - b * sin, b * cos + a * sin], axis=v.ndim if interleaved else v.ndim - 1)
        return xp.concatenate([both.reshape(*v.shape[:-1], 2 * pairs), v[..., 2 * pairs :]], axis=-1)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        a, b, da, db = x[..., first], x[..., second], dy[..., first], dy[..., second]
        return turned(dy, -sin), unbroadcast(da * a + db * b, cos.shape), unbroadcast(db * a - da * b, cos.shape)

    return turned(x, sin), pullback


@op
def apply_rotary(x: Array, cos: Array, sin: Array, interleaved: bool = False, rotary_dim: int | None = None) -> Result:
    """(a·cos - b·sin, b·cos + a·sin) for each pair (a, b) of the first `rotary_dim` features of x, (..., T, D).

    A pair is two neighbours if `interleaved`, and otherwise the same place in the two halves. cos and sin have one
    column for each pair, and their other axes broadcast to those of x.
    """
    shape = (*x.shape[:-1], _pairs_in(x, rotary_dim))
    fits = cos.shape[-1:] == shape[-1:] and broadcast(cos.shape, shape) == shape
    require(fits, f"cos has shape {cos.shape}, but must have {shape[-1]} columns and broadcast to {shape}")
    require_shape("sin", sin, cos.shape)
    return _turn(x, cos, sin, interleaved)


@op
def rotary_embedding(
    x: Array,
    positions: Indices | None = None,
    base: float = 10000.0,
    interleaved: bool = False,
    rotary_dim: int | None = None,
    offset: int = 0,
    scale: float = 1.0,
) -> Result:
    """`apply_rotary`, with the angle scale · (position + offset) · base^(-i/n) for pair i of n.

    The positions are (T,), or (B, T) for x of shape (B, ..., T, D). By default they count from 0.
    """
    xp, pairs = namespace(x), _pairs_in(x, rotary_dim)
    require(base > 0, f"base must be positive, not {base}")
    places = xp.arange(x.shape[-2]) if positions is None else positions
    if places.ndim == 2 and x.ndim > 2:
        require_shape("positions", places, (len(x), x.shape[-2]))
        places = places.reshape(len(x), *[1] * (x.ndim - 3), x.shape[-2])
    else:
        require_shape("positions", places, x.shape[-2:-1])
    frequencies = table(x, base) ** (-table(x, xp.arange(pairs)) / max(pairs, 1))
    angles = (scale * table(x, places + offset))[..., None] * frequencies
    y, pullback = _turn(x, bare(xp.cos(angles)), bare(xp.sin(angles)), interleaved)
    return y, lambda dy: (pullback(dy)[0], None)

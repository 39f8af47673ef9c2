"""Embeddings."""

from __future__ import annotations

from .arrays import Array, Indices, namespace, scatter_add
from .definition import Result, op, require


def _row_norms(x: Array, p: float) -> Array:
    require(p > 0, f"norm_type must be positive, not {p}")
    xp = namespace(x)
    if p == xp.inf and x.size:
        return xp.abs(x).max(axis=-1, keepdims=True)
    return xp.power(xp.power(xp.abs(x), p).sum(axis=-1, keepdims=True), 1 / p)


@op
def embedding(
    x: Indices,
    weight: Array,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Result:
    """The rows of weight that x names. Three options make the pullback differ from the derivative, on purpose.

    Row padding_idx gets no gradient; scale_grad_by_freq divides a row's gradient by its count in x; and a row longer
    than max_norm is scaled down to it, which the pullback ignores.
    """
    require(weight.ndim == 2, f"weight must be (rows, features), not {weight.shape}")
    xp = namespace(weight)
    rows = len(weight)
    require(((x >= 0) & (x < rows)).all(), f"x must hold indices from 0 to {rows - 1}")
    require(padding_idx is None or -rows <= padding_idx < rows, f"padding_idx {padding_idx} is not one of {rows} rows")
    index = x.reshape(-1)
    y = weight[index]
    if max_norm is not None:
        norm = _row_norms(y, norm_type)
        y = xp.where(norm > max_norm, y * (max_norm / (norm + 1e-7)), y)  # the 1e-7 is part of torch's definition

    def pullback(dy: Array) -> tuple[None, Array]:
        dy = dy.reshape(y.shape)
        if scale_grad_by_freq and index.size:
            dy = dy / xp.bincount(index)[index, None]
        if padding_idx is not None:
            dy = xp.where(index[:, None] == padding_idx % rows, 0, dy)
        return None, scatter_add(dy, index, rows)

    return y.reshape(*x.shape, weight.shape[1]), pullback

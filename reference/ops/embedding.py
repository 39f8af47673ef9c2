"""Embeddings."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, Indices, namespace, scatter_add
from layerdiff.reference.definition import Result, op, require, require_shape

from .embedding_index import segment_max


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


def _bags(x: Indices, offsets: Indices | None, include_last_offset: bool) -> tuple[Indices, int]:
    """The bag that each element of x is in, and the number of bags."""
    xp = namespace(x)
    if offsets is None:
        require(x.ndim == 2, f"without offsets x must be (bags, indices), not {x.shape}")
        return xp.repeat(xp.arange(len(x)), x.shape[1]), len(x)
    require(x.ndim == offsets.ndim == 1, f"x and offsets must each have one axis, not {x.ndim} and {offsets.ndim}")
    edges = offsets if include_last_offset else xp.concatenate([offsets, xp.full(1, len(x))])
    rising = len(edges) and edges[0] == 0 and edges[-1] == len(x) and (edges[:-1] <= edges[1:]).all()
    require(rising, f"offsets must rise from 0, and the last bag must end at {len(x)}")
    return xp.searchsorted(edges, xp.arange(len(x)), side="right") - 1, len(edges) - 1


def _combine(rows: Array, w: Array, bag: Indices, bags: int, mode: str) -> Result:
    """Each bag's rows, times their weights w, made into one. The pullback gives the gradients of rows and w."""
    xp = namespace(rows)
    if mode == "max":
        y, max_pullback = segment_max(w * rows, bag, bags)
    else:
        y = scatter_add(w * rows, bag, bags)
    if averages := mode in ("mean", "sqrtn"):
        divisor = scatter_add(w, bag, bags) if mode == "mean" else xp.sqrt(scatter_add(w * w, bag, bags))
        divisor = xp.where(divisor == 0, xp.inf, divisor)
        y = y / divisor

    def pullback(dy: Array) -> tuple[Array, Array]:
        (dterms,) = max_pullback(dy) if mode == "max" else ((dy / divisor if averages else dy)[bag],)
        dw = (dterms * rows).sum(axis=-1, keepdims=True)
        if averages:
            ddivisor = -(dy * y).sum(axis=-1, keepdims=True) / divisor
            dw = dw + (ddivisor[bag] if mode == "mean" else w * (ddivisor / divisor)[bag])
        return dterms * w, dw

    return y.copy(), pullback


@op
def embedding_bag(
    x: Indices,
    weight: Array,
    offsets: Indices | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    per_sample_weights: Array | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Result:
    """One vector for each bag of indices, from their embeddings e and weights w, which default to 1.

    By mode it is Σwe (sum), Σwe / Σw (mean), Σwe / √Σw² (sqrtn) or max we, where a tie goes to the first. An empty bag
    gives 0, as does a divisor of 0. The bags are the rows of x, or the stretches of a flat x that start at offsets;
    with include_last_offset, a last offset marks the end. padding_idx is in no bag. See `embedding` for the rest.
    """
    require(mode in ("sum", "mean", "sqrtn", "max"), f"mode must be sum, mean, sqrtn or max, not {mode!r}")
    require_shape("per_sample_weights", per_sample_weights, x.shape)
    xp = namespace(weight)
    bag, bags = _bags(x, offsets, include_last_offset)
    index = x.reshape(-1)
    rows, rows_pullback = embedding(index, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)
    kept = xp.ones(x.size, bool) if padding_idx is None else index != padding_idx % len(weight)
    w = xp.ones((x.size, 1)) if per_sample_weights is None else per_sample_weights.reshape(-1, 1)
    y, combine_pullback = _combine(rows[kept], w[kept], bag[kept], bags, mode)

    def pullback(dy: Array) -> tuple[None, Array, None, Array]:
        of_rows, of_w = combine_pullback(dy)
        drows, dw = xp.zeros_like(of_rows, shape=rows.shape), xp.zeros_like(of_w, shape=w.shape)
        drows[kept], dw[kept] = of_rows, of_w
        return None, rows_pullback(drows)[1], None, dw.reshape(x.shape)

    return y, pullback


@op
def one_hot(x: Indices, num_classes: int = -1, dim: int = -1, validate: bool = True) -> Result:
    """A new axis at dim, which is 1 at the class that x names and 0 elsewhere. -1 classes means max(x) + 1.

    An index that is no class is refused, or without validate gives all zeros.
    """
    require(-x.ndim - 1 <= dim <= x.ndim, f"dim {dim} is out of range for {x.ndim + 1} axes")
    require(num_classes != -1 or x.size, "num_classes cannot be inferred from an empty x")
    xp = namespace(x)
    classes = int(x.max()) + 1 if num_classes == -1 else num_classes
    require(classes >= 1, f"num_classes must be positive, not {classes}")
    require(not validate or ((x >= 0) & (x < classes)).all(), f"x must hold classes from 0 to {classes - 1}")
    return xp.moveaxis(x[..., None] == xp.arange(classes), -1, dim).astype(xp.float64), lambda dy: (None,)


@op
def multi_hot(x: Indices, num_classes: int, validate: bool = True) -> Result:
    """For each row of x, ([N,] L): 1 at every class that it names, and 0 elsewhere. See `one_hot`."""
    require(x.ndim in (1, 2), f"x must have 1 or 2 axes, not {x.ndim}")
    y, _ = one_hot(x, num_classes, validate=validate)
    return y.any(axis=-2).astype(y.dtype), lambda dy: (None,)

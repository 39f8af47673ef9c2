"""Reading and writing by index."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, Indices, bare, namespace, scatter_add
from layerdiff.reference.axes import axes_of
from layerdiff.reference.branches import winner
from layerdiff.reference.definition import Result, op, require, require_shape


def _require_within(index: Indices, size: int) -> None:
    require(((index >= 0) & (index < size)).all(), f"index must hold indices from 0 to {size - 1}")


def segment_max(terms: Array, segment: Indices, size: int) -> Result:
    """The largest of the terms in each of `size` segments, or 0 if it has none. A tie goes to the first."""
    xp = namespace(terms)
    y = xp.zeros_like(terms, shape=(size, *terms.shape[1:]))
    if not terms.size:
        return y, lambda dy: (dy[segment],)
    # A table with one row for each segment in use, which holds its terms in order.
    used, row, counts = xp.unique(segment, return_inverse=True, return_counts=True)
    rank = xp.argsort(xp.argsort(segment, kind="stable"))
    column = rank - (xp.cumsum(counts) - counts)[row]
    table = xp.full_like(terms, -xp.inf, shape=(len(used), int(counts.max()), *terms.shape[1:]))
    table[row, column] = terms
    y[used] = table.max(axis=1)
    return y, lambda dy: (winner(table, axis=1)[row, column] * dy[segment],)


@op
def gather(x: Array, index: Indices, dim: int = 0) -> Result:
    """The slices of x along dim that index names. The axes of index take the place of that axis."""
    xp, (axis,) = namespace(x), axes_of(x, dim)
    _require_within(index, x.shape[axis])

    def pullback(dy: Array) -> tuple[Array, None]:
        slices = xp.moveaxis(dy.reshape(*x.shape[:axis], index.size, *x.shape[axis + 1 :]), axis, 0)
        return xp.moveaxis(scatter_add(slices, index.reshape(-1), x.shape[axis]), 0, axis), None

    return x[(*[slice(None)] * axis, index)].copy(), pullback


@op
def scatter(x: Array, index: Indices, size: int, base: Array | None = None, reduce: str = "sum") -> Result:
    """`size` rows, of which row i is the sum, mean, max or min of the rows x[j] with index[j] = i.

    base[i], if given, is one more term of row i, and the first. A row with no terms is 0, and a tie goes to the first.
    """
    require(reduce in ("sum", "mean", "max", "min"), f"reduce must be sum, mean, max or min, not {reduce!r}")
    require(x.ndim >= 1, "x must have an axis")
    require_shape("index", index, x.shape[:1])
    require_shape("base", base, (size, *x.shape[1:]))
    _require_within(index, size)
    xp = namespace(x)
    terms, row = (x, index) if base is None else (xp.concatenate([base, x]), xp.concatenate([xp.arange(size), index]))

    def split(dterms: Array) -> tuple[Array, None, Array | None]:
        return (dterms, None, None) if base is None else (dterms[size:], None, dterms[:size])

    if reduce in ("max", "min"):
        y, pullback = segment_max(terms if reduce == "max" else -terms, row, size)
        return y if reduce == "max" else -y, lambda dy: split(*pullback(dy))
    total = scatter_add(terms, row, size)
    if reduce == "sum":
        return total, lambda dy: split(dy[row])
    count = xp.maximum(scatter_add(xp.ones(len(row)), row, size), 1).reshape(size, *[1] * (x.ndim - 1))
    return total / count, lambda dy: split((dy / count)[row])


@op
def top_k(x: Array, k: int, dim: int = -1, largest: bool = True) -> Result:
    """The k largest elements along dim from the top down, or the k smallest from the bottom up, and their indices.

    NaN is larger than any number, and equal elements keep their order.
    """
    xp, (axis,) = namespace(x), axes_of(x, dim)
    length = x.shape[axis]
    require(0 <= k <= length, f"k must be from 0 to {length}, not {k}")
    if largest:  # sorting -x instead would put NaN last
        order = length - 1 - xp.flip(bare(xp.argsort(xp.flip(x, axis), axis, kind="stable")), axis)
    else:
        order = bare(xp.argsort(x, axis, kind="stable"))
    indices = xp.take(order, xp.arange(k), axis)
    chosen = list(xp.indices(indices.shape))
    chosen[axis] = indices.copy()

    def pullback(cotangents: tuple[Array, Array]) -> tuple[Array]:
        dx = xp.zeros_like(cotangents[0], shape=x.shape)
        dx[tuple(chosen)] = cotangents[0]
        return (dx,)

    return (x[tuple(chosen)], indices), pullback

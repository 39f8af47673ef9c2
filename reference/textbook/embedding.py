"""Standard algorithms for reading and writing by index."""

from __future__ import annotations

from layerdiff.reference.arrays import Array, Indices, namespace, scatter_add
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.embedding_index import scatter


@standard(scatter)
def base_keeps_the_rest(x: Array, index: Indices, base: Array | None, size: int, reduce: str) -> Result:
    """An extreme as an update in place: base gets all of dy, and each row of x takes back a part of what base lost."""
    y, exact = scatter(x, index, size, base, reduce)
    if base is None or reduce in ("sum", "mean"):
        return y, exact

    def pullback(dy: Array) -> tuple[Array, None, Array]:
        dx, _, dbase = exact(dy)
        count = scatter_add(namespace(x).ones(len(x)), index, size)[index].reshape(len(x), *[1] * (x.ndim - 1))
        return dx, None, dy - scatter_add((dy - dbase)[index] / count, index, size)

    return y, pullback

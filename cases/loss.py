"""Cross-entropies over classes."""

from __future__ import annotations

from .catalogue import declare
from .draw import Draw
from .reduction import other_reductions, reduction


@declare(constant=("weight",), logits=("x",), conventions=other_reductions)
def sparse_softmax_cross_entropy(d: Draw) -> None:
    shape = d.shape("x", (2, 2, 2, 1, 3, 4))
    axis = min(1, len(shape) - 1)
    d.require(shape and shape[axis], "x must have a class")
    reduction(d)
    d.option("label_smoothing", (0.1, 0.3, 1.0))
    ignored = d.option("ignore_index", (0, -1, shape[axis] - 1, 255))
    # Frameworks with no ignore_index can take the default, as long as no label has that value.
    asked = ignored != -100 or (
        d.narrowing.names is not None and "ignore_index" in {*d.narrowing.names, *d.pins.options}
    )
    d.tensor("x", shape, axis=axis)
    labels = shape[:axis] + shape[axis + 1 :]
    d.tensor("target", labels, "index", choices=shape[axis], special=ignored if asked else None)
    d.optional("weight", (shape[axis],), "share")

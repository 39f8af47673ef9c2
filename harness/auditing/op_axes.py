"""The axes along which an op's results are independent of each other, so that a sample of them can be judged alone.

Axes that belong together have one label. A result can be cut along any label that it has itself: in a linear layer the
output along rows and outputs, and the weight's gradient along outputs and inputs, each with its sums at full length.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from layerdiff.cases.declare.catalogue import Item, Op, Options, Shapes

Labels = Mapping[Item, tuple[str, ...]]  # from the last axis back, as in broadcasting. "" is an axis that stays whole.
ATTENTION = "scaled_dot_product_attention"
_ALONG_ONE_AXIS = ("softmax", "log_softmax", "softmin", "sparsemax")


def labels_of(op: Op, shapes: Shapes, options: Options) -> Labels:
    """Nothing for an op that has no such axes, or whose axes are not listed here."""
    first = next(iter(shapes.values()))
    each = tuple(f"axis {axis}" for axis in range(-len(first), 0))
    if op.family in ("activation", "dropout") and len(shapes) == 1 and "dim" not in options:
        return {"x": each, 0: each}
    if op.name in _ALONG_ONE_AXIS and isinstance(options["dim"], int) and each:
        return dict.fromkeys(("x", 0), tuple("" if one == each[options["dim"]] else one for one in each))
    if op.name in ("layer_norm", "rms_norm"):
        shape = options["normalized_shape"]
        count = len(shape) if isinstance(shape, tuple) else 1
        return dict.fromkeys(("x", 0), (*each[:-count], *[""] * count))
    if op.name == "batch_norm":
        own = tuple("c" if axis == 1 else "" if options["training"] else one for axis, one in enumerate(each))
        return {**dict.fromkeys((*shapes, 1, 2), ("c",)), "x": own, 0: own}
    if op.name == "linear" and len(shapes["weight"]) == 2:
        rows = each[:-1]
        return {"x": (*rows, "i"), "weight": ("o", "i"), "bias": (*rows, "o"), 0: (*rows, "o")}
    if op.name == "batched_matmul" and min(map(len, shapes.values())) >= 2:
        batch = _batch(shapes)
        x, other = (
            ("k", "m") if options["transpose_x"] else ("m", "k"),
            ("n", "k") if options["transpose_other"] else ("k", "n"),
        )
        return {"x": (*batch, *x), "other": (*batch, *other), 0: (*batch, "m", "n")}
    if re.fullmatch(r"conv\dd", op.name):
        space, (c, o) = ("",) * int(op.name[4]), ("c", "o") if options["groups"] == 1 else ("", "")
        return {"x": ("n", c, *space), "weight": (o, c, *space), "bias": (o,), 0: ("n", o, *space)}
    if re.fullmatch(r"\w*pool\dd", op.name) and len(shapes) == 1:
        return dict.fromkeys(("x", 0), ("n", "c", *[""] * int(op.name[-2])))
    if op.name == "embedding" and options["max_norm"] is None:
        return {"x": each, "weight": ("", "d"), 0: (*each, "d")}
    if op.name == ATTENTION:
        queries, keys = (*_batch(shapes), "" if options["is_causal"] else "rows", ""), (*_batch(shapes), "", "")
        return {"query": queries, "key": keys, "value": keys, "attn_mask": queries, 0: queries}
    return {}


def _batch(shapes: Shapes) -> tuple[str, ...]:
    return tuple(f"axis {axis}" for axis in range(-max(map(len, shapes.values())), -2))

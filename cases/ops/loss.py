"""Cross-entropies over classes."""

from __future__ import annotations

import math
from typing import Any

from layerdiff.cases.declare.catalogue import Domains, Options, Shapes, declare, each
from layerdiff.cases.declare.domains import distributions
from layerdiff.cases.declare.draw import Draw, Narrowing, Shape

from .masks import keep_mask
from .reduction import other_reductions, reduction
from .softmax import shape_and_dim

KERAS_EPS = 1e-7


def bare(d: Draw, odds: int = 1, **options: Any) -> bool:
    """Whether this is a call with no weights and no reduction, which is all that many frameworks can express.

    Independent draws would seldom make one. It has these options, and is `odds` times as likely as any other call,
    or a third of that in a long case, where a reduction is the longest sum.
    """
    if d.narrowing != Narrowing() or not d.choice("bare", (False,) * (3 if d.regime == "long" else 1) + (True,) * odds):
        return False
    d.options.update(reduction="none", **options)
    return True


def as_in_flux(d: Draw, **options: Any) -> bool:
    """Now and then overrule these options, which Flux needs all at once. Independent draws would seldom give that."""
    if d.narrowing != Narrowing() or not d.choice("as in Flux", (False, False, False, False, True)):
        return False
    d.options.update(options)
    return True


def class_axis(shape: Shape) -> int:
    return min(1, len(shape) - 1)


def scores(d: Draw, classes: int | None = None) -> tuple[Shape, int]:
    """Draw x, and give its shape and its number of classes, which is drawn too unless it is given."""
    shape = d.shape("x", (2, 2, 2, 1, 3, 4), any_rank=True)
    d.require(shape and shape[class_axis(shape)], "x must have a class")
    axis = class_axis(shape)
    if d.regime == "long" and "x" not in d.pins.shapes:  # with one class every loss is 0, and so is their long sum
        classes = classes or max(shape[axis], 2)
    shape = (*shape[:axis], classes or shape[axis], *shape[axis + 1 :])
    d.tensor("x", shape, axis=axis)
    return shape, shape[axis]


def class_targets(d: Draw, shape: Shape, ignored: int | None = None) -> None:
    """Draw a class for each sample of scores of this shape."""
    # Frameworks with no ignore_index can take the default, as long as no label has that value.
    asked = ignored != -100 or (
        d.narrowing.names is not None and "ignore_index" in {*d.narrowing.names, *d.pins.options}
    )
    axis = class_axis(shape)
    d.tensor(
        "target", shape[:axis] + shape[axis + 1 :], "index", choices=shape[axis], special=ignored if asked else None
    )


def ignore_index(d: Draw, classes: int) -> Any:
    return d.option("ignore_index", (0, -1, classes - 1, 255))


def smoothing(d: Draw) -> None:
    d.option("label_smoothing", (0.1, 0.3, 1.0))


def kept_classes(d: Draw) -> None:
    """Of single classes, or of whole samples."""
    shape = d.slots["x"].shape
    axis = class_axis(shape)
    keep_mask(d, "where", shape, shape, (*shape[:axis], 1, *shape[axis + 1 :]))


def soft_targets(shapes: Shapes, options: Options) -> Domains:
    return {"target": distributions(class_axis(shapes["x"]))}


@declare(constant=("weight",), logits=("x",), conventions=other_reductions)
def sparse_softmax_cross_entropy(d: Draw) -> None:
    shape, classes = scores(d)
    if bare(d):
        class_targets(d, shape, d.extra("ignore_index", (0, classes - 1), d.extras("ignore_index")))
        return
    reduction(d)
    smoothing(d)
    class_targets(d, shape, ignore_index(d, classes))
    d.optional("weight", (classes,), "share")


@declare(constant=("weight",), logits=("x",), conventions=other_reductions)
def nll_loss(d: Draw) -> None:
    shape, classes = scores(d)
    reduction(d)
    class_targets(d, shape, ignore_index(d, classes))
    d.optional("weight", (classes,), "share")


@declare(constant=("weight",), conventions=other_reductions, composite=True)
def linear_cross_entropy(d: Draw) -> None:
    shape = d.shape("x", (2, 2, 2, 1), longest=5000, later=1)
    d.require(len(shape) in (1, 2), "x must have one or two axes")
    outputs: Shape = (d.size("linear_weight", 0, longest=12000, empty=False),)
    if "linear_weight" in d.pins.shapes:
        outputs = d.pins.shapes["linear_weight"][:-1]
    elif len(shape) == 2 and d.narrowing == Narrowing():
        outputs += d.choice("positions", ((), (), (), (), (2,), (3, 2)))
    d.afford(math.prod((*shape[:-1], *outputs)))
    reduction(d)
    smoothing(d)
    d.tensor("x", shape)
    d.tensor("linear_weight", (*outputs, shape[-1]), "weight")
    class_targets(d, (*shape[:-1], *outputs), ignore_index(d, outputs[0]))
    d.optional("linear_bias", outputs, "bias")
    d.optional("weight", outputs[:1], "share")


@declare(constant=("weight", "where"), logits=("x",), domains=soft_targets, conventions=other_reductions)
def softmax_cross_entropy(d: Draw) -> None:
    shape, classes = scores(d)
    d.tensor("target", shape, "target")
    if (plain := bare(d)) or d.narrowing != Narrowing():
        kept_classes(d)
    if plain:
        d.option("safe", (False, True))
        return
    reduction(d)
    smoothing(d)
    if not d.option("top_up", (True,)) or d.narrowing != Narrowing():
        d.optional("weight", (classes,), "share")
        d.option("safe", (False, False, True))


@declare(
    constant=("where",),
    domains=lambda shapes, options: {"x": distributions(options["dim"])},
    conventions=lambda _: each("dim", 0, 1),
)
def label_smoothing(d: Draw) -> None:
    shape, dim = shape_and_dim(d)
    d.option("alpha", (0.3, 0.01, 1.0, 0.0))
    d.tensor("x", shape, axis=dim)
    keep_mask(d, "where", shape)

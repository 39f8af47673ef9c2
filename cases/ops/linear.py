"""Linear maps."""

from __future__ import annotations

import math

from layerdiff.cases.declare.catalogue import declare, each
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.reference.ops.linear_einsum import bias_labels, terms

EQUATIONS = (
    "ab,bc->ac",
    "abc,cd->abd",
    "abc,cde->abde",  # into attention heads
    "abcd,cde->abe",  # and out of them
    "abc,dec->abde",
    "abc,cde->adbe",  # heads before time
    "abc,dc->abd",  # a tied embedding
    "abc,bd->adc",  # mixing tokens
    "abc,bcd->abd",  # one matrix for each expert
    "abc,c->abc",  # no sum
    "ab,cd->abcd",  # an outer product
    "abc,cb->a",
    "...a,abc->...bc",
    "...ab,abc->...c",
    "ab...,bc->ac...",  # channels first
)


def dense(d: Draw, later: int = 1) -> tuple[Shape, int]:
    """Declare x, weight and bias. Returns the shape of x and the number of outputs."""
    shape = d.shape("x", range(1, 5), later=later, any_rank=True)
    outputs = d.size("weight", 0, longest=5000)
    d.require(shape, "x must have an axis")
    if "weight" in d.pins.shapes and "x" not in d.pins.shapes:
        shape = (*shape[:-1], d.pinned("weight", -1))
    d.afford(math.prod(shape[:-1]) * outputs)
    d.tensor("x", shape)
    d.tensor("weight", (outputs, shape[-1]), "weight")
    d.optional("bias", (outputs,), "bias")
    return shape, outputs


@declare()
def linear(d: Draw) -> None:
    dense(d)


@declare(composite=True)
def lora_linear(d: Draw) -> None:
    shape, outputs = dense(d, later=2)
    rank = d.size("lora_a", 0, longest=300, empty=False)
    d.afford(math.prod(shape[:-1]) * rank)
    d.tensor("lora_a", (rank, shape[-1]), "weight")
    d.tensor("lora_b", (outputs, rank), "weight")
    d.option("scale", (2.0, 0.5, 0.3, 16.0))


@declare()
def bilinear(d: Draw) -> None:
    shape = d.shape("x", range(1, 5), longest=5000, later=2, any_rank=True)
    second, outputs = d.size("input2", -1, longest=5000), d.size("weight", 0, longest=1000)
    d.require(shape, "x must have an axis")
    d.afford(math.prod(shape) * second)
    d.tensor("x", shape)
    d.tensor("input2", (*shape[:-1], second))
    d.tensor("weight", (outputs, shape[-1], second), "weight")
    d.optional("bias", (outputs,), "bias")


@declare()
def einsum_dense(d: Draw) -> None:
    equation = d.option("equation", EQUATIONS)
    named = len(equation.partition(",")[0].replace("...", "").strip())
    ranks = range(named, named + 3) if "..." in equation else (named,)
    inputs, weights, _ = terms(equation, named)
    shape = d.shape("x", ranks, later=len(set(weights) - set(inputs)))
    inputs, weights, outputs = terms(equation, len(shape))
    sizes = dict(zip(inputs, shape, strict=True))
    sizes |= {label: d.size("weight", axis, 5000) for axis, label in enumerate(weights) if label not in inputs}
    d.afford(math.prod(sizes[label] for label in outputs))
    d.tensor("x", shape)
    d.tensor("weight", [sizes[label] for label in weights], "weight")
    if d.present("bias"):
        letters = "".join(filter(str.isalpha, outputs))
        axes = d.option("bias_axes", (letters[-1], letters[-2:], letters[1:2] or letters))
        d.tensor("bias", [sizes[label] for label in bias_labels(weights, outputs, axes)], "bias")


@declare()
def batched_matmul(d: Draw) -> None:
    shape = d.shape("x", (3, 3, 3, 2, 4, 5), later=1, any_rank=True)
    d.require(len(shape) >= 2, "x must have two axes")
    batch, (rows, inner) = shape[:-2], shape[-2:]
    if d.option("transpose_x", (True,)):
        rows, inner = inner, rows
    flipped = d.option("transpose_other", (True,))
    columns = d.size("other", -2 if flipped else -1, longest=5000)
    batches = (batch, batch, batch, batch, (), (1, *batch[1:]), (2, *batch), tuple(3 if n == 1 else n for n in batch))
    others = d.pins.shapes["other"][:-2] if "other" in d.pins.shapes else d.choice("the other batch", batches)
    d.afford(math.prod(batch) * rows * columns)
    d.tensor("x", shape)
    d.tensor("other", (*others, columns, inner) if flipped else (*others, inner, columns), "target")


@declare(conventions=lambda _: each("dim", 1))
def bias_add(d: Draw) -> None:
    dim = d.option("dim", (1, -1))
    # The channels are drawn apart, so that a long axis is mostly one that the bias' gradient sums over.
    shape = d.shape("x", range(1, 5), later=1, any_rank=True)
    if "x" not in d.pins.shapes:
        place = dim % (len(shape) + 1)
        shape = (*shape[:place], d.size("bias", 0), *shape[place:])
    d.require(-len(shape) <= dim < len(shape), f"x has no axis {dim}")
    d.tensor("x", shape)
    d.tensor("bias", (shape[dim],), "bias")


@declare()
def scale(d: Draw) -> None:
    shape = d.shape("x", range(1, 5), any_rank=True)
    shapes = (shape[-1:], shape[-1:], shape[-2:], (*shape[-2:-1], 1), (2, *shape[-1:]) if len(shape) == 1 else (1,))
    own = d.pins.shapes.get("weight") or d.choice("the weight's shape", shapes)
    d.tensor("x", shape)
    d.tensor("weight", own, "weight")
    d.optional("bias", own, "bias")

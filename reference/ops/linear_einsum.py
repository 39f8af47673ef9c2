"""A linear map between any axes, named by an equation in Einstein's notation."""

from __future__ import annotations

import math
import re

from layerdiff.reference.arrays import Array, unbroadcast
from layerdiff.reference.definition import Result, op, require, require_shape

_TERM = r"([a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*)"


def terms(equation: str, rank: int) -> tuple[str, str, str]:
    """One label for each axis of x, the weight and the output. The axes that `...` stands for get digits."""
    match = re.fullmatch(f"{_TERM},([a-zA-Z]*)->{_TERM}", equation.replace(" ", ""))
    if match is None:
        raise ValueError(f"equation must be like 'ab,bc->ac' or '...a,ab->...b', not {equation!r}")
    digits = "0123456789"[: max(rank - len(match[1].replace("...", "")), 0)]
    inputs, weights, outputs = (term.replace("...", digits) for term in match.groups())
    require(len(inputs) == rank, f"equation {equation!r} does not fit an x of rank {rank}")
    for term in (inputs, weights, outputs):
        require(len(set(term)) == len(term), f"equation {equation!r} repeats a label within one term")
    labels = inputs + weights + outputs
    require(all(labels.count(label) > 1 for label in labels), f"equation {equation!r} has an axis in only one term")
    return inputs, weights, outputs


def bias_labels(weights: str, outputs: str, bias_axes: str | None) -> str:
    require(set(bias_axes or "") <= set(outputs), f"bias_axes {bias_axes!r} must be among the output's labels")
    return "".join(label for label in outputs if label in (weights if bias_axes is None else bias_axes))


def _contract(a: Array, left: str, b: Array, right: str, result: str) -> Array:
    """Any contraction is a batch of matrix products, once its axes are sorted by the terms that they are in."""
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
    batch = [label for label in left if label in right and label in result]
    summed = [label for label in left if label not in result]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]

    def grouped(x: Array, labels: str, *groups: list[str]) -> Array:
        x = x.transpose([labels.index(label) for group in groups for label in group])
        return x.reshape([math.prod(sizes[label] for label in group) for group in groups])

    product = grouped(a, left, batch, rows, summed) @ grouped(b, right, batch, summed, columns)
    order = batch + rows + columns
    return product.reshape([sizes[label] for label in order]).transpose([order.index(label) for label in result])


@op
def einsum_dense(
    x: Array, weight: Array, bias: Array | None = None, equation: str = "...a,ab->...b", bias_axes: str | None = None
) -> Result:
    """einsum(equation, x, weight) + bias. Each gradient is the same equation, solved for its own term.

    The bias has the axes of the output that `bias_axes` names, in the output's order: by default those of the weight.
    """
    inputs, weights, outputs = terms(equation, x.ndim)
    require(weight.ndim == len(weights), f"equation {equation!r} does not fit a weight of rank {weight.ndim}")
    sizes = dict(zip(weights + inputs, weight.shape + x.shape, strict=True))
    require_shape("weight", weight, tuple(sizes[label] for label in weights))
    biased = bias_labels(weights, outputs, bias_axes)
    bias_shape = tuple(sizes[label] for label in biased)
    require_shape("bias", bias, bias_shape)
    spread = tuple(sizes[label] if label in biased else 1 for label in outputs)
    y = _contract(x, inputs, weight, weights, outputs)

    def pullback(dy: Array) -> tuple[Array, Array, Array]:
        dx, dweight = _contract(dy, outputs, weight, weights, inputs), _contract(x, inputs, dy, outputs, weights)
        return dx, dweight, unbroadcast(dy, spread).reshape(bias_shape)

    return y if bias is None else y + bias.reshape(spread), pullback

"""The op Einsum, which has one or two operands, as sums, transposes and a stack of matrix products."""

from __future__ import annotations

import math
from typing import Any

import tensorflow as tf

from ...program import NotModelled


def einsum(equation: str, *operands: Any) -> Any:
    *terms, result = equation.replace("->", ",").split(",")
    counts = [x.shape.rank - len(term.replace("...", "")) for term, x in zip(terms, operands, strict=True)]
    spread = "0123456789"[: max(counts)]  # labels for the axes that `...` stands for
    terms = [term.replace("...", spread[len(spread) - count :]) for term, count in zip(terms, counts, strict=True)]
    result = result.replace("...", spread)
    if any(len(set(term)) < len(term) for term in (*terms, result)):
        raise NotModelled(f"the diagonal in the einsum {equation}")
    if len(operands) == 1:
        return _ordered(*_summed(operands[0], terms[0], result), result)
    a, left = _summed(operands[0], terms[0], terms[1] + result)
    b, right = _summed(operands[1], terms[1], left + result)
    batch = [label for label in left if label in right and label in result]
    summed = [label for label in left if label not in result]
    rows, columns = [label for label in left if label not in right], [label for label in right if label not in left]
    first, second = (dict(zip(labels, x.shape, strict=True)) for labels, x in ((left, a), (right, b)))

    def matrices(x: Any, lengths: dict[str, int], *groups: list[str]) -> Any:
        shape = [lengths[label] for label in batch] + [math.prod(map(lengths.__getitem__, own)) for own in groups]
        return tf.reshape(_ordered(x, "".join(lengths), "".join(batch + groups[0] + groups[1])), shape)

    product = tf.matmul(matrices(a, first, rows, summed), matrices(b, second, summed, columns))
    shape = [*product.shape[:-2], *map(first.get, rows), *map(second.get, columns)]
    return _ordered(tf.reshape(product, shape), "".join(batch + rows + columns), result)


def _summed(x: Any, labels: str, needed: str) -> tuple[Any, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return tf.reduce_sum(x, axes) if axes else x, "".join(label for label in labels if label in needed)


def _ordered(x: Any, labels: str, order: str) -> Any:
    return x if labels == order else tf.transpose(x, [labels.index(label) for label in order])

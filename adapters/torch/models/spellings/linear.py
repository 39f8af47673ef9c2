"""Calls of linear maps and distances."""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from .readers import Arrange, F, Moved, Spelt, reads, reshaped, with_axis


def _dense(x: Any, weight: Moved, bias: Any, outputs: int, arrange: Arrange = np.asarray) -> Spelt | None:
    """A bias has one number for each output. Whatever else is added makes a step of its own."""
    if bias is not None and (bias.numel() != outputs or bias.shape[-1:] not in ((), (outputs,))):
        return None
    tensors = {"x": x, "weight": weight, "bias": Moved(bias, np.ravel)}
    return Spelt("linear", F + "linear", tensors, outputs=(Moved(0, arrange),))


@reads("linear")
def linear(input: Any, weight: Any, bias: Any = None) -> Spelt | None:
    if weight.ndim == 1:
        return _dense(input, Moved(weight, with_axis(0)), bias, 1, with_axis(-1))
    return _dense(input, Moved(weight), bias, len(weight))


@reads("addmm")
def addmm(input: Any, mat1: Any, mat2: Any, *, beta: float = 1, alpha: float = 1) -> Spelt | None:
    if alpha != 1 or beta not in (0, 1):
        return None
    return _dense(mat1, Moved(mat2, np.transpose), input if beta else None, mat2.shape[1])


@reads("bilinear")
def bilinear(input1: Any, input2: Any, weight: Any, bias: Any = None) -> Spelt:
    return Spelt("bilinear", F + "bilinear", {"x": input1, "input2": input2, "weight": weight, "bias": bias})


@reads("matmul linalg_matmul __matmul__")
def matmul(input: Any, other: Any) -> Spelt:
    """A vector is a row on the left, and a column on the right."""
    row, column = (-2,) * (input.ndim == 1), (-1,) * (other.ndim == 1)
    tensors = {"x": Moved(input, with_axis(row)), "other": Moved(other, with_axis(column))}
    return Spelt("batched_matmul", "torch.matmul", tensors, outputs=(Moved(0, with_axis(row + column)),))


@reads("__rmatmul__")
def reflected_matmul(input: Any, other: Any) -> Spelt:
    return matmul(other, input)


@reads("mm")
def mm(input: Any, mat2: Any) -> Spelt:
    return matmul(input, mat2)


@reads("mv")
def mv(input: Any, vec: Any) -> Spelt:
    return matmul(input, vec)


@reads("bmm")
def bmm(input: Any, mat2: Any) -> Spelt:
    return Spelt("batched_matmul", "torch.bmm", {"x": input, "other": mat2})


@reads("einsum")
def einsum(equation: str, *operands: Any) -> Spelt | None:
    """A product of two tensors, in which every axis is in at least two of the three terms, and once in each."""
    x, weight = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    hidden = [tensor.ndim - len(term.replace("...", "")) for term, tensor in zip(terms, (x, weight), strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(hidden)]
    left, right = (term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True))
    if not arrow:
        result = "..." + "".join(sorted(label for label in given if label.isalpha() and given.count(label) == 1))
    result = result.replace("...", spare)
    labels, lengths = left + right + result, dict(zip(left, x.shape, strict=True))
    if any(len(set(term)) < len(term) for term in (left, right)) or any(labels.count(label) < 2 for label in labels):
        return None
    if any(lengths.get(label, length) != length for label, length in zip(right, weight.shape, strict=True)):
        return None
    options = {"equation": f"{left},{right}->{result}"}
    return Spelt("einsum_dense", "torch.einsum", {"x": x, "weight": weight}, options)


@reads("cosine_similarity")
def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Spelt:
    tensors = {"x": x1 if x1.ndim or x2.ndim else Moved(x1, reshaped(1)), "x2": x2}
    return Spelt("cosine_similarity", F + "cosine_similarity", tensors, {"dim": dim, "eps": float(eps)})


@reads("pairwise_distance")
def pairwise_distance(x1: Any, x2: Any, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Spelt:
    options = {"p": float(p), "eps": float(eps), "keepdim": keepdim}
    return Spelt("pairwise_distance", F + "pairwise_distance", {"x": x1, "x2": x2}, options)


@reads("pdist")
def pdist(input: Any, p: float = 2.0) -> Spelt:
    return Spelt("pdist", F + "pdist", {"x": input}, {"p": float(p)})

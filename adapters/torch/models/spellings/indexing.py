"""Calls that read or write by index."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...tensors import viewed
from .readers import Arrange, F, Moved, Spelt, along_axis, reads

_REDUCTIONS = {"sum": "sum", "mean": "mean", "amax": "max", "amin": "min"}


def _renormed(max_norm: float | None, norm_type: float) -> dict[str, float]:
    return {} if max_norm is None else {"max_norm": float(max_norm), "norm_type": float(norm_type)}


@reads("F.embedding")
def embedding(
    input: Any,
    weight: Any,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Spelt:
    options = {"padding_idx": padding_idx, "scale_grad_by_freq": scale_grad_by_freq, **_renormed(max_norm, norm_type)}
    return Spelt("embedding", F + "embedding", {"x": input, "weight": weight}, options)


@reads("embedding")
def native_embedding(
    weight: Any, indices: Any, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Spelt:
    return embedding(indices, weight, padding_idx if padding_idx >= 0 else None, scale_grad_by_freq=scale_grad_by_freq)


@reads("F.embedding_bag")
def embedding_bag(
    input: Any,
    weight: Any,
    offsets: Any = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Spelt:
    if input.is_floating_point():  # the order of early releases
        input, weight = weight, input
    rows = embedding(input, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)
    tensors = {**rows.tensors, "offsets": offsets, "per_sample_weights": per_sample_weights}
    options = {**rows.options, "mode": mode, "include_last_offset": include_last_offset and offsets is not None}
    return Spelt("embedding_bag", F + "embedding_bag", tensors, options)


@reads("one_hot")
def one_hot(input: Any, num_classes: int = -1) -> Spelt:
    return Spelt("one_hot", F + "one_hot", {"x": input}, {"num_classes": num_classes})


@reads("index_select")
def index_select(input: Any, dim: int, index: Any) -> Spelt:
    plain = along_axis("gather", "torch.index_select", input, {"dim": int(dim)})
    return Spelt(plain.op, plain.api, {**plain.tensors, "index": Moved(index, np.ravel)}, plain.options, plain.outputs)


@reads("topk")
def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Spelt | None:
    if not sorted and k > 1:
        return None
    return along_axis("top_k", "torch.topk", input, {"k": k, "dim": dim, "largest": largest}, results=(0, 1))


@reads("index_add")
def index_add(input: Any, dim: int, index: Any, source: Any, *, alpha: float = 1) -> Spelt | None:
    return _by_slices("torch.index_add", input, dim, index, source, "sum") if alpha == 1 else None


@reads("index_reduce")
def index_reduce(
    input: Any, dim: int, index: Any, source: Any, reduce: str, *, include_self: bool = True
) -> Spelt | None:
    return _by_slices("torch.index_reduce", input, dim, index, source, reduce, include_self)


def _by_slices(
    api: str, base: Any, dim: int, index: Any, source: Any, reduce: str, include_self: bool = True
) -> Spelt | None:
    def rows(array: Any) -> Any:
        return np.moveaxis(np.atleast_1d(array), dim, 0)

    size = base.shape[dim] if base.ndim else 1
    return _scatter(api, base, Moved(index, np.ravel), source, rows, size, reduce, include_self)


def _scatter(
    api: str, base: Any, index: Moved, source: Any, rows: Arrange, size: int, reduce: str, include_self: bool
) -> Spelt | None:
    if reduce not in _REDUCTIONS:
        return None
    # Without the base, a row that no index names is 0 in the op, and keeps its value in torch.
    if not include_self and np.delete(rows(viewed(base)), index.arrange(viewed(index.source)), axis=0).any():
        return None
    tensors = {"x": Moved(source, rows), "index": index, "base": Moved(base, rows) if include_self else None}
    return Spelt("scatter", api, tensors, {"size": size, "reduce": _REDUCTIONS[reduce]}, (Moved(0, rows),))


@reads("scatter_reduce")
def scatter_reduce(
    input: Any, dim: int, index: Any, src: Any, reduce: str, *, include_self: bool = True
) -> Spelt | None:
    """Each element has an index of its own, so each is a row."""
    shape = tuple(input.shape) or (1,)

    def places(indices: Any) -> Any:
        indices = np.atleast_1d(indices)
        position = list(np.indices(indices.shape, sparse=True))
        position[dim] = indices
        return np.ravel_multi_index(position, shape).ravel()

    if index.numel() != src.numel():  # torch then reads only a corner of src
        return None
    return _scatter(
        "torch.scatter_reduce", input, Moved(index, places), src, np.ravel, input.numel(), reduce, include_self
    )


@reads("scatter_add")
def scatter_add(input: Any, dim: int, index: Any, src: Any) -> Spelt | None:
    return scatter_reduce(input, dim, index, src, "sum")

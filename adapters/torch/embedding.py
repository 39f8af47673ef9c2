"""Embeddings in torch."""

from typing import Any

import torch
import torch.nn.functional as F

from ..binding import binding, require


@binding("embedding", api="torch.nn.functional.embedding")
def embedding(
    x: Any, weight: Any, *, padding_idx: int | None, max_norm: float | None, norm_type: float, scale_grad_by_freq: bool
) -> Any:
    table = weight if max_norm is None else weight.clone()  # max_norm rescales rows in place, by design
    return F.embedding(
        x, table, padding_idx=padding_idx, max_norm=max_norm, norm_type=norm_type, scale_grad_by_freq=scale_grad_by_freq
    )


@binding("embedding_bag", api="torch.nn.functional.embedding_bag")
def embedding_bag(
    x: Any,
    weight: Any,
    offsets: Any,
    per_sample_weights: Any,
    *,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Any:
    require(mode != "sqrtn", "there is no sqrtn")
    require(per_sample_weights is None or mode == "sum", "only a sum takes weights")
    table = weight if max_norm is None else weight.clone()
    return F.embedding_bag(
        x,
        table,
        offsets,
        max_norm=max_norm,
        norm_type=norm_type,
        scale_grad_by_freq=scale_grad_by_freq,
        mode=mode,
        per_sample_weights=per_sample_weights,
        include_last_offset=include_last_offset,
        padding_idx=padding_idx,
    )


@binding("one_hot", api="torch.nn.functional.one_hot", note="the result is int64")
def one_hot(x: Any, *, num_classes: int, dim: int, validate: bool) -> Any:
    require(validate, "an index that is no class is always refused")
    return F.one_hot(x, num_classes=num_classes).movedim(-1, dim)


@binding("gather", api="torch.index_select")
def gather(x: Any, index: Any, *, dim: int) -> Any:
    axis = dim % x.ndim
    slices = torch.index_select(x, dim, index if index.ndim == 1 else index.reshape(-1))
    return slices if index.ndim == 1 else slices.reshape((*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))


@binding("scatter", api="torch.scatter_reduce", note="it takes an index for each element")
def scatter_reduce(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    start = x.new_zeros((size, *x.shape[1:])) if base is None else base
    rows = index.reshape(x.shape[0], *[1] * (x.ndim - 1)).expand(x.shape)
    how = "a" + reduce if reduce in ("max", "min") else reduce
    return torch.scatter_reduce(start, 0, rows, x, reduce=how, include_self=base is not None)


@binding("scatter", api="torch.index_add")
def index_add(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce == "sum", "it takes the sum")
    start = x.new_zeros((size, *x.shape[1:])) if base is None else base
    return torch.index_add(start, 0, index, x)


@binding("scatter", api="torch.index_reduce")
def index_reduce(x: Any, index: Any, base: Any, *, size: int, reduce: str) -> Any:
    require(reduce != "sum", "there is no sum")
    start = x.new_zeros((size, *x.shape[1:])) if base is None else base
    how = "mean" if reduce == "mean" else "a" + reduce
    return torch.index_reduce(start, 0, index, x, reduce=how, include_self=base is not None)


@binding("top_k", api="torch.topk")
def top_k(x: Any, *, k: int, dim: int, largest: bool) -> Any:
    y, indices = torch.topk(x, k, dim=dim, largest=largest, sorted=True)
    return y, indices

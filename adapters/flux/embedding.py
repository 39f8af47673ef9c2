"""Embeddings and indexing in Flux and NNlib. Julia counts from 1."""

import numpy as np

from ..binding import binding, require
from .program import Array, Code, Program, backwards, julia

REDUCTIONS = {"sum": Code("sum"), "mean": Code("Statistics.mean"), "max": Code("maximum")}
OPERATORS = {"sum": Code("+"), "mean": Code("Statistics.mean"), "max": Code("max"), "min": Code("min")}


def _from_one(index: Array) -> Array:
    return np.asarray(index + 1)


def _plain_lookup(padding_idx: int | None, max_norm: float | None, scale_grad_by_freq: bool) -> bool:
    return padding_idx is None and max_norm is None and not scale_grad_by_freq


@binding("embedding", api="Flux.Embedding")
def embedding(
    x: Array,
    weight: Array,
    *,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
) -> Program:
    require(_plain_lookup(padding_idx, max_norm, scale_grad_by_freq), "it is a plain lookup")
    layer = "Flux.Embedding($weight)"
    return julia("layer($x)", layer=layer, fields={"weight": "weight"}, x=_from_one(x), weight=weight)


@binding("embedding_bag", api="Flux.EmbeddingBag")
def embedding_bag(
    x: Array,
    weight: Array,
    offsets: Array | None,
    per_sample_weights: Array | None,
    *,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Program:
    require(_plain_lookup(padding_idx, max_norm, scale_grad_by_freq), "it is a plain lookup")
    require(per_sample_weights is None and mode in REDUCTIONS, "there are no weights")
    require(not include_last_offset, "the last bag runs to the end")
    starts = [0] if offsets is None else offsets.tolist()
    filled = starts[:1] == [0] and bool((np.diff([*starts, x.shape[-1]]) > 0).all())
    require(filled, "no bag is empty, and no index is outside a bag")
    return julia(
        "layer($x)" if offsets is None else "layer($x, $offsets)",
        layer="Flux.EmbeddingBag($weight, $reduction)",
        fields={"weight": "weight"},
        x=_from_one(x),
        offsets=None if offsets is None else _from_one(offsets),
        weight=weight,
        reduction=REDUCTIONS[mode],
    ).having(kernel=offsets is not None)


@binding("one_hot", api="Flux.onehotbatch")
def one_hot(x: Array, *, num_classes: int, dim: int, validate: bool) -> Program:
    classes = int(x.max(initial=0)) + 1 if num_classes == -1 else num_classes
    require(bool(((x >= 0) & (x < classes)).all()), "an index that is no class is refused")
    axes = list(range(x.ndim))
    axes.insert(dim % (x.ndim + 1), x.ndim)
    program = julia("Flux.onehotbatch($x, 0:$last)", x=np.atleast_1d(x), last=classes - 1)
    return program.having(shape=lambda shape: shape[-len(axes) :], axes=tuple(axes))


@binding("gather", api="NNlib.gather")
def gather(x: Array, index: Array, *, dim: int) -> Program:
    dim %= x.ndim
    rank = index.ndim + x.ndim - 1
    axes = (*range(index.ndim, index.ndim + dim), *range(index.ndim), *range(index.ndim + dim, rank))
    program = julia("NNlib.gather($x, $index)", x=np.moveaxis(x, dim, 0), index=np.atleast_1d(index + 1))
    return program.having(shape=lambda shape: shape[len(shape) - rank :], axes=axes)


@binding("scatter", api="NNlib.scatter", note="a row with no terms is the identity of max or min")
def scatter(x: Array, index: Array, base: Array | None, *, size: int, reduce: str) -> Program:
    require(base is None, "it starts from nothing")
    call, shape = "NNlib.scatter($operator, $x, $index; dstsize=$size)", backwards((size, *x.shape[1:]))
    return julia(call, operator=OPERATORS[reduce], x=x, index=_from_one(index), size=shape).having(kernel=True)

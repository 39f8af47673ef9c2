"""The router of a mixture of experts."""

from __future__ import annotations

import numpy as np

from layerdiff import reference
from layerdiff.cases.declare.catalogue import Item, Options, Tensors, declare, each
from layerdiff.cases.declare.draw import Draw
from layerdiff.cases.model.dtypes import Precision, Values


@np.errstate(all="ignore")
def close_scores(tensors: Tensors, options: Options, precision: Precision) -> dict[Item, Values]:
    """A router may rank the rounded scores. Two that round alike have no order, and the gradient may go to either."""
    x, k = tensors["x"], options["k"]
    logs, _ = (reference.log_softmax if options["score"] == "softmax" else reference.log_sigmoid)(x)
    ranked = -np.sort(-logs, axis=-1)[..., : k + 1]
    higher, lower = ranked[..., :-1], ranked[..., 1:]
    apart = (higher - lower > precision.eps * (2 + np.abs(higher))) & (higher > np.log(precision.tiny))
    ends = np.zeros((*x.shape[:-1], 1), bool)
    tied = np.concatenate([ends, ~apart | np.isnan(logs).any(axis=-1, keepdims=True), ends], axis=-1)
    unordered = (tied[..., :-1] | tied[..., 1:])[..., :k]
    return {1: unordered, "x": np.broadcast_to(unordered.any(axis=-1, keepdims=True), x.shape)}


@declare(
    outputs=("weights", "indices"),
    positions=("indices",),
    logits=("x",),
    unresolved=close_scores,
    conventions=lambda _: [*each("renormalize", False, True), *each("score", "sigmoid", "softmax")],
)
def top_k_routing(d: Draw) -> None:
    shape = d.shape("x", (2, 2, 3), longest=(1025, 70000, 1025), least=(1,))
    d.require(shape, "x must have an axis")
    if "x" not in d.pins.shapes and not d.model:
        shape = (*shape[:-1], max(shape[-1] + d.choice("more experts", (0, 3)), d.options.get("k", 1)))
    d.option("k", [min(k, shape[-1]) for k in (2, 1, 2, 4, 8)], required=True)
    d.option("score", ("sigmoid",))
    d.option("renormalize", (False,))
    d.option("scale", (2.5, 0.3))
    d.tensor("x", shape)

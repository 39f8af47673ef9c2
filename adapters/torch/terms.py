"""What the driver and its scripts must agree on. It does not import torch."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..call import Call
from ..drivers.ways import NO_GRAD

FAKE, META = "fake tensors", "the meta device"
ONEDNN = "LAYERDIFF_ONEDNN"  # "0" switches it off


def aliases(call: Call) -> dict[str, str]:
    """The tensors that are another one. An attention layer knows self-attention by that, and has a fast path for it."""
    query, *others = (call.tensors.get(name) for name in ("query", "key", "value"))
    if call.way != NO_GRAD or query is None:
        return {}
    same = all(x and (x.dtype, x.layout) == (query.dtype, query.layout) for x in others)
    equal = same and all(x and np.array_equal(x.values, query.values) for x in others)
    return {"key": "query", "value": "query"} if equal else {}


def fit_for_tangents(call: Call) -> Call:
    """Rows that share memory cannot move in different directions, so a tensor with a tangent is stored in full."""
    if not call.derivative:
        return call
    stored = {
        name: replace(tensor, layout="contiguous")
        for name, tensor in call.tensors.items()
        if tensor and tensor.layout == "broadcast" and name in call.tangents
    }
    return replace(call, tensors={**call.tensors, **stored})

"""What the driver and its scripts must agree on. It does not import torch."""

from __future__ import annotations

from dataclasses import replace

from ..call import Call

FAKE, META = "fake tensors", "the meta device"
ONEDNN = "LAYERDIFF_ONEDNN"  # "0" switches it off


def fit_for_duals(call: Call) -> Call:
    """Forward mode copies a tangent into its primal's strides, so a broadcast primal is stored in full."""
    if call.derivative not in ("jvp", "forward_over_reverse"):
        return call
    stored = {
        name: replace(tensor, layout="contiguous")
        for name, tensor in call.tensors.items()
        if tensor and tensor.layout == "broadcast" and name in call.tangents
    }
    return replace(call, tensors={**call.tensors, **stored})

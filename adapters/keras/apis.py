"""What Keras's driver and its script writer both need to know of a call."""

from __future__ import annotations

from ..call import Call
from ..chain import JOIN

PROBE = "Keras' symbolic call"


def builds_layers(call: Call) -> bool:
    return any(api.startswith("keras.layers.") for api in call.api.split(JOIN))

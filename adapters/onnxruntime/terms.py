"""What the driver and the bug-report scripts agree on."""

from __future__ import annotations

import re

from ..call import Call
from ..discovery.routes import OPERATOR_DOMAINS

LEVELS = {"compiled": "ORT_ENABLE_ALL", "eager": "ORT_DISABLE_ALL"}  # of graph optimisation, by mode
_PARAMETER = re.compile(r"weight|bias|running_")


def is_built(call: Call) -> bool:
    """Whether its bindings build nodes. Any other function is in torch, and is exported."""
    return call.api.startswith(OPERATOR_DOMAINS)


def inputs_of(call: Call) -> list[str]:
    return [name for name, x in call.tensors.items() if x]


def parameters_of(call: Call) -> list[tuple[int, str]]:
    """The inputs that a saved model holds as constants, with their places, the last first.

    Only constants are packed ahead of time, laid out in blocks, or folded into a convolution.
    """
    return [(place, name) for place, name in enumerate(inputs_of(call)) if _PARAMETER.search(name)][::-1]


def seed_for(seed: int) -> int:
    """Its generator is C++'s linear congruential one, for which 0 is no state and stands for 1."""
    return seed + 1

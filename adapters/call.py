"""What a framework is asked, and what it answered. Plain data, so that it can cross to another interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy.typing as npt

Stage = Literal["forward", "gradient"]
Status = Literal["ok", "unsupported", "raised", "crashed", "hung"]


@dataclass(frozen=True)
class Tensor:
    """Values with the name of their dtype. NumPy has no bfloat16, so float32 holds those values, exactly."""

    values: npt.NDArray[Any]
    dtype: str
    layout: str = "contiguous"


@dataclass(frozen=True)
class Call:
    """One forward pass and, if `differentiate` names any tensors, one backward pass."""

    op: str
    api: str
    tensors: Mapping[str, Tensor | None]  # in the op's order; None for an absent one
    options: Mapping[str, Any]
    differentiate: tuple[str, ...] = ()
    cotangents: tuple[Tensor | None, ...] = ()  # one per output; None leaves that output out of the backward pass


@dataclass(frozen=True)
class Observation:
    """What happened. After a failure in the backward pass, `outputs` still holds the forward pass's results."""

    status: Status = "ok"
    stage: Stage = "forward"  # where it stopped, unless the status is "ok"
    message: str = ""
    outputs: tuple[Tensor, ...] = ()
    gradients: Mapping[str, Tensor | None] = field(default_factory=dict)  # None: the framework gave no gradient
    changed: tuple[str, ...] = ()  # the inputs that the call wrote to

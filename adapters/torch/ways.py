"""The ways to make a call in torch, other than the plain one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ..binding import Function, Unsupported, require
from ..drivers.driver import as_outputs
from ..drivers.ways import BACKWARD_TWICE, INPLACE_OUTPUT, MAPPED_AXIS, NO_GRAD, OWN_SLICE, flips
from ..failure import describe

_MODIFIED = r"modified (by an inplace operation|inplace)"
_UNMAPPED = (
    r"\bvmap\b.*\b(not (yet )?(supported|support|possible|allowed|implemented)|cannot|don't support|do not)",
    r"Batching rule (is )?not (yet )?implemented|\bNYI\b",
    r"In order to use an autograd.Function with functorch transforms",
    r"When vmap-ing|attempting to call Tensor.requires_grad_",
)
WAYS = {
    NO_GRAD: (),
    BACKWARD_TWICE: (r"donated buffers|retain_graph.* not supported", _MODIFIED),
    INPLACE_OUTPUT: (_MODIFIED,),
    **dict.fromkeys(MAPPED_AXIS, _UNMAPPED),
}


def mapped(function: Function, axis: int) -> Function:
    """The same function, computed as one slice of a map over its first tensor."""

    def own_slice(x: Any, *others: Any, **options: Any) -> tuple[Any, ...]:
        before, after = (x.detach().flip(axes) for axes in flips(x.ndim))

        def one(x: Any) -> tuple[Any, ...]:
            return as_outputs(function(x, *others, **options), torch.is_tensor)

        each = torch.func.vmap(one, axis, randomness="same")  # a module that is built in the call draws its weights
        return tuple(y[OWN_SLICE] for y in each(torch.stack([before, x, after], axis)))

    return own_slice


def add_residuals(outputs: Sequence[Any], inputs: Iterable[Any]) -> None:
    """Change each output in place by what has no gradient, and would spoil a backward pass that still reads it."""
    given = {x.untyped_storage().data_ptr() for x in inputs if x is not None and x.numel()}
    require(all(y.untyped_storage().data_ptr() not in given for y in outputs), "an output is a view of an input")
    for y in outputs:
        residual = 100 * torch.arange(y.numel()).cos().view(y.shape).to(y)
        try:
            y.add_(residual)
        except RuntimeError as error:
            raise Unsupported(f"an output may not be changed in place: {describe(error)}") from error

"""The ways to make a call in torch, other than the plain one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..binding import Function, Unsupported, require
from ..call import Call
from ..drivers.maps import MAPS, Transforms
from ..drivers.ways import BACKWARD_TWICE, FORMS, INPLACE, INPLACE_OUTPUT, NO_GRAD, Ways
from ..failure import describe
from .forms import rewritten

_MODIFIED = r"modified (by an inplace operation|inplace)"
_UNMAPPED = (
    r"\bvmap\b.*\b(not (yet )?(supported|support|possible|allowed|implemented)|cannot|don't support|do not)",
    r"Batching rule (is )?not (yet )?implemented|\bNYI\b",
    r"In order to use an autograd.Function with functorch transforms",
    r"When vmap-ing|attempting to call Tensor.requires_grad_",
)
_FORMLESS = (
    r"unexpected keyword argument|invalid combination of arguments|takes no keyword arguments|[Uu]nexpected keyword",
    r"In-place \w+ backward calculation is triggered with a negative",
    _MODIFIED,
)


@dataclass(frozen=True)
class _UsersForm:
    """A user's function, which takes `out` or `inplace` itself."""

    function: Function
    kind: str

    def __call__(self, *tensors: Any, **options: Any) -> Any:
        x, *others, out = tensors
        if self.kind == INPLACE:
            return self.function(out.copy_(x), *others, **options, inplace=True)
        self.function(x, *others, **options, out=out)
        return out


def _in_form(function: Function, call: Call, binding: bool) -> Function:
    return rewritten(function, call) if binding else _UsersForm(function, call.kind_of_way)


def _vmap(function: Function, axes: tuple[int | None, ...], stacking: int) -> Any:
    # A module that is built in the call draws its weights.
    return torch.func.vmap(function, axes, stacking, randomness="same")


WAYS = Ways(
    {
        NO_GRAD: (),
        BACKWARD_TWICE: (r"donated buffers|retain_graph.* not supported", _MODIFIED),
        INPLACE_OUTPUT: (_MODIFIED,),
        **dict.fromkeys(MAPS, _UNMAPPED),
        **dict.fromkeys(FORMS, _FORMLESS),
    },
    Transforms(torch.is_tensor, _vmap, torch.func.vjp, lambda x, like: x.to(like.dtype)),
    _in_form,
)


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

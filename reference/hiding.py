"""Boolean masks that take elements out of a formula."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .arrays import Array, broadcast, namespace, unbroadcast
from .broadcasting import common_shape
from .definition import Function, Result, require

F = TypeVar("F", bound=Function)


def stretched_mask(name: str, mask: Array, shape: tuple[int, ...]) -> Array:
    require(mask.dtype == bool, f"{name} must be boolean")
    require(broadcast(mask.shape, shape) == shape, f"{name} has shape {mask.shape}, which does not fit {shape}")
    return namespace(mask).broadcast_to(mask, shape)


def hiding(*, in_output: bool = False, **neutral: float) -> Callable[[F], F]:
    """Take the tensor `where` off the formula's hands: what it leaves out gets a value that adds nothing.

    `neutral` has those values for the op's first tensors, in order. With `in_output`, the output has the same elements,
    and those that are left out are constants.
    """

    def decorate(formula: F) -> F:
        @functools.wraps(formula)
        def hidden(where: Array | None = None, **arguments: Any) -> Result:
            if where is None:
                return formula(**arguments)
            given = {name: arguments[name] for name in neutral}
            xp, kept = namespace(where), stretched_mask("where", where, common_shape(**given))
            y, back = formula(**arguments | {name: xp.where(kept, x, neutral[name]) for name, x in given.items()})

            def pullback(dy: Array) -> tuple[Array, ...]:
                pairs = zip(back(xp.where(kept, dy, 0) if in_output else dy), given.values(), strict=False)
                return tuple(unbroadcast(xp.where(kept, dx, 0), x.shape) for dx, x in pairs)

            return y, pullback

        vars(hidden)["hiding"] = decorate
        return cast(F, hidden)

    return decorate

"""Formulas that are written for tensors of one shape, and take any that broadcast."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .arrays import Array, broadcast, namespace, unbroadcast
from .definition import Function, Result, require

F = TypeVar("F", bound=Function)


def common_shape(**tensors: Array) -> tuple[int, ...]:
    shape = broadcast(*(tensor.shape for tensor in tensors.values()))
    if shape is None:
        shapes = ", ".join(f"{name} has shape {tensor.shape}" for name, tensor in tensors.items())
        require(False, f"{shapes}, and these do not broadcast")
    return cast(tuple[int, ...], shape)


def broadcasting(*names: str) -> Callable[[F], F]:
    """Stretch these tensors, which are the op's first and in its order, to one shape before the formula sees them."""

    def decorate(formula: F) -> F:
        @functools.wraps(formula)
        def stretched(**arguments: Any) -> Result:
            given = {name: arguments[name] for name in names}
            shapes = [tensor.shape for tensor in given.values()]
            if len(set(shapes)) == 1:
                return formula(**arguments)
            xp, shape = namespace(*given.values()), common_shape(**given)
            y, formula_back = formula(**arguments | {name: xp.broadcast_to(x, shape) for name, x in given.items()})

            def pullback(dy: Array) -> tuple[Array, ...]:
                gradients = formula_back(dy)
                return *map(unbroadcast, gradients, shapes), *gradients[len(shapes) :]

            return y, pullback

        return cast(F, stretched)

    return decorate

"""The name and parameters of a user's function, where a framework's wrapper hides them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def callable_of(function: Any) -> Any:
    """A torch.autograd.Function is called through its `apply`."""
    owner = _autograd_function(function)
    return owner.apply if owner else function


def label(function: object) -> str:
    inner = function.func if isinstance(function, functools.partial) else function
    owner = _autograd_function(inner)
    if owner:
        return f"{owner.__name__}.apply"
    return str(getattr(inner, "__name__", None) or type(inner).__name__)


def read_parameters(function: Callable[..., Any]) -> list[Parameter] | None:
    """None if the signature cannot be read."""
    owner = _autograd_function(function)
    try:
        if owner:  # `apply` hides the parameters of `forward`, and takes no keywords
            has_context = owner.setup_context.__qualname__.startswith("_SingleLevelFunction")
            parameters = list(inspect.signature(owner.forward).parameters.values())[has_context:]
            return [p.replace(kind=p.POSITIONAL_ONLY) if p.kind in _POSITIONAL else p for p in parameters]
        is_module = hasattr(function, "register_forward_hook")
        return list(inspect.signature(function.forward if is_module else function).parameters.values())  # type: ignore[attr-defined]
    except (ValueError, TypeError):
        return None


def _autograd_function(function: object) -> Any:
    """The torch.autograd.Function that this is, or is the `apply` of."""
    owner = getattr(function, "__self__", None) if getattr(function, "__name__", "") == "apply" else function
    return owner if isinstance(owner, type) and hasattr(owner, "setup_context") else None

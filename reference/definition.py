"""What every op has in common: its calling convention, its checks, and the registry."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeAlias

import numpy as np

from .arrays import Array, as_array, namespace, on_host

P = ParamSpec("P")
Pullback: TypeAlias = Callable[[Any], tuple[Any, ...]]
Result: TypeAlias = tuple[Any, Pullback]
Function: TypeAlias = Callable[..., Result]

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Definition:
    """An op's function and what its signature says."""

    function: Function
    tensors: dict[str, bool]  # name -> whether it is required
    options: dict[str, Any]  # name -> default, or REQUIRED
    indices: tuple[str, ...] = ()  # the tensors that select


DEFINITIONS: dict[str, Definition] = {}
STANDARD: dict[str, list[Function]] = {}
_WATCHED: ContextVar[list[Array] | None] = ContextVar("watched", default=None)


@contextmanager
def watching() -> Iterator[list[Array]]:
    """Collect the outputs and gradients of each op that runs, and so of the layers inside a composite one."""
    token = _WATCHED.set(results := list[Array]())
    try:
        yield results
    finally:
        _WATCHED.reset(token)


def _watch(results: tuple[Any, ...]) -> None:
    if (watched := _WATCHED.get()) is not None:
        watched.extend(on_host(result) for result in results if result is not None)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def require_shape(name: str, tensor: Array | None, shape: tuple[int, ...]) -> None:
    if tensor is not None and tensor.shape != shape:
        raise ValueError(f"{name} has shape {tensor.shape}, but must have shape {shape}")


def op(formula: Callable[P, Result]) -> Callable[P, Result]:
    """Define an op. Parameters annotated `Array` or `Indices` are its tensors, and the rest its options.

    A keyword-only parameter is neither: it is the draw of a random layer, which no case holds.
    The formula sees floats of at least 64 bits, and a cotangent for every output.
    """
    signature = inspect.signature(formula)
    kinds = {name: str(p.annotation).partition(" ")[0] for name, p in signature.parameters.items()}
    defaults = {name: p.default for name, p in signature.parameters.items() if p.kind is not p.KEYWORD_ONLY}
    tensors = {name: default is REQUIRED for name, default in defaults.items() if kinds[name] in ("Array", "Indices")}
    options = {name: default for name, default in defaults.items() if name not in tensors}
    indices = tuple(name for name in tensors if kinds[name] == "Indices")
    nullable = {name for name in tensors if str(signature.parameters[name].annotation).endswith("None")}
    needed = {name for name, p in signature.parameters.items() if p.default is REQUIRED}

    @functools.wraps(formula)
    def function(*args: P.args, **kwargs: P.kwargs) -> Result:
        if not args:  # a case leaves out the tensors that are absent
            kwargs = dict.fromkeys(needed & nullable) | kwargs  # type: ignore[assignment]
        plain = not args and needed <= kwargs.keys() <= kinds.keys()  # the judge's calls, for which `bind` is too slow
        arguments = dict(kwargs) if plain else signature.bind(*args, **kwargs).arguments
        xp = namespace(*map(arguments.get, tensors))  # a list beside a CuPy array must join it on its device
        given = {name: as_array(xp, arguments[name]) for name in tensors if arguments.get(name) is not None}
        for name in tensors.keys() - given.keys():
            if name not in nullable:
                raise ValueError(f"{formula.__name__}: {name} must be an array, not None")
        wide = np.longdouble if any(t.dtype.type is np.longdouble for t in given.values()) else np.float64
        for name, tensor in given.items():
            if name in indices and tensor.dtype.kind not in "iu":
                raise ValueError(f"{formula.__name__}: {name} must hold integers, not {tensor.dtype}")
            if tensor.dtype.kind in "cOSU":
                raise ValueError(f"{formula.__name__}: {name} must be real, not {tensor.dtype}")
            exact = name in indices or (tensor.dtype.kind == "b" and name.endswith("mask"))
            arguments[name] = tensor.copy() if exact else tensor.astype(wide)  # a copy: the pullback outlives the call
        differentiable = [name in given and given[name].dtype.kind not in "iub" for name in tensors]
        with np.errstate(all="ignore"):  # inf and NaN are answers here
            y, pullback = formula(**arguments)  # type: ignore[call-arg]
        _watch(y if isinstance(y, tuple) else (y,))

        def checked_pullback(dy: Any) -> tuple[Any, ...]:
            with np.errstate(all="ignore"):
                gradients = pullback(_cotangent(dy, y))
            _watch(gradients[:1])  # the one that is handed on; those of the parameters may not be asked for
            return tuple(g if wanted else None for g, wanted in zip(gradients, differentiable, strict=True))

        return y, checked_pullback

    DEFINITIONS[formula.__name__] = Definition(function, tensors, options, indices)
    return function


def standard(of: Function) -> Callable[[Function], Function]:
    """Declare a textbook algorithm for an op. It is called with float arrays and every option, all by keyword."""

    def register(algorithm: Function) -> Function:
        STANDARD.setdefault(of.__name__, []).append(algorithm)
        return algorithm

    return register


def _cotangent(dy: Any, y: Any) -> Any:
    if isinstance(y, tuple):
        dy = (None,) * len(y) if dy is None else dy
        require(isinstance(dy, tuple | list) and len(dy) == len(y), f"the pullback takes {len(y)} cotangents")
        return tuple(_cotangent(*pair) for pair in zip(dy, y, strict=True))
    if dy is None:
        return namespace(y).zeros_like(y)
    dy = as_array(namespace(y), dy)
    require_shape("the cotangent", dy, y.shape)
    return dy.astype(y.dtype)  # a copy: a pullback may hand its cotangent on as a gradient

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
    added: tuple[str, ...] = ()  # the last tensors, which it gained after its release


DEFINITIONS: dict[str, Definition] = {}
EXPORTS: dict[str, Function] = {}
STANDARD: dict[str, list[Function]] = {}
_TENSORS = ("Array", "Indices", "Added")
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
    """Define an op. Parameters annotated `Array`, `Indices` or `Added` are its tensors, and the rest its options.

    A keyword-only parameter is neither: it is the draw of a random layer, which no case holds.
    The formula sees floats of at least 64 bits, and a cotangent for every output.

    Programs unpack a pullback's gradients, so those of `Added` tensors are there only if one of them is given. The
    formula may leave them out as well. The harness uses the definition's function, which always has them all.
    """
    signature = inspect.signature(formula)
    kinds = {name: str(p.annotation).partition(" ")[0] for name, p in signature.parameters.items()}
    defaults = {name: p.default for name, p in signature.parameters.items() if p.kind is not p.KEYWORD_ONLY}
    tensors = {name: default is REQUIRED for name, default in defaults.items() if kinds[name] in _TENSORS}
    options = {name: default for name, default in defaults.items() if name not in tensors}
    indices = tuple(name for name in tensors if kinds[name] == "Indices")
    added = tuple(name for name in tensors if kinds[name] == "Added")
    nullable = {name for name in tensors if str(signature.parameters[name].annotation).endswith("None")}
    needed = {name for name, p in signature.parameters.items() if p.default is REQUIRED}

    def evaluate(whole: bool, /, *args: Any, **kwargs: Any) -> Result:
        if not args:  # a case leaves out the tensors that are absent
            kwargs = dict.fromkeys(needed & nullable) | kwargs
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
            exact = name in indices or (tensor.dtype.kind == "b" and name.endswith(("mask", "where")))
            arguments[name] = tensor.copy() if exact else tensor.astype(wide)  # a copy: the pullback outlives the call
        differentiable = [name in given and given[name].dtype.kind not in "iub" for name in tensors]
        count = len(tensors) if whole or not given.keys().isdisjoint(added) else len(tensors) - len(added)
        with np.errstate(all="ignore"):  # inf and NaN are answers here
            y, pullback = formula(**arguments)  # type: ignore[call-arg]
        _watch(y if isinstance(y, tuple) else (y,))

        def checked_pullback(dy: Any) -> tuple[Any, ...]:
            with np.errstate(all="ignore"):
                gradients = pullback(_cotangent(dy, y))
            _watch(gradients[:1])  # the one that is handed on; those of the parameters may not be asked for
            pairs = zip(_padded(gradients, len(tensors)) if added else gradients, differentiable, strict=True)
            return tuple(g if wanted else None for g, wanted in pairs)[:count]

        return y, checked_pullback

    def as_formula(whole: bool) -> Callable[P, Result]:
        return functools.wraps(formula)(lambda *args, **kwargs: evaluate(whole, *args, **kwargs))

    function = as_formula(whole=True)
    DEFINITIONS[formula.__name__] = Definition(function, tensors, options, indices, added)
    EXPORTS[formula.__name__] = as_formula(whole=False) if added else function
    return EXPORTS[formula.__name__]


def standard(of: Function) -> Callable[[Function], Function]:
    """Declare a textbook algorithm for an op. It is called with float arrays and every option, all by keyword."""

    def register(algorithm: Function) -> Function:
        STANDARD.setdefault(of.__name__, []).append(algorithm)
        return algorithm

    return register


def standard_algorithms(name: str) -> tuple[Function, ...]:
    """An op's, as the judge calls them: `hiding` elements if its formula is, and with a gradient for every tensor."""
    definition, declared = DEFINITIONS[name], STANDARD.get(name, ())
    hiding = getattr(definition.function, "hiding", lambda algorithm: algorithm)

    def whole(algorithm: Function, **arguments: Any) -> Result:
        y, pullback = algorithm(**arguments)
        return y, lambda dy: _padded(pullback(dy), len(definition.tensors))

    return tuple(functools.partial(whole, hiding(one)) if definition.added else one for one in declared)


def _padded(gradients: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    return *gradients, *[None] * (count - len(gradients))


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

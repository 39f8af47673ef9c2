"""One equation of a jaxpr, run alone: forward, backward, and as a function of jax's arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ..driver import enable_x64
from ..steps import step_of
from .resizing import resized

Run = Callable[..., Sequence[Any]]
# These only move elements, and NumPy does that with nothing to compile.
MOVES = {
    *("reshape", "transpose", "squeeze", "rev", "slice", "dynamic_slice", "concatenate", "split", "select_n"),
    *("broadcast_in_dim", "iota", "copy", "stop_gradient", "name", "stack", "unstack"),
}
RULED = ("custom_jvp_call", "custom_vjp_call")  # each stays one operation, so that its gradient rule holds
_KEPT = 1024
_LARGE = 1 << 20  # elements, from which compiling is quicker than following each one back
_OPAQUE = {
    **dict.fromkeys(("pure_callback", "io_callback"), "it calls back into Python"),
    "while": "it has a while loop that cannot be unrolled, such as one under vmap",
    "pallas_call": "it is a Pallas kernel",
    "ffi_call": "it is a compiled kernel",
}


class Computation:
    """It takes and gives NumPy arrays, or keys."""

    def __init__(self, primitive: Any, params: Mapping[str, Any], *, moves: bool = False) -> None:
        self.name, self.params, self._primitive = str(primitive.name), params, primitive
        self.opaque = _opaque(self.name, params)
        self._move = _in_numpy(primitive, params) if moves else None
        self._nested = bool(list(core.jaxprs_in_params(params)))
        self._programs: dict[Any, Any] = {}

    def run(self, *operands: Any, **changed: Any) -> list[Any]:
        """In jax, and under any of its transforms."""
        bound = self._primitive.get_bind_params({**self.params, **changed})
        functions, params = bound if isinstance(bound, tuple) else ((), bound)  # as older releases give them
        results = self._primitive.bind(*functions, *operands, **params)
        return list(results) if self._primitive.multiple_results else [results]

    def forward(self, operands: Sequence[Any], dtypes: Sequence[Any]) -> list[Any]:
        if self._move and not any(map(is_key, operands)):
            with np.errstate(over="ignore"):
                return [np.asarray(y).astype(dtype) for y, dtype in zip(self._move(*operands), dtypes, strict=True)]
        results = self._compiled((), self.run, operands) if self._nested else self.run(*map(_on_device, operands))
        return [y if is_key(y) else np.asarray(y) for y in results]

    def backward(self, operands: Sequence[Any], cotangents: Mapping[int, Any], wanted: Sequence[int]) -> list[Any]:
        """The cotangents of the wanted operands, from those of some results."""
        size = sum(x.size for x in operands)
        if self._move and self.name == "convert_element_type":
            with np.errstate(over="ignore"):
                return [cotangents[0].astype(operands[0].dtype)]
        repeats = self.name == "broadcast_in_dim" and cotangents[0].size > size
        if self._move and not repeats and (size < _LARGE or self.name in ("stack", "unstack")):
            return _moved_back(self._move, operands, cotangents, wanted)

        def pulled(operands: Sequence[Any], cotangents: dict[int, Any]) -> Any:
            def reached(*varied: Any) -> dict[int, Any]:
                results = self.run(*(dict(enumerate(operands)) | dict(zip(wanted, varied, strict=True))).values())
                return {position: results[position] for position in cotangents}

            return jax.vjp(reached, *(operands[position] for position in wanted))[1](cotangents)

        arguments = [list(operands), dict(cotangents)]
        return [np.asarray(dx) for dx in self._compiled((tuple(wanted), tuple(cotangents)), pulled, arguments)]

    def _compiled(self, purpose: Any, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if self.opaque:
            return function(*jax.tree.map(_on_device, arguments))
        types = tuple((x.shape, x.dtype) for x in jax.tree.leaves(arguments))
        key = (purpose, types, jax.config.jax_enable_x64, jax.config.jax_default_device)
        if key not in self._programs:
            lowered = jax.jit(function, keep_unused=True).lower(*arguments)
            self._programs[key] = _shared(_Text((key, lowered.as_text()), lowered))
        return self._programs[key](*arguments)


@dataclass(frozen=True)
class _Text:
    key: Any
    lowered: Any = field(compare=False)


@functools.lru_cache(_KEPT)
def _shared(text: _Text) -> Any:
    """Each call of relu has a jaxpr of its own, but they all lower to one program."""
    return text.lowered.compile()


class Stacking(Computation):
    """What an unrolled scan does before its first turn and after its last."""

    def __init__(self, name: str) -> None:
        self.name, self.params, self.opaque = name, {}, ""
        self._move = lambda *xs: [np.stack(xs)] if name == "stack" else list(xs[0])

    def run(self, *operands: Any, **changed: Any) -> list[Any]:
        return [jnp.stack(operands)] if self.name == "stack" else list(jnp.unstack(operands[0]))

    def forward(self, operands: Sequence[Any], dtypes: Sequence[Any]) -> list[Any]:
        return self.run(*operands) if is_key(operands[0]) else super().forward(operands, dtypes)


def computation_of(equation: Any) -> Computation:
    primitive, params = equation.primitive, dict(equation.params)
    moves = primitive.name in MOVES - {"stack", "unstack"}  # jax's own two have no step in NumPy
    if primitive.name == "convert_element_type":
        moves = all(jnp.issubdtype(var.aval.dtype, jnp.floating) for var in (*equation.invars, *equation.outvars))
    if params.get("precision") is jax.lax.DotAlgorithmPreset.F16_F16_F32 and jax.default_backend() == "cpu":
        params["precision"] = None  # jax's attention does the same, once it has failed outside jit
    if list(core.jaxprs_in_params(params)) or primitive.name in _OPAQUE:
        return Computation(primitive, params)
    try:
        return _plain(primitive, tuple(params.items()), moves)
    except TypeError:  # a parameter cannot be hashed
        return Computation(primitive, params, moves=moves)


def function_of(computation: Computation, fixed: Mapping[int, Any], traced: Sequence[Any]) -> Callable[..., list[Any]]:
    """Of the operands that are not fixed. `traced` are all of them in the trace, but other floats and rows will do."""
    dtypes, shapes = [x.dtype for x in traced], [x.shape for x in traced]

    def function(*tensors: Any) -> list[Any]:
        given = dict(zip((place for place in range(len(dtypes)) if place not in fixed), tensors, strict=True))
        now = {shapes[place]: x.shape for place, x in given.items()}
        filled = {
            place: np.resize(x, now[x.shape]) for place, x in fixed.items() if now.get(x.shape, x.shape) != x.shape
        }
        operands = [x for _, x in sorted({**fixed, **filled, **given}.items())]
        shrunk = 0 in given and given[0].shape != shapes[0]
        changed = resized(computation.name, computation.params, shapes[0], given[0].shape) if shrunk else {}
        pairs = list(zip(operands, dtypes, strict=True))
        others = {dtype: x.dtype for x, dtype in pairs if not is_key(x) and x.dtype != dtype}
        with enable_x64(jax.config.jax_enable_x64 or any(x.dtype == np.float64 for x in operands)):
            if computation.name in RULED:  # its jaxprs take only the dtypes that they were made for
                results = computation.run(*(x.astype(dtype) if dtype in others else x for x, dtype in pairs))
                return [y.astype(others.get(y.dtype, y.dtype)) for y in results]
            return computation.run(
                *(x.astype(others[dtype]) if dtype in others else x for x, dtype in pairs), **changed
            )

    return function


def is_key(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jax.dtypes.extended))


@functools.lru_cache(_KEPT)
def _plain(primitive: Any, params: tuple[tuple[str, Any], ...], moves: bool) -> Computation:
    return Computation(primitive, dict(params), moves=moves)


def _on_device(x: Any) -> Any:
    return x if is_key(x) else jax.device_put(x)


def _in_numpy(primitive: Any, params: Mapping[str, Any]) -> Run:
    found = step_of(primitive, params)
    run: Callable[..., Any] = found[1] if found else np.asarray
    return run if primitive.multiple_results else lambda *operands: [run(*operands)]


def _moved_back(move: Run, operands: Sequence[Any], cotangents: Mapping[int, Any], wanted: Sequence[int]) -> list[Any]:
    """Elements are numbered from 1 and moved, which shows where each went. None goes to two places."""
    ends = np.cumsum([1, *(operands[position].size for position in wanted)])
    numbered = [np.zeros(x.shape, np.intp) if jnp.issubdtype(x.dtype, jnp.inexact) else x for x in operands]
    for position, (start, stop) in zip(wanted, itertools.pairwise(ends), strict=True):
        numbered[position] = np.arange(start, stop).reshape(operands[position].shape)
    places, flat = move(*numbered), np.zeros(ends[-1], operands[wanted[0]].dtype)
    for position, dy in cotangents.items():
        flat[places[position]] = dy
    pieces = np.split(flat, ends[:-1])[1:]
    return [piece.reshape(operands[position].shape) for position, piece in zip(wanted, pieces, strict=True)]


def _opaque(name: str, params: Mapping[str, Any]) -> str:
    inner = (one for jaxpr in core.jaxprs_in_params(params) for one in jaxpr.eqns)
    return _OPAQUE.get(name) or next(filter(None, (_opaque(one.primitive.name, one.params) for one in inner)), "")

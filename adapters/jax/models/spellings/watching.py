"""Notice the calls of known functions while a model is traced, and mark their tensors in its jaxpr.

A model holds such a function in all sorts of places, so it cannot be wrapped. Python's profiling hook sees every call.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ...recording import MARK
from ..notes import Notes
from . import functions, layers
from .spelling import SpeltCall

_mark = Primitive(MARK)  # It computes nothing. `mapped` has the axes that vmap gave each operand, the outermost first.
_mark.multiple_results = True
_mark.def_impl(lambda *operands, mapped: [])
_mark.def_abstract_eval(lambda *operands, mapped: [])
mlir.register_lowering(_mark, lambda context, *operands, mapped: [])
ad.primitive_jvps[_mark] = lambda primals, tangents, mapped: ([], [])


def _mapped(operands: Sequence[Any], axes: Sequence[int | None], *, mapped: Sequence[tuple[int, ...]]) -> Any:
    pairs = zip(axes, mapped, strict=True)
    now = tuple(inner if new is None else (new, *(axis + (axis >= new) for axis in inner)) for new, inner in pairs)
    return _mark.bind(*operands, mapped=now), []


batching.primitive_batchers[_mark] = _mapped


@dataclass
class Watched:
    """The note over a call. Its last equation is the mark, whose operands have these names."""

    spelt: SpeltCall
    names: tuple[str | int, ...] = ()  # of tensors and options, and the positions of outputs
    outputs: int = 1


@contextmanager
def watching(notes: Notes) -> Iterator[None]:
    readers = {inspect.unwrap(f).__code__: reader for f, reader in (*functions.readers(), *layers.readers())}
    by_id = {id(code): reader for code, reader in readers.items()}  # since hashing code is slow
    open_calls: list[tuple[FrameType, Watched, ExitStack]] = []

    def hook(frame: FrameType, event: str, result: Any) -> None:
        if event == "call" and id(frame.f_code) in by_id:
            try:
                spelt = by_id[id(frame.f_code)](frame.f_locals)
            except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError):  # the call will say why
                return
            if spelt:
                open_calls.append((frame, Watched(spelt), ExitStack()))
                open_calls[-1][2].enter_context(notes.over(open_calls[-1][1]))
        elif event == "return" and open_calls and open_calls[-1][0] is frame:
            _, watched, scope = open_calls.pop()
            with scope:
                if isinstance(result, jax.Array):
                    _leave_mark(watched, result)

    before: Any = sys.getprofile()
    sys.setprofile(hook)
    try:
        yield
    finally:
        if hasattr(before, "enable"):  # cProfile's
            before.enable()
        else:
            sys.setprofile(before)


def _leave_mark(watched: Watched, result: Any) -> None:
    spelt, outputs = watched.spelt, [result, *watched.spelt.updated()]
    traced = {name: x for name, x in spelt.options.items() if isinstance(x, jax.Array)}
    given: Mapping[Any, Any] = {**spelt.rows, **spelt.shared, **traced, **dict(enumerate(outputs))}
    operands = {name: x for name, x in given.items() if x is not None}
    if all(isinstance(x, jax.Array | np.ndarray) for x in operands.values()):
        watched.names, watched.outputs = tuple(operands), len(outputs)
        _mark.bind(*operands.values(), mapped=((),) * len(operands))

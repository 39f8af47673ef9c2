"""Make the jaxpr of one call of a model."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from ..driver import UNTRACEABLE
from .holdings import key_name
from .libraries import replaced
from .notes import Notes

_RUNS = itertools.count()
_READS = ("__bool__", "__int__", "__index__", "__float__", "__array__", "item", "tolist")
_MOST_READS = 200  # each costs a run of the model so far

Call = Callable[[Sequence[Any], Notes], Any]


@dataclass(frozen=True)
class Staged:
    closed: Any
    outputs: Sequence[str]
    notes: Notes


@dataclass(frozen=True)
class Concrete:
    """The value of a tracer that Python asked for."""

    value: Any
    from_inputs: bool


class _Asked(BaseException):  # which a model's own `except Exception` lets through
    """Python needs the value of this tracer."""


def staged(call: Call, types: Sequence[Any], evaluate: Callable[[Staged], Concrete]) -> Staged:
    """A model that reads a value is traced up to there, evaluated, and traced again with the answer."""
    with suppress(*UNTRACEABLE):
        return _traced(call, types, None)[0]
    answers: list[Concrete] = []
    while len(answers) <= _MOST_READS:
        try:
            found, asked = _traced(call, types, answers)
        except UNTRACEABLE as error:
            raise ValueError(
                "the model cannot be traced, because it hands values to NumPy, makes a shape that depends on them, or "
                "reads them under a transform. NumPy's part can go into jax.pure_callback, and a mask into jnp.where."
            ) from error
        if not asked:
            return found
        answers.append(evaluate(found))
    raise ValueError(
        f"the model reads more than {_MOST_READS} values in Python. Let it branch with jax.lax.cond or while_loop."
    )


def _traced(call: Call, types: Sequence[Any], answers: Sequence[Concrete] | None) -> tuple[Staged, bool]:
    """If it asks for one answer more, the jaxpr ends with that value."""
    names: list[str] = []
    notes, asked = Notes(), False

    def flat(arrays: Sequence[Any]) -> list[Any]:
        nonlocal asked
        with ExitStack() as stack:
            pending = iter(answers or ())
            for name in () if answers is None else _READS:
                stack.enter_context(replaced(jax.core.Tracer, name, _reading(name, arrays[0], pending)))
            try:
                found = dict(arrays_in(call(arrays, notes)))
            except _Asked as question:
                asked = True
                return list(question.args)
        if not found:
            raise ValueError("the model must return jax arrays, which may be nested in tuples, dicts and dataclasses")
        names.extend(found)
        return list(found.values())

    # It is a part of jit's key. So jitted parts are traced anew, and the user's own calls never meet these traces.
    with set_xla_metadata(layerdiff=str(next(_RUNS))):
        return Staged(jax.make_jaxpr(flat)(types), names, notes), asked


def _reading(name: str, outermost: Any, answers: Iterator[Concrete]) -> Callable[..., Any]:
    refuse = getattr(jax.core.Tracer, name, None) or (lambda x, *arguments: x.__getattr__(name)(*arguments))

    def read(tracer: Any, *arguments: Any, **keywords: Any) -> Any:
        if tracer._trace is outermost._trace:
            if (answer := next(answers, None)) is None:
                raise _Asked(tracer)
            if name != "__array__" or not answer.from_inputs:  # the rest of the model would lose its link to them
                return getattr(answer.value, name)(*arguments, **keywords)
        return refuse(tracer, *arguments, **keywords)

    return read


def arrays_in(result: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    parts: Any = ()
    if isinstance(result, jax.Array):
        if not jax.dtypes.issubdtype(result.dtype, jax.dtypes.extended):
            yield path, result
    elif isinstance(result, Mapping):
        parts = result.items()
    elif dataclasses.is_dataclass(result) and not isinstance(result, type):
        parts = [(one.name, getattr(result, one.name, None)) for one in dataclasses.fields(result)]
    elif not jax.tree_util.all_leaves([result]):
        pairs, _ = jax.tree_util.tree_flatten_with_path(result, lambda one: one is not result)
        parts = [(key_name(keys), one) for keys, one in pairs]
    for key, part in parts:
        yield from arrays_in(part, f"{path}.{key}" if path else str(key))

"""Fit an op's tensors and options to the parameters of a user's function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from layerdiff.adapters.discovery.callables import callable_of, label, read_parameters
from layerdiff.errors import suggestion
from layerdiff.reference.definition import REQUIRED, Definition

Parameter = inspect.Parameter
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_FORMS = {"out": None, "inplace": False}
_HARMLESS = ("inplace", "name", "out", "dtype", "sparse", "size_average", "reduce", "where")  # at their defaults


@dataclass(frozen=True)
class Fit:
    function: Callable[..., Any]
    required: tuple[str, ...]  # the tensors that go first, by position
    named: Mapping[str, Any]  # the other tensors and options that it takes, with its own defaults
    positional: tuple[Parameter, ...]  # parameters after the required tensors that cannot go by keyword
    bound: Mapping[str, Any]  # options that a partial has set already
    open_ended: bool  # whether it may need more than its signature shows
    strangers: tuple[str, ...]  # a sentence for each parameter that the op lacks
    reference: Callable[..., Any] | None = None  # the user's own, which takes the same tensors
    trade: tuple[str, str] | None = None  # a fast algorithm that a module documents, and the stable way
    forms: tuple[str, ...] = ()  # of `out` and `inplace`, the parameters that it has and leaves switched off

    def call(self, values: Mapping[str, Any]) -> Any:
        arguments = {name: values[name] for name in self.named if name in values}
        arguments |= {name: values[name] for name in self.forms if name in values}
        more = [arguments.pop(parameter.name, parameter.default) for parameter in self.positional]
        return self.function(*(values[name] for name in self.required), *more, **arguments)


def expected(name: str, definition: Definition) -> str:
    """The op's signature as a kernel would write it."""
    required = [tensor for tensor, needed in definition.tensors.items() if needed]
    required += [option for option, default in definition.options.items() if default is REQUIRED]
    optional = [f"{tensor}=None" for tensor, needed in definition.tensors.items() if not needed]
    optional += [f"{k}={v!r}" for k, v in definition.options.items() if v is not REQUIRED and not k.startswith("_")]
    text = f"{name}({', '.join([*required, *optional])})"
    return f"{text}, of which the parameters with defaults may be left out" if optional else text


def fit(
    function: Callable[..., Any],
    name: str,
    definition: Definition,
    given: Collection[str],
    *,
    tensors_by_position: bool = False,
) -> Fit:
    """`given` are the options that the user has set. Raises TypeError if the function cannot take the op."""

    def refuse(problem: str) -> TypeError:
        return TypeError(f"{label(function)} {problem}\nThe expected signature is {expected(name, definition)}.")

    function = callable_of(function)
    if not callable(function):
        raise refuse("is not callable.")
    required = tuple(tensor for tensor, needed in definition.tensors.items() if needed)
    known = [key for key in (*definition.tensors, *definition.options) if key not in required]
    keywords = function.keywords if isinstance(function, functools.partial) else {}
    parameters = read_parameters(function)
    open_ended = parameters is None or any(p.kind == p.VAR_KEYWORD for p in parameters)
    rest = _after_required(parameters, required, known, refuse) if parameters is not None else []
    named, strangers = {}, []
    for parameter in rest:
        key, default = parameter.name, parameter.default
        if key in keywords and key not in given:
            continue
        if _flag_for_text(default, definition.options.get(key)):
            strangers.append(f"{key!r} is a flag here and text in {name}, so it stays {default}")
        elif key in known:
            named[key] = default
        elif default is REQUIRED:
            raise refuse(f"needs {key!r}, which {name} does not have; {_advice(key, known)}")
        elif key not in _HARMLESS and not key.startswith("_"):
            strangers.append(f"{name} has no {key!r}, so it stays {default!r}; {_advice(key, known)}")
    ours_too = (key for key in keywords if key in definition.options and key not in given)
    bound = {key: keywords[key] for key in ours_too if not _flag_for_text(keywords[key], definition.options[key])}
    needed = [key for key, default in definition.options.items() if default is REQUIRED and key not in bound]
    if open_ended:
        named = {key: None for key in (*given, *needed) if key not in {p.name for p in rest}} | named
    if missing := [key for key in needed if key not in named and key not in given]:
        raise refuse(f"does not take {missing[0]!r}. Add that parameter, or say what it is fixed to with options=.")
    by_position = [
        index
        for index, p in enumerate(rest)
        if p.name in named
        and (
            p.kind == p.POSITIONAL_ONLY
            or (tensors_by_position and p.kind in _POSITIONAL and p.name in definition.tensors)
        )
    ]
    positional = tuple(rest[: max(by_position, default=-1) + 1])
    free = (p for p in rest[len(positional) :] if p.kind != p.POSITIONAL_ONLY and p.name not in (*known, *keywords))
    forms = tuple(p.name for p in free if p.name in _FORMS and p.default is _FORMS[p.name])
    return Fit(function, required, named, positional, bound, open_ended, tuple(strangers), forms=forms)


def _after_required(
    parameters: list[Parameter], required: tuple[str, ...], known: list[str], refuse: Callable[[str], TypeError]
) -> list[Parameter]:
    leading = [p for p in parameters if p.kind in _POSITIONAL][: len(required)]
    if len(leading) < len(required) and not any(p.kind == p.VAR_POSITIONAL for p in parameters):
        raise refuse(f"must take {', '.join(required)} by position.")
    for parameter, tensor in zip(leading, required, strict=False):
        if parameter.name != tensor and parameter.name in (*required, *known):
            raise refuse(f"has {parameter.name!r} where {tensor!r} is passed.")
    return [p for p in parameters[len(leading) :] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _flag_for_text(theirs: object, ours: object) -> bool:
    """Such as approximate=True, where any text would be true."""
    return isinstance(theirs, bool) and isinstance(ours, str)


def _advice(key: str, known: list[str]) -> str:
    return suggestion({"axis": "dim"}.get(key, key), known) if known else "it has no options."

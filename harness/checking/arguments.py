"""From the arguments of `check` to what may be drawn."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis.strategies import SearchStrategy

from layerdiff.adapters.discovery.callables import label
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import Discard, Narrowing, Shape
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.strategies import stream
from layerdiff.errors import NothingChecked, UsageError, unknown
from layerdiff.examples.limits import require_within_limit

from .signature import Fit

TRIES = 60  # signatures that may be invalid, before a listed value is held to be impossible
PROVED = 24  # values of each list


def narrow(
    op: Op, fitted: Fit, options: Mapping[str, Any], shapes: Any, gradients: bool | str | Iterable[str]
) -> Narrowing:
    definition = op.definition
    sources = {name: _option(name, source) for name, source in options.items()}
    sources |= {name: [_plain(name, value)] for name, value in fitted.bound.items()}
    for name, source in sources.items():
        if name not in fitted.named and not (isinstance(source, list) and len(source) == 1):
            raise TypeError(f"options draws {name!r}, which {label(fitted.function)} does not take; give it one value")
    taken = [name for name in definition.tensors if name in (*fitted.required, *fitted.named)]
    return Narrowing(
        names=tuple(fitted.named),
        present=tuple(name for name, default in fitted.named.items() if name in taken and default is not None),
        options=sources,
        shapes=None if shapes is None else _shapes(shapes, taken),
        unbatched=False,
        gradients=gradient_names(gradients, [n for n in taken if n not in (*definition.indices, *op.constant)]),
    )


def known_options(options: Mapping[str, Any], op: Op) -> None:
    for name in options:
        if name in op.definition.tensors:
            raise UsageError(
                f"{name!r} is a tensor, not an option: it is drawn if the function has a parameter so named"
            )
        if name not in op.definition.options:
            raise unknown("option", name, [key for key in op.definition.options if not key.startswith("_")])


def prove_possible(op: Op, narrowing: Narrowing) -> None:
    """A listed shape or option that makes no valid case would otherwise be skipped in silence."""
    trials = {"these options and shapes": narrowing}
    if isinstance(narrowing.shapes, list) and len(narrowing.shapes) > 1:
        trials |= {f"the shapes {one}": replace(narrowing, shapes=[one]) for one in narrowing.shapes[:PROVED]}
    for name, source in narrowing.options.items():
        for value in source[:PROVED] if isinstance(source, list) and len(source) > 1 else ():
            trials[f"{name}={value!r}"] = replace(narrowing, options={**narrowing.options, name: [value]})
    for what, trial in trials.items():
        if (reason := _impossible(op, trial)) is not None:
            hint = "" if trial.shapes is None else "; give the shapes of all tensors that depend on one another"
            raise NothingChecked(
                f"no case of {op.name} could be made with {what}: {reason}{hint if 'must have shape' in reason else ''}"
            )


def _impossible(op: Op, narrowing: Narrowing) -> str | None:
    reason = ""
    try:
        for signature in itertools.islice(stream(Request(op, "float32", "small", narrowing), 0), TRIES):
            if not isinstance(signature, Discard):
                # Such as a resize's size, which has a default only because scale_factor can stand in for it.
                unseen = [
                    name for name in signature.options if not narrowing.allows(name) and name not in narrowing.options
                ]
                return (
                    f"the function must take {unseen[0]!r}, or options= must give it"
                    if unseen and op.certified
                    else None
                )
            reason = str(signature) or reason
    except TypeError as error:
        if not op.certified or not narrowing.options:
            raise
        raise TypeError(f"{op.name} cannot take the options {dict(narrowing.options)}: {error}") from None
    return reason


def _option(name: str, source: Any) -> Any:
    """A list or a strategy. A tuple is one value, as in stride=(1, 2)."""
    if isinstance(source, SearchStrategy):
        return source.map(lambda value: _plain(name, value))
    values = list(source) if isinstance(source, list | range) else [source]
    if not values:
        raise NothingChecked(f"options gives {name!r} an empty list, so no case can be made")
    return [_plain(name, value) for value in values]


def _plain(name: str, value: Any) -> Any:
    """What a case id can hold."""
    if isinstance(value, list | tuple):
        return tuple(_plain(name, part) for part in value)
    value = value.item() if isinstance(value, np.generic) else value
    if value is not None and not isinstance(value, bool | int | float | str):
        raise TypeError(f"the option {name!r} must be a number, text, None or a tuple of those, not {value!r}")
    return value


def _shapes(shapes: Any, tensors: list[str]) -> Any:
    def one(entry: Any) -> dict[str, Shape]:
        named = entry if isinstance(entry, Mapping) else {tensors[0]: entry}
        for name in named.keys() - tensors:
            raise unknown("tensor", name, tensors, "Only tensors that the function takes have a shape.")
        checked = {name: _shape(shape) for name, shape in named.items()}
        require_within_limit(checked.values())
        return checked

    if isinstance(shapes, SearchStrategy):
        return shapes.map(one)
    if isinstance(shapes, list) and not shapes:
        raise NothingChecked("shapes is an empty list, so no case can be made")
    several = isinstance(shapes, list | tuple) and not all(isinstance(part, numbers.Number) for part in shapes)
    listed = [one(entry) for entry in (shapes if several else [shapes])]
    if all(any(0 in shape for shape in entry.values()) for entry in listed):
        raise NothingChecked("every one of these shapes is empty, so no case has a value to compare")
    return listed


def _shape(shape: Any) -> Shape:
    if not isinstance(shape, tuple | list) or not all(isinstance(n, numbers.Integral) and int(n) >= 0 for n in shape):
        raise UsageError(f"a shape is a tuple of sizes, such as (4, 64), not {shape!r}")
    return tuple(map(int, shape))


def gradient_names(gradients: bool | str | Iterable[str], tensors: list[str]) -> tuple[str, ...] | None:
    if isinstance(gradients, bool):
        return None if gradients else ()
    if not isinstance(gradients, Iterable):
        raise TypeError(f"gradients must be True, False or the names of tensors, not {gradients!r}")
    names = (gradients,) if isinstance(gradients, str) else tuple(gradients)
    for name in set(names).difference(tensors):
        raise unknown("tensor with a gradient", name, tensors)
    return names

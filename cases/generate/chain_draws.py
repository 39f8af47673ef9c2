"""The declaration of a chain or a graph: each link's own, for the shapes that the links before it give."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import Draw, Pins, Shape
from layerdiff.reference.arrays import broadcast

from .chain_patterns import PatternLink
from .chain_wiring import JOINS, OTHER_FROM, X_FROM, of_link, unwired, wiring_options
from .signature import output_shapes

STRAYS = "the link that leaves its pattern"


def declare_links(links: Sequence[Op], places: Sequence[PatternLink], d: Draw) -> None:
    bound = [number for number, place in enumerate(places, 1) if place.fit or "other" in place.reads]
    loose = d.choice("a link strays", (False, False, True)) if bound else False
    strays = d.choice(STRAYS, bound) if loose else 0
    shapes: list[Any] = [d.pins.shapes.get("x")]  # of the values. The first link may have to draw its own.
    unread: list[int] = []  # those that a branch has passed over
    for number, (op, place) in enumerate(zip(links, places, strict=True), 1):
        part, wiring = _draw_of_link(d, links, number), wiring_options(links, number)
        source = _source(part, place, number, may_branch=not unread and op.name not in JOINS) if wiring else number - 1
        unread += [number - 1] if source != number - 1 else []
        place = PatternLink() if number == strays else place
        if shapes[source] is not None:
            _pin(part, {}, {"x": shapes[source]})
        elif place.ranks and not _of_another_rank(part, place):
            # A compiler simplifies a matrix of one row or column away before it looks for patterns.
            least = () if d.regime == "empty" or d.model else (2, 2)
            _pin(part, {}, {"x": part.shape("x", place.ranks, 5000, least, later=place.fit is not None)})
        if place.fit and "x" in part.pins.shapes:
            earlier = {name: slot.shape for name, slot in d.slots.items()}
            _pin(part, *place.fit(part, part.pins.shapes["x"], earlier))
        joined = OTHER_FROM in wiring and _join(part, place, shapes, unread)
        op.declaration(part)
        slots = [part.slots[name] for name in op.definition.tensors if name in part.slots]
        d.choices.update({f"{name}_{number}": choice for name, choice in part.choices.items()})
        d.options.update({f"{name}_{number}": value for name, value in part.options.items()})
        for slot in () if joined else slots[number > 1 :]:
            name = slot.name if slot.name == "x" else f"{slot.name}_{number}"
            d.afford(math.prod(slot.shape))
            d.slots[name] = replace(slot, name=name)
        output = output_shapes(op, slots, unwired(part.options))[0]
        d.afford(math.prod(output))
        shapes = [d.slots["x"].shape, *shapes[1:], output]


def _of_another_rank(part: Draw, place: PatternLink) -> bool:
    """As an input may be that the links before this one gave, which shrinking has dropped."""
    earlier = part.replay.get("x")
    return isinstance(earlier, tuple) and len(earlier) not in place.ranks


def _source(part: Draw, place: PatternLink, number: int, *, may_branch: bool) -> int:
    """The value that a link takes as its x."""
    if X_FROM not in part.options and part.narrowing.allows(X_FROM):
        free = (*[None] * 3 * number, *range(number - 1)) if may_branch and not place.ops else (None,)
        part.options[X_FROM] = place.reads["x"] if "x" in place.reads else part.choice(X_FROM, free)
    return _earlier(part, X_FROM, number, number - 1)


def _join(part: Draw, place: PatternLink, shapes: Sequence[Shape], unread: list[int]) -> bool:
    """Whether the second operand is an earlier value, and not a tensor of its own."""
    narrowing = part.narrowing
    if "other" in (*narrowing.present, *part.pins.shapes):
        return False
    if OTHER_FROM not in part.options:
        fitting = [n for n, shape in enumerate(shapes) if broadcast(shape, part.pins.shapes["x"]) is not None]
        free: Sequence[int | None] = [place.reads["other"]] if "other" in place.reads else [None, *fitting]
        allowed = [n for n in (unread or free) if n == 0 or narrowing.allows("other" if n is None else OTHER_FROM)]
        if (value := part.choice(OTHER_FROM, allowed or [0])) is None:
            return False
        part.options[OTHER_FROM] = value
    unread.clear()
    _pin(part, {}, {"other": shapes[_earlier(part, OTHER_FROM, len(shapes), 0)]})
    return True


def _earlier(part: Draw, option: str, number: int, default: int) -> int:
    value = default if part.options.get(option) is None else part.options[option]
    part.require(type(value) is int and 0 <= value < number, f"{option}_{number} must be from 0 to {number - 1}")
    return int(value)


def _pin(part: Draw, options: dict[str, Any], shapes: dict[str, Shape]) -> None:
    """What a user has pinned, or has no parameter for, stays as it is."""
    part.options = {name: value for name, value in options.items() if part.narrowing.allows(name)} | part.options
    part.pins = replace(part.pins, shapes={**shapes, **part.pins.shapes})


def _draw_of_link(d: Draw, links: Sequence[Op], number: int) -> Draw:
    def own(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(of_link(dict.fromkeys(names), number))

    def pick(name: str, count: int) -> int:
        return d.pick(f"{name}_{number}", count)

    whole, defaults = d.narrowing, links[number - 1].definition.options
    narrowing = replace(whole, names=None if whole.names is None else own(whole.names), present=own(whole.present))
    pins = Pins(of_link(d.pins.options, number), of_link(d.pins.shapes, number))
    regime, model = (d.regime, d.model) if number == 1 else ("small", None)
    return Draw(defaults, regime, narrowing, pins, pick, of_link(d.replay, number), model=model)

"""Padding."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from layerdiff.cases.declare.catalogue import Convention, Options, declare
from layerdiff.cases.declare.draw import Draw

from .windows import beyond_torch

MODES = ("pad_reflect", "pad_symmetric", "pad_replicate", "pad_circular")


def widths(d: Draw, others: tuple[int, ...] = ()) -> list[tuple[int, int]]:
    """Draw `pad`, and give its pairs in the order of the axes."""
    drawn = []
    for axis in range(d.choice("padded axes", (1, 2, 3, 4, 5) if d.regime == "high_rank" else (1, 2, 1, 2, 3))):
        sizes = (1, 0, 2, 3, *others)
        if axis == 0:  # where vector instructions copy, and where one element's gradient can be a long sum
            sizes += {"simd": (8, 17), "long": (300, 2100, 300)}.get(d.regime, ())
        drawn += [d.choice(f"width {end} axis {axis}", sizes) for end in ("before", "after")]
    pad = d.option("pad", [tuple(drawn)], required=True)
    return list(zip(pad[::2], pad[1::2], strict=True))[::-1]


def cropped(pair: tuple[int, int]) -> int:
    return sum(-width for width in pair if width < 0)


def copying(d: Draw, least: Callable[[tuple[int, int]], int], others: tuple[int, ...] = (-1, -2)) -> None:
    """`least` gives the shortest axis from which one pass fills a pair of widths."""
    pairs = widths(d, others if d.choice("it may crop", (False, False, True)) else ())
    repeats = beyond_torch(d) and d.choice("wider than the axis", (False, False, False, True))
    leading = (1, 2, 1, 2) + (0, 3) * beyond_torch(d)
    ranks = [len(pairs) + count for count in leading if len(pairs) + count <= max(5, len(pairs) + 1)]
    floors = [max(0 if repeats else least(pair), cropped(pair) + 1) for pair in pairs]
    d.tensor("x", d.shape("x", ranks, 5000, least=floors, any_rank=beyond_torch(d)))


def other_modes(name: str) -> Callable[[Options], Iterable[Convention]]:
    return lambda _: [Convention(op=mode, name=mode) for mode in MODES if mode != name]


@declare(spelled_out=lambda shapes, options: {"value": options["value"] or 0.0})
def pad_constant(d: Draw) -> None:
    pairs = widths(d, others=(-1, -2))
    # The value takes the dtype of x, so integer input gets a whole one.
    d.option("value", (1.0, -3.0) + ((0.1, float("-inf")) if d.regime != "integer" else ()))
    ranks = [len(pairs) + count for count in (0, 1, 2)]
    d.tensor(
        "x", d.shape("x", ranks, 5000, least=[count and count + 1 for count in map(cropped, pairs)], any_rank=True)
    )


@declare(conventions=other_modes("pad_reflect"))
def pad_reflect(d: Draw) -> None:
    copying(d, least=lambda pair: max(pair) + 1)


@declare(conventions=other_modes("pad_symmetric"))
def pad_symmetric(d: Draw) -> None:
    copying(d, least=max, others=())  # no framework crops in this mode


@declare(conventions=other_modes("pad_replicate"))
def pad_replicate(d: Draw) -> None:
    copying(d, least=lambda pair: 1)


@declare(conventions=other_modes("pad_circular"))
def pad_circular(d: Draw) -> None:
    copying(d, least=lambda pair: max(pair) + cropped(pair))

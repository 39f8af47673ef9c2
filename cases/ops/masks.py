"""Masks and lengths, which ops of several families take."""

from __future__ import annotations

from collections.abc import Collection

from layerdiff.cases.declare.draw import Draw, Shape


def keep_mask(d: Draw, name: str, *shapes: Shape) -> None:
    """Now and then give this boolean tensor, in one of these shapes."""
    if d.extras(name):
        d.tensor(name, d.pins.shapes.get(name) or d.choice(f"{name}'s shape", shapes), "keep")


def with_pinned_batch(d: Draw, shape: Shape, *options: str) -> Shape:
    """The shape with a sequence for each length that a user has pinned."""
    pinned = [len(lengths) for name in options if (lengths := d.options.get(name)) is not None]
    return (pinned[0], *shape[1:]) if pinned and not d.pins.shapes else shape


def lengths(d: Draw, name: str, batch: int, longest: int, used: Collection[str]) -> None:
    """The length of each padded sequence: mixed, in order, or all short of the longest."""
    short, half = max(longest - 1, 1), (longest + 1) // 2
    cycles = ((short, longest, 1, half), (longest, half, 1), (half, 1), (short,))
    forms = [tuple(cycle[row % len(cycle)] for row in range(batch)) for cycle in cycles]
    d.extra(name, forms if batch and longest else (), used)

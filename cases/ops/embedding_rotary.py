"""Rotary position embeddings."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import Convention, Options, declare, each
from layerdiff.cases.declare.domains import Domain, between
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.recipes import Recipe

from .normalization import seldom

_WAVE = Recipe("uniform", (-1, 1))
_WITH_EXTREMES = Recipe("uniform", (-1, 1), sprinkle=(0, 1, -1), share=0.5)
WAVES = Domain(_WAVE, lambda random, *_: random.choice((_WAVE, _WAVE, _WITH_EXTREMES)), between(-1, 1))
# Beyond what bfloat16 can count, what float16 can count, and what float16 can hold.
FAR = (1, 300, 7, 2500, 70_000, 1_000_000)


def other_pairing(options: Options) -> list[Convention]:
    return [Convention({"interleaved": not options["interleaved"]}, name="the other pairing of features")]


def _heads(d: Draw) -> tuple[Shape, int]:
    """Declare x, and give its shape and the number of pairs. A user's kernel gets all four axes of attention."""
    shape = d.shape("x", (4, 4, 3, 4, 2) if d.narrowing.names is None else (4,), longest=(1025, 513, 5000, 1025))
    d.require(len(shape) >= 2, "x must have two axes")
    if "x" not in d.pins.shapes:
        shape = (*shape[:-1], max(shape[-1] + shape[-1] % 2, d.options.get("rotary_dim") or 0))
    d.option("interleaved", (True,))
    width = d.option("rotary_dim", [part for part in (2, shape[-1] // 4 * 2, shape[-1]) if 0 < part <= shape[-1]])
    d.tensor("x", shape)
    return shape, (width or shape[-1]) // 2


@declare(constant=("cos", "sin"), domains={"cos": WAVES, "sin": WAVES}, conventions=other_pairing)
def apply_rotary(d: Draw) -> None:
    shape, pairs = _heads(d)
    batched = len(shape) > 2 and d.narrowing.names is None and d.choice("angles for each example", (False, True))
    own = (shape[0], *[1] * (len(shape) - 3), shape[-2], pairs) if batched else (shape[-2], pairs)
    for name in ("cos", "sin"):
        d.tensor(name, d.pins.shapes.get("cos", own), "target")


@declare(conventions=lambda options: [*other_pairing(options), *each("base", 1e4, 5e5, 1e6)])
def rotary_embedding(d: Draw) -> None:
    shape, _ = _heads(d)
    d.option("base", (500_000.0, 1e6, 100.0))
    d.option("offset", FAR)
    d.option("scale", (0.25, 1 / 3))
    if seldom(d, "positions"):
        own = d.choice("the positions' shape", (shape[-2:-1], (shape[0], shape[-2]))[: len(shape) - 1])
        d.tensor("positions", d.pins.shapes.get("positions", own), "index", choices=d.choice("reach", FAR[1:]))

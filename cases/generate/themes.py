"""Fill a signature with values. A theme is one kind of trouble, applied to all of a case's tensors together."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from layerdiff.cases.declare.domains import Domain
from layerdiff.cases.declare.draw import Shape, Slot
from layerdiff.cases.model.case import CONTIGUOUS, LAYOUTS, Case, TensorSpec
from layerdiff.cases.model.dtypes import FLOAT8, INTEGER, PRECISIONS, Precision
from layerdiff.cases.model.recipes import SEEDS, Recipe

from .signature import Signature

UNIT = Recipe("normal", (0, 1))
POSITIVE = Recipe("uniform", (0.5, 1.5))
ONES = Recipe("pick", (1,))
CHANNELS_LAST = ("channels_last", "channels_last_strict")


@dataclass(frozen=True)
class ThemeContext:
    """What a theme may depend on."""

    random: Random
    precision: Precision
    points: tuple[float, ...]  # where the op's branches meet
    axis: int  # along which it reduces


def _size(s: ThemeContext, sizes: tuple[float, ...]) -> float:
    """One of these. float8's range is so short that most of the others would give only zeros, or its largest number."""
    p = s.precision
    held = [size for size in sizes if 4 * p.quantum <= size <= p.largest / 3] if p.stores_only else sizes
    return s.random.choice(held)


def unit(s: ThemeContext) -> Recipe:
    return UNIT


def moderate(s: ThemeContext) -> Recipe:
    return Recipe("normal", (0, s.random.choice((2, 3, 5, 10, 30))))


def large(s: ThemeContext) -> Recipe:
    return Recipe("normal", (0, _size(s, (100, 300, 1000, 2800))))


def small(s: ThemeContext) -> Recipe:
    return Recipe("normal", (0, _size(s, (0.1, 0.01, 3e-3, 1e-3, 1e-4, 1e-6, 1e-8))))


def spread(s: ThemeContext) -> Recipe:
    return Recipe("binades", s.random.choice(((-27, 13), (-6, 13), (-3, 7), (-12, 2))))


def offset(s: ThemeContext) -> Recipe:
    """A large mean with a small spread, which the dtype can still resolve."""
    mean = s.random.choice([m for m in (10, 30, 100, 300, 1000, 9000) if m * s.precision.eps < 0.3] or [4])
    width = s.random.choice([w for w in (1, 1, 0.1, 0.01) if w == 1 or mean * s.precision.eps < 0.01 * w])
    return Recipe("normal", (s.random.choice((mean, mean, -mean)), width))


def one_sign(s: ThemeContext) -> Recipe:
    """Sums of these only grow, which a narrow accumulator cannot follow."""
    scale = s.random.choice((1, 1, 1, -1, 0.01, 20, 200, 6000))
    return Recipe("uniform", (0.5 * scale, 1.5 * scale))


def constant(s: ThemeContext) -> Recipe:
    return Recipe("pick", (s.random.choice((1, 1, 0, 0.1, -3, 100, -1000)),))


def constant_rows(s: ThemeContext) -> Recipe:
    return replace(s.random.choice((unit, moderate, offset))(s), flat=s.axis)


def branch_points(s: ThemeContext) -> Recipe:
    points = (0.0, -0.0, 1, -1, *s.points, *s.points)
    beside = tuple(point * (1 + side * s.precision.eps) for point in s.points if point for side in (-1, 1))
    return Recipe("normal", (0, 2), sprinkle=points + beside, share=s.random.choice((0.5, 0.9)))


def ties(s: ThemeContext) -> Recipe:
    reach = s.random.choice((1, 2, 6))
    return Recipe("integers", (-reach, reach))


def near_ties(s: ThemeContext) -> Recipe:
    centre = s.random.choice((1, -1, 0.001, 50))
    return Recipe("normal", (centre, abs(centre) * s.precision.eps * s.random.choice((2, 16))))


def outliers(s: ThemeContext) -> Recipe:
    """A few elements dominate, as a confident logit does."""
    size = s.random.choice((8, 20, 45, 200, 9000))
    return replace(UNIT, sprinkle=(size, size, -size), share=s.random.choice((0.03, 0.3)))


def exp_overflow(s: ThemeContext) -> Recipe:
    edge = math.log(s.precision.largest) * s.random.choice((1, 1, 0.5))
    return _near(s, round(edge, 1))


def power_overflow(s: ThemeContext) -> Recipe:
    exponent = math.frexp(s.precision.largest)[1]
    return _near(s, 2.0 ** s.random.choice((exponent // 2, exponent // 2, exponent // 3, exponent - 1)))


def _near(s: ThemeContext, edge: float) -> Recipe:
    if s.random.random() < 0.5:
        return Recipe("uniform", (0.7 * edge, 1.3 * edge))
    return replace(UNIT, sprinkle=tuple(sign * edge * k for sign in (1, -1) for k in (0.9, 1.05, 1.4)), share=0.7)


def extreme(s: ThemeContext) -> Recipe:
    top, bottom = min(67, math.frexp(s.precision.largest)[1] - 1), math.frexp(s.precision.tiny)[1]
    return Recipe(
        "binades", s.random.choice(((13 if top > 13 else top // 2, top), (top - 2, top), (bottom - 4, bottom + 4)))
    )


def non_finite(s: ThemeContext) -> Recipe:
    values = s.random.choice(((math.nan,), (math.nan,), (math.inf,), (-math.inf,), (math.inf, -math.inf)))
    return replace(UNIT, sprinkle=values, share=s.random.choice((0.1, 0.3, 0.9)))


def infinity_and_zero(s: ThemeContext) -> Recipe:
    return _meeting(math.inf, s)


def huge_and_zero(s: ThemeContext) -> Recipe:
    """Its square, its exp or the value itself is at the end of the range. Half of them are ordinary."""
    largest = s.precision.largest
    ordinary = (min(9000, largest / 2), round(1.5 * math.log(largest)))
    return _meeting(s.random.choice((*ordinary, largest / 2, 2.0 ** (math.frexp(largest)[1] // 2 + 1))), s)


def _meeting(size: float, s: ThemeContext) -> Recipe:
    """`_met` has the values that the other tensors hold in the same places."""
    return replace(UNIT, sprinkle=(size, -size, 0, 0, size, size, 0), share=0.85)


def _met(recipe: Recipe) -> Recipe:
    """Its other values are spread otherwise, since the same seed would make them equal to the first tensor's."""
    size = recipe.sprinkle[0]
    return replace(recipe, arguments=(0.25, -0.75), sprinkle=(0, 0, size, -size, size, -size, 0))


def masked(s: ThemeContext) -> Recipe:
    base = s.random.choice((UNIT, moderate(s)))
    fill = s.random.choice((-math.inf, -math.inf, -1e9, -s.precision.largest, -s.precision.largest))
    return _masked(base, fill, s.random, s.axis)


def _masked(base: Recipe, fill: float, random: Random, axis: int) -> Recipe:
    """At random, with or without a whole line, or as padding, which hides whole blocks from a tiled kernel."""
    if random.random() < 0.5:
        return replace(base, sprinkle=(fill,), line=axis, padding=random.choice((0.6, 0.9, 0.9, -0.6)))
    return replace(base, sprinkle=(fill,), share=0.3, line=random.choice((None, axis)))


Theme = Callable[[ThemeContext], Recipe]
# Neighbours differ as much as they can, because a signature takes a few in a row.
THEMES: tuple[Theme, ...] = (
    unit, one_sign, offset, branch_points, large, small, huge_and_zero, constant, moderate, exp_overflow, ties,
    non_finite, one_sign, spread, near_ties, outliers, power_overflow, constant_rows, infinity_and_zero, offset,
    extreme,
)  # fmt: skip
MEETING = (infinity_and_zero, huge_and_zero)  # the special values of several tensors meet at one element
LONG_THEMES: tuple[Theme, ...] = (one_sign, constant, unit, offset, small, one_sign, constant, ties, large, moderate)
ROTATION = len(THEMES) + 3  # turns in which every theme comes, the masks included


def theme_of(signature: Signature, turn: int) -> Theme:
    op, first = signature.request.op, signature.slots[0]
    themes = LONG_THEMES if signature.request.regime == "long" else THEMES
    if first.name in op.logits or op.ties:  # -inf also masks an element from a maximum
        themes = (*themes[:3], masked, *themes[3:9], masked, *themes[9:], masked)
    return themes[turn % len(themes)]


def dress(signature: Signature, turn: int, seed: int) -> Case:
    """A case of this signature. Successive turns take the themes in rotation."""
    op, first = signature.request.op, signature.slots[0]
    random, theme = Random(seed), theme_of(signature, turn)
    setting = ThemeContext(random, signature.precision, op.branch_points(signature.options), first.axis)
    recipe = leading = theme(setting)
    memory = random.random()
    # A model that is converted to channels-last has all its tensors so, and then gets kernels of its own.
    allowed = LAYOUTS if memory < 0.45 else [CHANNELS_LAST[memory > 0.9]] if memory > 0.85 else []
    allowed = [] if signature.request.narrowing.contiguous else allowed

    def spec(shape: Shape, dtype: str, recipe: Recipe) -> TensorSpec:
        layouts = [name for name in allowed if len(shape) >= LAYOUTS[name]] or [CONTIGUOUS]
        own = random.randrange(SEEDS)
        # With one seed, tensors of one shape have their special values in the same places.
        aligned = theme in MEETING and len(recipe.sprinkle) == len(leading.sprinkle)
        return TensorSpec(shape, dtype, recipe.seeded(seed % SEEDS if aligned else own), random.choice(layouts))

    tensors: dict[str, TensorSpec] = {}
    domains = signature.domains
    leader = next((slot for slot in signature.slots if slot.role == "data" and slot.name not in domains), None)
    for slot in signature.slots:
        dtype = signature.dtypes[slot.name]
        if dtype == INTEGER and slot.name not in op.shown:
            own = Recipe("integers", random.choice(((-3, 3), (0, 9), (-100, 100))))
        elif domain := domains.get(slot.name):
            precision = PRECISIONS.get(dtype, signature.precision)
            own = domain.tame if theme is unit else domain.draw(random, precision, slot.shape)
            if theme is masked and domain.sparse and slot is not first and random.random() < 0.7:
                own = domain.sparse
            elif theme in MEETING:
                own = _at_its_ends(domain, precision, slot.shape) or own
        else:
            own = recipe if slot is leader else _companion(slot, theme, recipe, setting)
        tensors[slot.name] = spec(slot.shape, dtype, own)
        if slot.name in domains and dtype in FLOAT8:
            tensors[slot.name] = _inside(tensors[slot.name], domains[slot.name])
        if tensors[slot.name].layout == "broadcast" and slot.name in (*op.writable(signature.options), *domains):
            tensors[slot.name] = replace(tensors[slot.name], layout=CONTIGUOUS)  # its rows must be free to differ
    cotangents = [
        None if shape is None else spec(shape, signature.precision.name, _cotangent(theme, random))
        for shape in signature.cotangents
    ]
    tangents = {
        name: spec(tensors[name].shape, tensors[name].dtype, _cotangent(theme, random))
        for name in signature.differentiate
        if signature.derivative
    }
    return signature.case(tensors, tuple(cotangents), tangents)


def _inside(spec: TensorSpec, domain: Domain) -> TensorSpec:
    """Rounding to so few digits often takes a value out of its domain, as it takes a probability to 0 or 1."""
    plain = (domain.tame, Recipe("uniform", (0.25, 0.75)), Recipe("normal", (0, 2**-4)))
    others = (replace(spec, recipe=recipe.seeded(spec.recipe.seed)) for recipe in plain)
    inside = (
        one for one in (spec, *others) if domain.holds(replace(one, layout=CONTIGUOUS).values(), PRECISIONS[one.dtype])
    )
    return next(inside, spec)


def _at_its_ends(domain: Domain, precision: Precision, shape: Shape) -> Recipe | None:
    """With many zeros and ones, if the domain has those."""
    if domain.sparse or domain.tame.total is not None or domain.tame.kind != "uniform":
        return domain.sparse
    ends = tuple(end for end in (0, 0, 1) if domain.holds(np.full(shape, float(end)), precision))
    return replace(domain.tame, sprinkle=ends, share=0.7) if 0 in ends else None


def _companion(slot: Slot, theme: Theme, recipe: Recipe, s: ThemeContext) -> Recipe:
    """For a tensor other than the first. Mostly special values stay in the first, where their effect is clear."""
    random = s.random
    if theme in MEETING and slot.role in ("data", "target", "mean", "weight", "bias"):
        return _met(recipe) if random.random() < 0.6 else replace(UNIT, sprinkle=(0,), share=0.7)
    if theme in MEETING and slot.role in ("variance", "share"):
        return Recipe("uniform", (0.1, 2), sprinkle=(0,), share=0.6)
    if theme in (non_finite, masked):
        recipe = UNIT
    accumulating = theme in (one_sign, constant)
    match slot.role:
        case "data" | "target" | "mean":
            return random.choice((recipe, recipe, POSITIVE if accumulating else UNIT))
        case "weight" | "bias":
            fan_in = max(math.prod(slot.shape[1:]), 1)
            usual = Recipe("normal", (0, 2.0 ** -(fan_in.bit_length() // 2)))
            if accumulating:
                return random.choice((POSITIVE, ONES, usual))  # the roundings of equal terms all go one way
            return random.choice((usual, usual, UNIT, replace(UNIT, sprinkle=(0,), share=0.3)))
        case "variance":
            scale = random.choice((1, 1, 1e-3, 1e-6, 100))
            return Recipe("uniform", (0.1 * scale, 2 * scale), sprinkle=(0,), share=random.choice((0, 0, 0.3)))
        case "share":
            return Recipe("uniform", (0.1, 2), sprinkle=(0,), share=random.choice((0, 0, 0.2)))
        case "index":
            indices = Recipe("integers", (0, random.choice((slot.choices, slot.choices, min(2, slot.choices))) - 1))
            return indices if slot.special is None else replace(indices, sprinkle=(slot.special,), share=0.3)
        case "keep":
            return _masked(ONES, 0, random, -1)
        case "penalty":
            return random.choice((UNIT, masked(replace(s, axis=-1)), masked(replace(s, axis=-1))))


def _cotangent(theme: Theme, random: Random) -> Recipe:
    if theme in (one_sign, constant):
        return random.choice((POSITIVE, POSITIVE, ONES, UNIT))
    sparse = replace(UNIT, sprinkle=(0,), share=0.7)
    if theme in MEETING:
        return random.choice((UNIT, sparse))
    return random.choice(
        (UNIT, UNIT, UNIT, UNIT, POSITIVE, sparse, Recipe("normal", (0, 1e-3)), Recipe("normal", (0, 8)))
    )

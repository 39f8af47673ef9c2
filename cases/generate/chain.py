"""Chains: two to four ops in a row, as one op named `a>b`. Each link takes the first output of the one before.

The first tensor is `x`. Every other tensor and option ends in the number of its link: `weight_1`, `dim_2`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from random import Random
from typing import Any

import numpy as np

from layerdiff.cases.declare.catalogue import OPS, Item, Op, Options, Tensors
from layerdiff.cases.declare.draw import Discard, Draw, Pins, Shape, T
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import SINGLE, Precision, Values, round_to
from layerdiff.reference.arrays import namespace
from layerdiff.reference.definition import Definition, Function, Result

from .signature import Request, Signature, output_shapes
from .strategies import stable_seed, stream

JOIN = ">"
FAMILY = "chain"
LENGTHS = (2, 3, 4)
FITTING = 4  # of a drawn chain's first 24 signatures, so many must be valid


def why_unchainable(op: Op) -> str:
    if "x" not in op.definition.tensors or "x" in op.definition.indices:
        return "does not take a float tensor x"
    if callable(op.domains) or "x" in op.domains:
        return "cannot take just any values"
    if op.chance:
        return "is random"
    return "has results with no single right value" if op.undefined or op.unresolved else ""


@cache
def chain(names: tuple[str, ...]) -> Op:
    """The op of these links. One link is its own op."""
    links = tuple(OPS[name] for name in names)
    if len(links) == 1:
        return links[0]
    tensors = _numbered({k: v for k, v in op.definition.tensors.items() if k != "x"} for op in links)
    definition = Definition(
        partial(_composed, links, [op.definition.function for op in links]),
        {"x": True, **tensors},
        _numbered(op.definition.options for op in links),
        tuple(_numbered(dict.fromkeys(op.definition.indices) for op in links)),
    )
    algorithms = [op.standard or (op.definition.function,) for op in links]
    mixes = ([own[turn % len(own)] for own in algorithms] for turn in range(max(len(op.standard) for op in links)))

    def rewrites(options: Options) -> Iterable[str]:
        return _numbered(dict.fromkeys(op.writable(of_link(options, n))) for n, op in enumerate(links, 1))

    return Op(
        JOIN.join(names),
        FAMILY,
        definition,
        partial(_declare, links),
        standard=tuple(partial(_composed, links, mix) for mix in mixes),
        rewrites=rewrites,
        constant=tuple(_numbered(dict.fromkeys(op.constant) for op in links)),
        logits=tuple(name for name in links[0].logits if name == "x"),
        domains=_numbered(op.domains_of(dict.fromkeys(op.definition.tensors, ()), {}) for op in links),
        points=lambda options: links[0].branch_points(of_link(options, 1)),
        unresolved=partial(_past_kinks, links),
        composite=True,
        links=links,
    )


def drawn_chains(ops: Sequence[Op], count: int, seed: int) -> list[Op]:
    """Chains of these ops whose shapes can fit. A family weighs less than its size, or activations would crowd."""
    families: dict[str, list[str]] = {}
    for op in ops:
        if not op.links and not why_unchainable(op):
            families.setdefault(op.family, []).append(op.name)
    inner = [names for family, names in families.items() if family not in ("loss", "distance")]
    random, found = Random(stable_seed(seed, FAMILY)), dict[str, Op]()
    for _ in range(20 * count if inner else 0):
        if len(found) == count:
            break
        pools = [inner] * (LENGTHS[len(found) % len(LENGTHS)] - 1) + [list(families.values())]
        picked = (random.choices(pool, [math.sqrt(len(names)) for names in pool])[0] for pool in pools)
        candidate = chain(tuple(map(random.choice, picked)))
        signatures = itertools.islice(stream(Request(candidate, SINGLE.name), seed), 24)
        if sum(isinstance(signature, Signature) for signature in signatures) >= FITTING:
            found[candidate.name] = candidate
    return list(found.values())


def of_link(named: Mapping[str, T], number: int) -> dict[str, T]:
    """The entries of one link, under its op's own names."""
    suffix = f"_{number}"
    return {name.removesuffix(suffix): value for name, value in named.items() if name.endswith(suffix)}


def only(named: Mapping[str, T], numbers: Sequence[int]) -> dict[str, T]:
    """The entries of these links, as the chain of those alone names them."""
    parts = [of_link(named, number) for number in numbers]
    return parts[0] if len(parts) == 1 else _numbered(parts)


def signature_of_part(whole: Signature, numbers: Sequence[int], op: Op, case: Case) -> Signature | None:
    """A signature from which a case of some links of a chain can shrink."""
    own = {name: choice for name, choice in whole.choices.items() if name in ("placement", "the compute dtype")}
    shape = {"x" if len(numbers) == 1 else "x_1": case.tensors["x"].shape}
    request = replace(whole.request, op=op, dtype=case.tensors["x"].dtype)
    try:
        return replace(whole, request=request, pins=Pins()).with_choices(own | only(whole.choices, numbers) | shape)
    except Discard:
        return None


def _numbered(parts: Iterable[Mapping[str, T]]) -> dict[str, T]:
    return {f"{name}_{number}": value for number, part in enumerate(parts, 1) for name, value in part.items()}


def _past_kinks(links: Sequence[Op], tensors: Tensors, options: Options, precision: Precision) -> dict[Item, Values]:
    """The gradients that pass through a kink or a tie of some link. A NaN put there shows which they are."""

    def marking(op: Op, **given: Any) -> Result:
        y, pullback = op.definition.function(**given)
        x, own = round_to(given["x"], precision.name), {k: given[k] for k in op.definition.options}
        x = np.where(np.abs(x) < precision.tiny, 0, x).astype(float)
        unsure = np.zeros(x.shape, bool)
        for kink in op.kinks_of(own):
            unsure |= np.abs(x - kink) <= 4 * precision.eps * abs(kink)
        if op.ties:
            ties = op.ties({"x": x}, own, np.ones(np.shape(y)))
            unsure |= ties.low != ties.high

        def marked(dy: Any) -> tuple[Any, ...]:
            dx, *others = pullback(dy)
            return np.where(unsure, np.nan, dx), *others

        return y, marked

    if not any(op.kinks or op.ties for op in links):
        return {}
    with np.errstate(all="ignore"):
        y, pullback = _composed(links, [partial(marking, op) for op in links], **tensors, **options)
        gradients = zip(
            chain(tuple(op.name for op in links)).definition.tensors, pullback(np.ones_like(y)), strict=True
        )
    return {name: np.isnan(dx) for name, dx in gradients if dx is not None}


def _composed(links: Sequence[Op], functions: Sequence[Function], x: Any, **named: Any) -> Result:
    passes = []
    for number, (op, function) in enumerate(zip(links, functions, strict=True), 1):
        y, pullback = function(
            **{**dict.fromkeys(op.definition.tensors), **op.complete(of_link(named, number)), "x": x}
        )
        x, *unused = y if isinstance(y, tuple) else (y,)
        passes.append((pullback, [namespace(part).zeros(part.shape) for part in unused]))

    def chained(dy: Any) -> tuple[Any, ...]:
        gradients: list[Any] = []
        for op, (pullback, zeros) in zip(reversed(links), reversed(passes), strict=True):
            dy, *own = pullback((dy, *zeros) if zeros else dy)
            gradients = [*own, *[None] * (len(op.definition.tensors) - 1 - len(own)), *gradients]
        return dy, *gradients

    return x, chained


def _declare(links: Sequence[Op], d: Draw) -> None:
    shape: Shape | None = d.pins.shapes.get("x")
    for number, op in enumerate(links, 1):
        part = _draw_of_link(d, op, number, shape)
        op.declaration(part)
        slots = [part.slots[name] for name in op.definition.tensors if name in part.slots]
        d.choices.update({f"{name}_{number}": choice for name, choice in part.choices.items()})
        d.options.update({f"{name}_{number}": value for name, value in part.options.items()})
        for slot in slots[number > 1 :]:
            name = slot.name if slot.name == "x" else f"{slot.name}_{number}"
            d.afford(math.prod(slot.shape))
            d.slots[name] = replace(slot, name=name)
        shape = output_shapes(op, slots, part.options)[0]
        d.afford(math.prod(shape))


def _draw_of_link(d: Draw, op: Op, number: int, shape: Shape | None) -> Draw:
    def own(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(of_link(dict.fromkeys(names), number))

    whole = d.narrowing
    narrowing = replace(whole, names=None if whole.names is None else own(whole.names), present=own(whole.present))
    pins = Pins(
        of_link(d.pins.options, number), of_link(d.pins.shapes, number) | ({} if shape is None else {"x": shape})
    )
    regime, model = (d.regime, d.model) if number == 1 else ("small", None)

    def pick(name: str, count: int) -> int:
        return d.pick(f"{name}_{number}", count)

    return Draw(op.definition.options, regime, narrowing, pins, pick, of_link(d.replay, number), model=model)

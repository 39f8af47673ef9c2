"""Chains: two to four ops in a row, as one op named `a>b`. Each link takes the first output of the one before.

The first tensor is `x`. Every other tensor and option ends in the number of its link: `weight_1`, `dim_2`.
A graph is a chain that has wiring among its links, and whose links may read earlier values: see `chain_wiring`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from layerdiff.cases.declare.catalogue import OPS, Item, Op, Options, Tensors
from layerdiff.cases.declare.draw import Discard, Pins
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import Precision, Values, round_to
from layerdiff.reference.arrays import namespace
from layerdiff.reference.definition import Definition, Function, Result

from .chain_draws import declare_links
from .chain_patterns import PatternLink, places_of
from .chain_wiring import OTHER_FROM, is_graph, numbered, of_link, only, reads_of, unwired, wiring_options
from .signature import Signature

JOIN = ">"
CHAIN, GRAPH = "chain", "graph"  # their families
LENGTHS = (2, 3, 4)
LONGEST_GRAPH = 8


def why_unchainable(op: Op) -> str:
    if "x" not in op.definition.tensors or "x" in op.definition.indices:
        return "does not take a float tensor x"
    if callable(op.domains) or "x" in op.domains:
        return "cannot take just any values"
    if "x" in op.constant:
        return "has no gradient"
    if op.chance:
        return "is random"
    return "has results with no single right value" if op.undefined or op.unresolved else ""


@cache
def chain(names: tuple[str, ...]) -> Op:
    """The op of these links. One link is its own op."""
    links = tuple(OPS[name] for name in names)
    if len(links) == 1:
        return links[0]
    graph, wirings = is_graph(links), [wiring_options(links, number) for number in range(1, len(links) + 1)]
    tensors = numbered(
        {name: required and OTHER_FROM not in wiring for name, required in op.definition.tensors.items() if name != "x"}
        for op, wiring in zip(links, wirings, strict=True)
    )
    definition = Definition(
        partial(_composed, links, [op.definition.function for op in links]),
        {"x": True, **tensors},
        numbered(op.definition.options | wiring for op, wiring in zip(links, wirings, strict=True)),
        tuple(numbered(dict.fromkeys(op.definition.indices) for op in links)),
    )
    algorithms = [op.standard or (op.definition.function,) for op in links]
    mixes = ([own[turn % len(own)] for own in algorithms] for turn in range(max(len(op.standard) for op in links)))

    def rewrites(options: Options) -> Iterable[str]:
        return numbered(dict.fromkeys(op.writable(of_link(options, n))) for n, op in enumerate(links, 1))

    return Op(
        JOIN.join(names),
        GRAPH if graph else CHAIN,
        definition,
        partial(declare_links, links, places_of(names) if graph else [PatternLink()] * len(links)),
        standard=tuple(partial(_composed, links, mix) for mix in mixes),
        rewrites=rewrites,
        constant=tuple(numbered(dict.fromkeys(op.constant) for op in links)),
        unquantized=tuple(numbered(dict.fromkeys(op.unquantized) for op in links)),
        logits=tuple(name for name in links[0].logits if name == "x"),
        domains=numbered(op.domains_of(dict.fromkeys(op.definition.tensors, ()), {}) for op in links),
        points=lambda options: links[0].branch_points(of_link(options, 1)),
        unresolved=partial(_past_kinks, links),
        composite=True,
        links=links,
    )


def signature_of_part(whole: Signature, numbers: Sequence[int], op: Op, case: Case) -> Signature | None:
    """A signature from which a case of some links of a chain can shrink."""
    own = {name: choice for name, choice in whole.choices.items() if name in ("placement", "the compute dtype")}
    shape = {"x" if len(numbers) == 1 else "x_1": case.tensors["x"].shape}
    request = replace(whole.request, op=op, dtype=case.tensors["x"].dtype)
    choices, wanted = own | only(whole.choices, numbers) | shape, op.complete(case.options)
    try:
        part = replace(whole, request=request, pins=Pins()).with_choices(choices)
        # Fewer links may follow another pattern, or none, and so lose what the graph's own had fixed.
        lost = {name: wanted[name] for name, value in op.complete(part.options).items() if value != wanted[name]}
        return replace(part, pins=Pins(lost)).with_choices(choices) if lost else part
    except Discard:
        return None


def _past_kinks(links: Sequence[Op], tensors: Tensors, options: Options, precision: Precision) -> dict[Item, Values]:
    """The gradients that pass through a kink or a tie of some link. A NaN put there shows which they are."""

    def marking(op: Op, **given: Any) -> Result:
        y, pullback = op.definition.function(**given)
        x, own = round_to(given["x"], precision.name), {k: given[k] for k in op.definition.options}
        x = np.where(np.abs(x) < precision.flushed, 0, x).astype(float)
        unsure = np.zeros(x.shape, bool)
        for kink in op.kinks_of(own):
            unsure |= np.abs(x - kink) <= precision.near * abs(kink)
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
    values, passes, reads = [x], [], reads_of(links, named)
    for number, (op, function, read) in enumerate(zip(links, functions, reads, strict=True), 1):
        own = op.complete(unwired(of_link(named, number))) | {name: values[n] for name, n in read.items()}
        y, pullback = function(**{**dict.fromkeys(op.definition.tensors), **own})
        first, *unused = y if isinstance(y, tuple) else (y,)
        values.append(first)
        passes.append((pullback, [namespace(part).zeros(part.shape) for part in unused]))

    def chained(dy: Any) -> tuple[Any, ...]:
        gradients: list[Any] = []
        cotangents = {len(links): dy}
        for number in range(len(links), 0, -1):
            (pullback, zeros), dy = passes[number - 1], cotangents.pop(number)
            names = links[number - 1].definition.tensors
            own = dict(zip(names, pullback((dy, *zeros) if zeros else dy), strict=False))
            for name, n in reads[number - 1].items():
                cotangents[n] = cotangents[n] + own.pop(name) if n in cotangents else own.pop(name)
            gradients[:0] = (own.get(name) for name in names if name != "x")
        return cotangents[0], *gradients

    return values[-1], chained

"""What it means that a stretch does not match within typical rounding: a difference, or rounding after all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.judge.grading import LOST_DIGITS

from .closeness import ALIKE, OUTLIER, rms
from .formulas import AsSeen
from .graph import Node
from .port import Match
from .probes.search import explain
from .probes.weights import missing
from .stretch import Explanation, Stretch


@dataclass(frozen=True)
class Element:
    index: tuple[int, ...]
    got: float
    want: float
    bound: float


@dataclass(frozen=True)
class Ruling:
    stretch: Stretch
    node: Node  # that is named
    match: Match
    differs: bool = False
    explanation: Explanation | None = None
    worst: Element | None = None
    others: tuple[Node, ...] = ()  # in which it may lie as well, if no probe has located it
    draws: str = ""  # "original" or "port", if it draws random numbers here that no probe could take over
    unjudged: str = ""  # why
    minor: bool = False  # it does no harm, or rounding can explain it though that is far from typical

    @property
    def got(self) -> Values:
        return self.match.read()


def judged(stretch: Stretch, suspects: Sequence[Node], earlier: Sequence[Ruling], worst: Precision) -> Ruling:
    """`suspects` are the stretch's nodes that no other match accounts for."""
    estimate, got = stretch.estimate, stretch.got
    rounding = Ruling(stretch, stretch.nodes[-1], stretch.match)
    if first := next((one for one in earlier if one.differs and one.node in stretch.nodes), None):
        return replace(rounding, unjudged=f"it follows from the difference in {first.node.layer.name or 'the model'}")
    if drawing := next((one for one in stretch.nodes if one.layer.random and isinstance(one.formula, AsSeen)), None):
        if stretch.key < 0 or any(step.random or step.opaque for step in stretch.port_steps):
            return replace(rounding, unjudged="it depends on random numbers")
        element = _worst(stretch, got, OUTLIER * estimate.spread)
        return Ruling(stretch, drawing, stretch.match, differs=True, worst=element, draws="original")
    spreads = rms(np.nan_to_num(estimate.errors(got) / estimate.spread, nan=np.inf, posinf=np.inf))
    # With so small an error on the whole, no probe could be told from rounding.
    bound = stretch.bound(worst) if spreads <= 2 else None
    if bound is not None and stretch.apart <= ALIKE and (estimate.errors(got) <= bound).all():
        return rounding
    if stretch.past_its_inputs():
        return rounding
    if verdict := probed(stretch, earlier, sure=True):
        return verdict
    bound = stretch.bound(worst) if bound is None else bound
    if (estimate.errors(got) <= bound).all():
        # In 16 bits the bound of a long sum is as large as the sum, and then says nothing.
        if stretch.key < 0 or not (stretch.apart > ALIKE or (spreads > LOST_DIGITS and worst.narrow)):
            return replace(rounding, minor=spreads > LOST_DIGITS, worst=_worst(stretch, got, bound))
        bound = np.minimum(bound, OUTLIER * estimate.spread)
    working = [node for node in suspects if node.computes or any(map(stretch.graph.is_weight, node.inputs))]
    node = _likeliest(stretch, working or list(suspects))
    draws = stretch.key >= 0 and any(step.random for step in stretch.port_steps)
    others = tuple(other for other in working if other.layer.name != node.layer.name)
    element = _worst(stretch, got, bound)
    return Ruling(stretch, node, stretch.match, differs=True, worst=element, others=others, draws="port" * draws)


def probed(stretch: Stretch, earlier: Sequence[Ruling], *, sure: bool = False) -> Ruling | None:
    """`sure` says that the stretch's match is its partner, and no guess."""
    if stretch.estimate.excess(stretch.got) <= 1 and (stretch.apart <= ALIKE or stretch.key < 0):
        return None
    reasons = [one.explanation.reason for one in earlier if one.explanation]
    if not (found := explain(stretch, reasons, sure=sure)):
        return None
    explanation, got = found
    match = replace(stretch.match, read=stretch.graph.trace.shelf.keep(got))
    if stretch.key >= 0 and got is not stretch.got:
        views = stretch.port.in_each_layout(match.number, got.shape)
        match = next(view for view in views if np.array_equal(view.read(), got, equal_nan=True))
    for one in earlier:  # a tied weight is one difference, wherever it is read
        if one.explanation and explanation.weights and set(explanation.weights) <= set(one.explanation.weights):
            return Ruling(stretch, explanation.node, match, unjudged=f"it shares a weight with {one.node.layer.name}")
    worst = _worst(stretch, got, OUTLIER * stretch.estimate.spread)
    minor = explanation.harmless and bool(np.isfinite(got).all())  # a NaN would spread
    return Ruling(stretch, explanation.node, match, not minor, explanation, worst, minor=minor)


def _likeliest(stretch: Stretch, nodes: list[Node]) -> Node:
    """The first whose result the port has nearly, or whose weights it lacks. Else the first of many, or the last."""
    graph, partners = stretch.graph, stretch.partners
    absent = set(missing(stretch)) if stretch.key >= 0 else set()
    for node in nodes:
        keys = (key for key in node.outputs if key not in graph.anchors and partners.wanted(key) and graph.has(key))
        near = any(key != stretch.key and partners.related(key, graph.stored(key)) for key in keys)
        if near or not absent.isdisjoint(node.inputs):
            return node
    return nodes[0] if len(nodes) > 3 else nodes[-1]


def _worst(stretch: Stretch, got: Values, bound: Values) -> Element:
    errors = stretch.estimate.errors(got)
    flat = int(np.argmax(np.where(np.isinf(errors), np.inf, errors / bound)))
    shown = (float(x.flat[flat]) for x in (got, stretch.estimate.want, bound))
    node = stretch.nodes[-1]
    index = () if stretch.key in node.samples else tuple(map(int, np.unravel_index(flat, got.shape)))
    return Element(index, *shown)

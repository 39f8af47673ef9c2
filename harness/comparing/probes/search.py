"""Try the probes on a stretch until one makes it match."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from layerdiff.cases.model.dtypes import Values

from ..stretch import Explanation, Stretch
from . import functions, gradients, inputs, loading, masks, modes, weights, windows

BUDGET = 10**9  # for each kind of probe, in the units of `Formula.cost`: a few seconds
FEWEST_RUNS = 12  # that it gets whatever they cost


class ReasonProbe(NamedTuple):
    tries: Callable[[Stretch], Iterator[Explanation]]
    reasons: tuple[str, ...] = ()  # once one of these is found, it goes first
    needs_partner: bool = False  # whether it could also fit a value on the way to the partner
    share: int = 1  # of the budget


# The particular come before the general: a wrong eps can also be written as a wrong weight.
FORWARD = (
    ReasonProbe(functions.eps, ("eps",)),
    ReasonProbe(functions.tanh_form, ("tanh form",)),
    ReasonProbe(modes.dropout, ("training mode",)),
    ReasonProbe(modes.statistics, ("training mode",)),
    ReasonProbe(windows.padding, ("padding",)),
    ReasonProbe(masks.attention, ("mask",)),
    ReasonProbe(weights.transposed, ("transposed weight",)),
    ReasonProbe(inputs.in_the_ports_order),
    ReasonProbe(loading.from_the_port, share=4),
    ReasonProbe(weights.in_other_blocks, share=4),
    ReasonProbe(weights.reordered),
    ReasonProbe(functions.activation, ("activation",)),
    ReasonProbe(functions.factor, needs_partner=True),
    ReasonProbe(weights.left_as_made, needs_partner=True),
    ReasonProbe(inputs.goes_on, needs_partner=True),
    ReasonProbe(inputs.replaced, needs_partner=True),
    ReasonProbe(windows.border, needs_partner=True),
    ReasonProbe(masks.padded_positions),
)
BACKWARD = (ReasonProbe(gradients.cut), ReasonProbe(functions.factor))


def explain(stretch: Stretch, earlier: Sequence[str], *, sure: bool) -> tuple[Explanation, Values] | None:
    """With the port's value in the layout that matches. `earlier` are the reasons that this port has shown so far."""
    probes = [probe for probe in (BACKWARD if stretch.key < 0 else FORWARD) if sure or not probe.needs_partner]
    for probe in sorted(probes, key=lambda probe: not set(probe.reasons) & set(earlier[-1:])):
        stretch.allow(max(BUDGET * probe.share, FEWEST_RUNS * stretch.cost) // (1 if sure else 4))
        for explanation in probe.tries(stretch):
            if (got := stretch.bears_out(explanation)) is not None:
                return explanation, got
            if stretch.exhausted:
                break
    return None

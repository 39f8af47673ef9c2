"""What a fault needs of the way in which it is called: its kind, and a map's axis and length or an output's layout."""

from __future__ import annotations

from dataclasses import replace

from layerdiff.cases.model.ways import LAYOUTS_OF_OUT, MAPS, SUMS, Way
from layerdiff.reports.model.trigger import Condition

from .facts import LAYOUT_OF_OUT, MAPPED_AXIS, MAPPED_LENGTH
from .structure import Needs


def of_way(needs: Needs) -> None:
    """For a fault that a plain call does not have."""

    def without(detail: str, condition: Condition) -> bool:
        """Whether the fault needs the detail."""
        way = Way.of(needs.case.way)
        if detail not in way.details or needs.adopts(other := replace(needs.case, way=str(way.without(detail)))):
            return False
        needs.add(condition, proven=needs.prober.shows(other) is False)
        return True

    way = Way.of(needs.case.way)
    needs.add(Condition("call", (way.kind,)))
    without("layout", Condition(LAYOUT_OF_OUT, (way.layout,)))
    without("axis", Condition(MAPPED_AXIS, (str(way.axis),)))
    if way.slices < Way.slices:
        without("slices", Condition(MAPPED_LENGTH, most=way.slices))
    elif without("slices", Condition(MAPPED_LENGTH, least=way.slices)):
        # Shrinking has found the length before this one right, which is half as long.
        shorter = replace(Way.of(needs.case.way), slices=way.slices - 1)
        if needs.prober.shows(replace(needs.case, way=str(shorter))):
            needs.add(Condition(MAPPED_LENGTH, least=way.slices // 2 + 2))


def in_like_ways(needs: Needs) -> None:
    """Other maps and layouts. Those that fail too widen their condition."""
    case, way = needs.case, Way.of(needs.case.way)
    if "call" not in needs.proven:
        return
    kinds = [kind for kind in MAPS if way.kind in MAPS and not (kind == SUMS and case.differentiate)]
    others = [replace(way, kind=kind) for kind in kinds]
    others += [replace(way, axis=axis) for axis in (1, 2, -1) if MAPPED_AXIS in needs.proven and way.kind != SUMS]
    others += [replace(way, layout=name) for name in LAYOUTS_OF_OUT if LAYOUT_OF_OUT in needs.proven]
    for other in others:
        needs.prober.shows(replace(case, way=str(other)))

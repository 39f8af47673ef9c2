"""Which of the port's values may be the partner of one of the original's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from layerdiff.cases.model.dtypes import Values

from .closeness import ALIKE, MASKED, RELATED, Estimate
from .graph import LayerGraph
from .port import Match, Port

NEXT, EARLIER, LOOKED_AT = 6, 2, 32  # how many of the port's values are guessed at, and how many are measured
LAYOUTS = 3  # that are guessed for each
FEWEST = 8  # elements that are evidence


class Partners:
    """Forward, any value of the port may be one. An output, a gradient and a given pair have theirs named."""

    def __init__(self, graph: LayerGraph, port: Port) -> None:
        self.graph, self.port = graph, port
        self.named: dict[int, Callable[[], list[Match]]] = {}
        self.required: set[int] = set()  # what must match, however later values come out

    def wanted(self, key: int) -> bool:
        searched = key >= 0 and self.graph.is_float(key)
        return (key in self.named or searched) and 0 not in self.graph.shapes[key]

    def find(self, key: int, estimate: Estimate, after: int = -1) -> Match | None:
        if key not in self.named:
            return self.port.find(estimate, after)
        for _, match in self._named(key, estimate)[:1]:
            got = match.read()
            # A true gradient may be zero, and so all noise.
            if estimate.excess(got) <= 1 and (estimate.apart(got) <= ALIKE or (key < 0 and key in self.required)):
                return match
        return None

    def find_in_use(self, key: int, estimate: Estimate) -> Match | None:
        """One that differs only where nothing depends on it, as at padded positions. Those keep the original's."""
        read = self.graph.trace.cotangents.get(key) if key >= 0 and key not in self.named else None
        if read is None or (used := read() != 0).all() or used.sum() < FEWEST:
            return None
        if (estimate.want <= MASKED).any():  # or the logits before a mask would pass for those after it
            return None
        part = replace(estimate, want=np.where(used, estimate.want, 0))
        for number in self._next(key)[0][:NEXT]:
            flat = part.telling[used.reshape(-1)[part.telling]]
            got, want = self.port.trace.values[number].read().reshape(-1), part.want.reshape(-1)[flat]
            ways = self.port.in_each_layout(number, used.shape)
            match = min(ways, key=lambda way: np.nan_to_num(np.abs(got[way.layout.positions(flat)] - want).sum()))
            mixed = np.where(used, match.read(), estimate.want)
            in_use = Estimate(estimate.want[used], estimate.spread[used])
            if in_use.excess(mixed[used]) <= 1 and in_use.apart(mixed[used]) <= ALIKE:
                return replace(match, read=self.graph.trace.shelf.keep(mixed))
        return None

    def related(self, key: int, estimate: Estimate) -> list[Match]:
        """Those that are plainly near it, the nearest first."""
        if key in self.named:
            return [match for distance, match in self._named(key, estimate)[:1] if distance <= RELATED]
        later, earlier, own = self._next(key)
        nearest = self.port.nearest(estimate, later[:LOOKED_AT] + earlier[:NEXT] + own)
        return [match for distance, match in nearest[:3] if distance <= RELATED]

    def guesses(self, key: int, estimate: Estimate) -> list[Match]:
        """The related ones, and then the port's next values of the right size, in their likely layouts."""
        if key in self.named:
            nearest = self._named(key, estimate)
            return [nearest[0][1]] if nearest and nearest[0][0] <= RELATED else self.named[key]()[:LAYOUTS]
        found = self.related(key, estimate)
        later, earlier, own = self._next(key)
        anchors = self.graph.anchors_of(self.graph.cone(key))
        usual = {self.graph.anchors[anchor].layout.order for anchor in anchors}
        for number in later[:NEXT] + earlier[:EARLIER] + own:
            if all(match.number != number for match in found):
                ways = self.port.in_each_layout(number, estimate.want.shape)
                found += sorted(ways, key=lambda match: match.layout.order not in usual)[:LAYOUTS]
        return found

    def views(self, key: int, match: Match) -> list[Values]:
        """The same value in the other layouts too, since one that differs does not show its own."""
        others = self.port.in_each_layout(match.number, match.layout.shape) if key >= 0 else []
        return [match.read(), *(other.read() for other in others[: 2 * LAYOUTS] if other.layout != match.layout)]

    def _named(self, key: int, estimate: Estimate) -> list[tuple[float, Match]]:
        measured = ((estimate.apart(match.read()), match) for match in self.named[key]())
        return sorted(measured, key=lambda pair: pair[0])

    def _next(self, key: int) -> tuple[list[int], list[int], list[int]]:
        """The unpaired values of its size after its inputs' partners, those before, and the partners themselves."""
        graph, port = self.graph, self.port
        size = int(np.prod(graph.shapes[key]))
        own = [graph.anchors[anchor].number for anchor in graph.anchors_of(graph.cone(key))]
        seen = {port.twins(match.number) for k, match in graph.anchors.items() if k >= 0}
        free = []
        for number in port.by_size[size]:
            if (twins := port.twins(number)) not in seen:
                seen.add(twins)
                free.append(number)
        start = max(own, default=-1)
        same_size = [number for number in dict.fromkeys(own) if port.trace.values[number].size == size]
        return [n for n in free if n > start], [n for n in reversed(free) if n < start], same_size

"""Go through the original's layers in order, and pair each one's results with the port's.

A paired value is replaced by the port's own, so each layer is judged on identical input, no error accumulates, and
what only follows from a difference never shows. A value with no partner is no fault as long as a later one that depends
on it has one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from layerdiff.cases.model.dtypes import Precision, Values

from .closeness import ALIKE, OUTLIER, Estimate, apart, relative_error
from .formulas import EXACT, AsSeen, wide
from .graph import Change, Node
from .partners import Partners
from .port import Match
from .stretch import Explanation, Stretch
from .verdicts import Ruling, judged, probed

WINDOW = 24  # how many unpaired values are tried as the place at which the two part
AHEAD = 5  # computing layers within which a right guess must lead to a match
HORIZON = 12  # of such layers without a match. Once the two are known to differ, a walk goes no further blind.


@dataclass
class Walk:
    partners: Partners
    worst: Precision  # what the derived bound allows for
    progress: Callable[[Node], None]
    verdicts: list[Ruling] = field(default_factory=list)
    errors: dict[int, float | None] = field(default_factory=dict)  # of each paired value, on identical input
    explained: set[int] = field(default_factory=set)  # unpaired values on which a paired one depends
    blamed: set[Node] = field(default_factory=set)  # the stretches that differ, or could not be judged

    def __post_init__(self) -> None:
        self.graph = self.partners.graph
        self._blind: dict[int, int] = {}  # how many computing layers each unpaired value is from paired ones
        self._horizon = np.inf
        self._adjacent = False  # whether the last difference was followed at once by another

    def go(self, place: int = 0) -> None:
        """From this node to the last."""
        while place < len(self.graph.nodes):
            node = self.graph.nodes[place]
            self.progress(node)
            verdict = self._visit(node)
            place = place + 1 if verdict is None else self._settle(verdict)

    def unexplained(self, key: int) -> list[int]:
        """The values that it depends on and that nothing has accounted for, in order, with itself last."""
        nodes = self.graph.cone(key)
        read = {one for node in nodes for one in node.inputs}
        return [*(one for node in nodes for one in node.outputs if one in read and self._open(one)), key]

    def _open(self, key: int) -> bool:
        return key not in self.graph.anchors and key not in self.explained and key not in self.graph.settled

    def _visit(self, node: Node) -> Ruling | None:
        graph, partners = self.graph, self.partners
        keys = [key for key in node.outputs if key not in graph.anchors and key not in graph.settled]
        if not keys:
            return None
        made = next(graph.run([node], graph.typical(node)))[1]
        blind = node.computes + max((self._blind.get(key, 0) for key in node.inputs if self._open(key)), default=0)
        found: dict[int, tuple[Estimate, Match]] = {}
        for key in keys:
            if partners.wanted(key):
                estimate = graph.estimate(key, made[key])
                if match := partners.find(key, estimate) or partners.find_in_use(key, estimate):
                    found[key] = estimate, match
                    continue
            graph.store(key, made[key])
            self._blind[key] = blind
        del made
        for key, (estimate, match) in found.items():
            if swallowed := self._swallowed(key, estimate, match):
                return self._judged(swallowed)
            self._pair(key, estimate.want, match)
        for key in keys:
            if key in partners.required and key not in found:
                return self._locate(key)
            if key not in found and blind > self._horizon and partners.wanted(key):
                if verdict := self._locate(key):
                    return verdict
                self._horizon *= 4
        return None

    def _pair(self, key: int, want: Values, match: Match) -> None:
        if want.min() != want.max() or want.size == 1 or key in self.partners.required:  # zeros match anything's zeros
            self.explained.update(self.unexplained(key))
        self.errors[key] = relative_error(want, match.read())
        self.graph.anchors[key] = match

    def _swallowed(self, key: int, estimate: Estimate, match: Match) -> Stretch | None:
        """A difference on the way here, which the noise of the layers after it has hidden.

        There is one if the port has a near value that explains this one better, and by more than its own rounding
        could. A shift that a softmax takes off again is none.
        """
        graph, got = self.graph, match.read()
        for one in [one for one in self.unexplained(key)[:-1] if self._suspect(one)][: WINDOW // 2]:
            own = graph.stored(one)
            for near in self.partners.related(one, own)[:2]:
                if own.excess(theirs := near.read()) <= 1:
                    continue
                other = self._with(one, theirs, key)
                if apart(other, got) < estimate.apart(got):
                    signs = np.random.default_rng(0).choice((-1, 1), own.want.shape)
                    rounding = apart(estimate.want, self._with(one, own.want + signs * own.spread, key))
                    if apart(estimate.want, other) > rounding:
                        return Stretch(self.partners, one, near)
        return None

    def _with(self, one: int, x: Values, key: int) -> Values:
        """The value `key`, with x in the place of an earlier one."""
        start = self.graph.place[self.graph.maker[one]]
        nodes = [node for node in self.graph.cone(key) if self.graph.place[node] > start]
        return self.graph.result(key, nodes, [EXACT], Change({one: x}))[0]

    def _suspect(self, key: int) -> bool:
        return self.partners.wanted(key) and self.graph.has(key)

    def _locate(self, key: int) -> Ruling | None:
        """Nothing that depends on some values matches. Find the first from whose partner the two go on together."""
        suspects = [one for one in self.unexplained(key) if self._suspect(one)]
        if self._adjacent and (verdict := self._by_probes(suspects[:2])):
            return verdict
        self._adjacent = False
        stretch = next(self._resuming(suspects[:WINDOW], self.graph.place[self.graph.maker[key]]), None)
        if stretch is None and key in self.partners.required:
            stretch = Stretch(self.partners, key, self.partners.guesses(key, self.graph.stored(key))[0])
        before = suspects[: suspects.index(stretch.key)] if stretch else suspects
        verdict = self._judged(stretch) if stretch else None
        if verdict is None or (verdict.differs and verdict.explanation is None):
            # There may be two differences in a row, and then no guess at the first leads to a match.
            earlier = self._by_probes([one for one in before if stretch is None or self._leads(one, stretch)][:4])
            self._adjacent = earlier is not None
            return earlier or verdict
        return verdict

    def _judged(self, stretch: Stretch) -> Ruling:
        suspects = list(dict.fromkeys(self.graph.maker[key] for key in self.unexplained(stretch.key)))
        return judged(stretch, suspects, self.verdicts, self.worst)

    def _leads(self, key: int, stretch: Stretch) -> bool:
        return self.graph.maker[key] in stretch.nodes

    def _by_probes(self, keys: list[int]) -> Ruling | None:
        for key in keys:
            guesses = self.partners.guesses(key, self.graph.stored(key))
            for match in list({match.number: match for match in reversed(guesses)}.values())[::-1][:4]:
                if verdict := probed(Stretch(self.partners, key, match), self.verdicts):
                    return verdict
        return None

    def _resuming(self, keys: list[int], end: int) -> Iterator[Stretch]:
        for key in keys:
            if key not in self.partners.required and (nodes := self._after(key, end)):
                guesses = self.partners.guesses(key, self.graph.stored(key))
                for index, match in enumerate(guesses):
                    if self._resumes(key, match, nodes):
                        # A relu gives the same from its own result, so the partner is the earliest that will do.
                        way = set(self.partners.port.sources(match.number, paired := self.graph.paired())) - paired
                        earlier = (one for one in guesses[index:] if one.number in way)
                        match = next((one for one in earlier if self._resumes(key, one, nodes)), match)
                        yield Stretch(self.partners, key, match)

    def _after(self, key: int, end: int) -> list[Node]:
        graph, nodes, reached = self.graph, list[Node](), {key}
        for node in graph.nodes[graph.place[graph.maker[key]] + 1 : end + 1]:
            if not reached.isdisjoint(node.inputs) and not isinstance(node.formula, AsSeen):
                nodes.append(node)
                reached.update(one for one in node.outputs if one not in graph.anchors)
                if sum(node.computes for node in nodes) == AHEAD:
                    break
        return nodes

    def _resumes(self, key: int, match: Match, nodes: list[Node]) -> bool:
        graph, partners, computed = self.graph, self.partners, set[int]()
        change, after = Change({key: match.read()}), match.number if key >= 0 else -1
        for node, made in graph.run(nodes, [EXACT], change):
            if node.computes or not computed.isdisjoint(node.inputs):
                computed.update(node.outputs)
            for one in made:
                if (one in computed or one in partners.required) and self._open(one) and self._suspect(one):
                    rough = Estimate.rough(made[one][0], min(OUTLIER * graph.stored(one).noise, ALIKE))
                    if (key < 0 or np.ptp(rough.want)) and partners.find(one, rough, after):
                        copies = graph.result(one, nodes, graph.typical(node), change)
                        if partners.find(one, graph.estimate(one, copies), after):
                            return True
        return False

    def _settle(self, verdict: Ruling) -> int:
        """Go on from the port's value. Returns the place of the next node to visit."""
        graph, stretch = self.graph, verdict.stretch
        self.verdicts.append(verdict)
        if verdict.differs or verdict.unjudged or verdict.explanation:
            self.blamed.update({verdict.node, *(graph.maker[key] for key in self.unexplained(stretch.key))})
        if verdict.differs:
            self._horizon = HORIZON
        if verdict.explanation:
            self._follow(stretch, verdict.explanation)
        self.explained.update(self.unexplained(stretch.key))
        self.errors[stretch.key] = relative_error(stretch.estimate.want, verdict.got)
        graph.anchors[stretch.key] = verdict.match
        return min(graph.place[verdict.node] + 1, graph.place[stretch.nodes[-1]])

    def _follow(self, stretch: Stretch, explanation: Explanation) -> None:
        """The stretch's other values are as the probe has them too, for the layers that read them later."""
        graph, change = self.graph, explanation.change
        for node, made in graph.run(stretch.nodes, graph.typical(stretch.nodes[-1]), change):
            if graph.place[node] >= graph.place[explanation.node]:
                for key in made.keys() - graph.anchors.keys() - self.partners.required:
                    graph.store(key, made[key])
                    graph.settled.add(key)
        remade = not change.values.keys().isdisjoint(explanation.node.outputs)
        for key in change.values.keys() & graph.anchors.keys() if remade else ():
            if key in explanation.node.outputs:
                self.errors[key] = relative_error(graph.anchors[key].read(), change.values[key])
            x = wide(change.values[key])
            later = self.partners.port.find(Estimate.rough(x, OUTLIER * graph.precision.eps), graph.anchors[key].number)
            graph.anchors[key] = later or replace(graph.anchors[key], read=graph.trace.shelf.keep(x))

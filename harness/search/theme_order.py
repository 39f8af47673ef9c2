"""Which theme each case of one signature takes: every one in rotation, then mostly those that came near their bound."""

from __future__ import annotations

from dataclasses import dataclass, field
from random import Random

from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.generate.strategies import stable_seed
from layerdiff.cases.generate.themes import ROTATION, dress, theme_of
from layerdiff.cases.model.case import Case

NEAR = 4  # how many times more often a theme comes again if it passed at its very bound than if it passed with ease


@dataclass
class ThemeOrder:
    signature: Signature
    first: int
    planned: int  # so many cases keep to the rotation, whatever they show
    drawn: int = 0
    _turns: dict[int, int] = field(default_factory=dict)  # of each draw
    _promise: dict[int, float] = field(default_factory=dict)  # of each turn of the first rotation that some case passed

    def cases(self, count: int) -> dict[int, Case]:
        """The next, by draw. A theme that has only failed is found already, so in the end there may be none."""
        cases = {}
        for draw in range(self.drawn, self.drawn + count):
            turn, seed = self.first + draw, stable_seed(self.first, draw)
            if draw >= max(self.planned, ROTATION):
                if not self._promise:
                    break
                (turn,) = Random(seed + 1).choices(list(self._promise), list(self._promise.values()))
            cases[draw], self._turns[draw] = dress(self.signature, turn, seed), turn
        self.drawn += len(cases)
        return cases

    def theme(self, draw: int) -> str:
        return theme_of(self.signature, self._turns[draw]).__name__

    def passed(self, draw: int, closeness: float) -> None:
        if draw < ROTATION:
            turn = self.first + draw
            self._promise[turn] = max(self._promise.get(turn, 0), 1 + (NEAR - 1) * closeness)

    def failed(self, draw: int) -> None:
        """A series has shown a fault, which more of its theme would only show again."""
        self._promise.pop(self._turns[draw], None)

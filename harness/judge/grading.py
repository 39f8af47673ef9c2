"""Hold one result to its bounds. The same rules serve one case and a batch of them."""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import numpy as np

from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import Values
from layerdiff.numerics.masks import everywhere, finite

from .bounds import Bounds, Tier
from .trials import Care, climb

LOST_DIGITS = 16.0  # how far past the careful bound a standard algorithm's loss must be to be worth a finding
GROSS = 0.25  # of a result's largest element: an error of this size is more than lost digits
VISIBLE = 0.01  # unless it is less than this share of a result of unit size


class Grade(IntEnum):
    """In the order in which one result's grade outweighs another's."""

    AGREED = 0
    INCONCLUSIVE = 1  # it passes, but so would a result of zeros
    LOSSY = 2  # it passes only by the bound of a textbook formula, and is far past that of a careful one
    DOUBTFUL = 3  # it does not pass after these trials


class Grader:
    """If `batched`, the cases lie along a last axis, and each answer is an array with one entry for each."""

    def __init__(self, bounds: Bounds, item: Item, got: Values, *, batched: bool = False) -> None:
        self.bounds, self.item, self.got, self._batched = bounds, item, got, batched
        self.answer = bounds.expectation.answers[item]
        self.error = self.answer.distance(got, bounds.precision)

    def grade(self, tier: Tier, trials: int, careful_trials: int = 2) -> Any:
        within = self.within(tier, trials)
        if not np.count_nonzero(within):
            return Grade.DOUBTFUL
        grade = np.where(self._tells(tier, trials), Grade.AGREED, Grade.INCONCLUSIVE) if trials else Grade.AGREED
        if tier == "textbook":
            grade = np.where(self.worst("careful", careful_trials) <= LOST_DIGITS, grade, Grade.LOSSY)
        if not self._batched:
            return grade
        if tier == "textbook":  # whether an error is gross is settled for one case at a time
            sizes = [self._by_case(x).max(axis=0, initial=0) for x in (self.error, np.abs(finite(self.answer.want)))]
            within &= (grade != Grade.LOSSY) | (sizes[0] <= np.maximum(GROSS * sizes[1], VISIBLE))
        return np.where(within, grade, Grade.DOUBTFUL)

    def within(self, tier: Tier, trials: int) -> Any:
        if self.answer.groups is None:
            return self._all(self.error <= self.bounds.at(self.item, tier, trials))
        return self.worst(tier, trials) <= 1

    def climb(self, tier: Tier, least: int, most: int, care: Care, limit: float = 1.0) -> int:
        """The trials that it takes to tell whether one case is within so many times the bound."""
        return climb(lambda trials: self.worst(tier, trials) / limit, least, most, care)

    def worst(self, tier: Tier, trials: int) -> Any:
        excess = self.excess(tier, trials)
        return self._by_case(excess).max(axis=0, initial=0) if self._batched else excess.max(initial=0)

    @np.errstate(all="ignore")
    def excess(self, tier: Tier, trials: int) -> Values:
        """Each element's error over its bound; for a tied element, the worse of that and its group's."""
        bound = self.bounds.at(self.item, tier, trials)
        excess = np.where(np.isinf(bound), 0, self.error / bound)
        if self.answer.groups is not None:
            total, want, allowed = self.totals(bound)
            excess = np.fmax(excess, np.abs(total - want) / allowed)
        return excess

    def totals(self, bound: Values) -> list[Values]:
        """For each element, its group's total, true total and bound. NaN where the group has no answer."""
        answer, got = self.answer, self.got
        labels = np.unique(np.asarray(answer.groups), return_inverse=True)[1].reshape(got.shape)
        flushed = self.bounds.precision.tiny * (answer.low != answer.high)
        totals = []
        for terms in (np.where(answer.free, np.nan, got), answer.want, bound + flushed):
            total = np.zeros(got.size, answer.want.dtype)
            np.add.at(total, labels, terms)
            totals.append(total[labels])
        return totals

    @property
    def has_no_answer(self) -> Any:
        return self._all(self.answer.free)

    def _tells(self, tier: Tier, trials: int) -> Any:
        """Whether the bound would have caught a result of all zeros, unless zeros are right."""
        error = self.answer.distance(np.zeros(self.answer.want.shape), self.bounds.precision)
        passes = self._all(~(error > self.bounds.at(self.item, tier, trials)))
        return np.logical_or(self._all(error <= self.bounds.expectation.negligible), np.logical_not(passes))

    def _all(self, mask: Values) -> Any:
        return self._by_case(mask).all(axis=0) if self._batched else everywhere(mask)

    def _by_case(self, values: Values) -> Values:
        return values.reshape(-1, values.shape[-1])

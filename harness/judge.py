"""From an observation to a verdict: dtype, then shape, then value."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from .adapters.call import Observation, Stage, Tensor
from .bounds import Bounds, Tier
from .cases.case import Case
from .cases.catalogue import Item, Op
from .cases.chance import Reading
from .cases.dtypes import INTEGER, PRECISIONS, Precision, Values
from .documented import Trade, unrounded
from .expectation import Expectation
from .masks import anywhere, everywhere
from .randomness import read_draw, unlikely_event
from .verdict import Mismatch, Symptom, Verdict

AGREEING: tuple[tuple[Tier, int], ...] = (
    ("problem", 0),
    ("problem", 1),
    ("problem", 2),
    ("careful", 1),
    ("careful", 2),
)
LADDER = (1, 2, 4, 8, 16, 32, 128)  # trials, each of which can only excuse
LOST_DIGITS = 16.0  # how far past the careful bound a standard algorithm's loss must be to be worth a finding
VANISHED = 0.5  # the total of float16 subnormals whose loss is worth one too

# For each care: after so many trials, how far past its bound a failure must be for the trials to stop.
Care: TypeAlias = Literal["quick", "firm", "thorough"]
CLEAR: dict[Care, dict[int, float]] = {
    "quick": {2: 200.0, 4: 16.0, 8: 1.0},
    "firm": {8: 8.0, 16: 2.0, 32: 1.0},
    "thorough": {32: 1000.0},
}


class Judge:
    """Judges any number of observations of one case. Raises ValueError if the case is not valid."""

    def __init__(self, op: Op, case: Case, precision: Precision | None = None, noise: Values | None = None) -> None:
        self.op, self.case = op, case
        self.expectation = Expectation(op, case, precision, noise)
        self.bounds = Bounds(self.expectation)
        self.integer = op.dtype(case) == INTEGER and not op.discrete
        self.uniform = len(case.given_floats) <= 1 and not self.integer  # if not, a framework may refuse it
        self.closeness = 0.0  # the largest share of the widest bound that a passing result has needed
        self._trades: dict[str, Trade] = {}

    def verdict(self, first: Observation, again: Observation | None = None, *, care: Care = "thorough") -> Verdict:
        """Less care means fewer trials for a failure. Only a thorough verdict can be trusted on one case alone."""
        if self._narrows(first):
            return self._single.verdict(first, again, care=care)
        if self.op.draws(self.case.options):
            return self._random_verdict(first, care)
        verdict = self._verdict(first, care)
        differing = None if again is None else self.difference(first, again)
        if again is None or (differing is None and again.status == "ok"):
            return verdict
        found = [*self._verdict(again, care).mismatches, *verdict.mismatches, *filter(None, [differing])]
        return Verdict("failed", tuple({m.key: m for m in found}.values())) if found else verdict

    def of_call(self, case: Case) -> Judge:
        """The judge of the same values in another way of calling or other layouts, with the work done so far."""
        judge = copy.copy(self)
        judge.case, judge.expectation = case, self.expectation.of_call(case)
        return judge

    def refusal(self, observation: Observation) -> bool:
        """Whether the framework declines the case, as it may for want of a kernel, or for mixed dtypes or integers."""
        raised = observation.status == "raised" and not self.uniform
        return observation.stage == "forward" and (observation.refused or raised)

    def results(self, observation: Observation) -> dict[Item, Tensor | None]:
        return self.expectation.results(observation)

    def difference(self, first: Observation, second: Observation, only: Item | None = None) -> Mismatch | None:
        """Where two observations of the same call differ, in any bit but a NaN's."""
        again = self.results(second)
        for item, tensor in self.results(first).items():
            other = again.get(item)
            if only in (None, item) and tensor and other and tensor.values.shape == other.values.shape:
                a, b = tensor.values, other.values
                differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
                if differs.any():
                    index = tuple(int(i) for i in np.unravel_index(np.argmax(differs), a.shape))
                    stage = self.expectation.stage(item)
                    return Mismatch("unrepeatable", stage, False, float(b[index]), float(a[index]), item, index)
        return None

    def given(self, observation: Observation) -> Judge:
        """The judge of this one observation: for a random layer, of the draw that it shows."""
        return self._single if self._narrows(observation) else self._of_draw(read_draw(self.expectation, observation))

    def _narrows(self, observation: Observation) -> bool:
        return (observation.precision, self.bounds.precision.name) == ("float32", "float64")

    @cached_property
    def _single(self) -> Judge:
        return Judge(self.op, self.case, PRECISIONS["float32"])

    def _of_draw(self, reading: Reading | None) -> Judge:
        return Judge(self.op, self.case, self.bounds.precision, reading.noise) if reading else self

    def _random_verdict(self, observation: Observation, care: Care) -> Verdict:
        reading = read_draw(self.expectation, observation)
        verdict = self._of_draw(reading)._verdict(observation, care)
        # Wrong values would be read as wrong draws, which is no second finding.
        sound = not any(m.stage == "forward" and m.symptom != "digits" for m in verdict.mismatches)
        if reading and sound and (found := unlikely_event(reading, self.bounds.precision)):
            rate = self._mismatch("rate", "forward", found.got, f"{found.event.probability:.1%}")
            return Verdict("failed", (*verdict.mismatches, rate))
        return verdict

    def _verdict(self, observation: Observation, care: Care) -> Verdict:
        if observation.status == "unsupported":
            return Verdict("unsupported", reason=observation.message)
        if self.refusal(observation):
            return Verdict("unsupported", reason="refuses integer input" if self.integer else "refuses mixed dtypes")
        if self.case.derivative and observation.status != "ok" and observation.stage in ("forward", "gradient"):
            return Verdict("inconclusive")  # that is for the cases of those stages to find
        mismatches = []
        if observation.status != "ok":
            mismatches.append(self._mismatch(observation.status, observation.stage, observation.message, "a result"))
        for name in () if self.case.derivative else observation.changed:
            if name not in self.op.writable(self.case.options):
                stage: Stage = "forward" if name in self.case.tensors else "gradient"
                mismatches.append(self._mismatch("changed", stage, f"{name} changed", f"{name} left as it was"))
        informative = []
        for item, tensor in self.results(observation).items():
            found = self._form(item, tensor, observation.returns)
            mismatches += found
            if item in self.expectation.answers and not any(mismatch.symptom == "shape" for mismatch in found):
                mismatch, conclusive = self._values(item, self._unrounded(item, tensor, observation), care)
                if mismatch and tensor and mismatch.symptom == "number":
                    mismatch = self._as_documented(mismatch, item, tensor, observation)
                mismatches += filter(None, [mismatch])
                informative += [] if conclusive is None else [conclusive]
        if mismatches:
            worst = {m.key: m for m in sorted(mismatches, key=lambda m: -m.excess)[::-1]}
            return Verdict("failed", tuple(worst.values()))
        empty = not any(answer.want.size for answer in self.expectation.answers.values())
        return Verdict("agreed" if (informative or empty) and all(informative) else "inconclusive")

    def explained_by(self, tier: Tier, observation: Observation, item: Item) -> bool:
        """Whether this item's values are within a tier's bound."""
        if self._narrows(observation):
            return self._single.explained_by(tier, observation, item)
        tensor = self._unrounded(item, self.results(observation).get(item), observation)
        answer = self.expectation.answers[item]
        if tensor is None or tensor.values.shape != answer.want.shape:
            return False
        error = answer.distance(tensor.values, self.bounds.precision)
        for trials in (0, 1, 2, 4, 8):
            worst = self._excess(item, tensor.values, error, tier, trials).max(initial=0)
            if worst <= 1 or worst > CLEAR["quick"].get(trials, np.inf):
                break
        return bool(worst <= 1)

    def _unrounded(self, item: Item, tensor: Tensor | None, observation: Observation) -> Tensor | None:
        want = self.expectation.answers[item].want
        rounds = self.integer and tensor and tensor.dtype == observation.returns == INTEGER
        return unrounded(tensor, want) if rounds and tensor and tensor.values.shape == want.shape else tensor

    def _as_documented(self, wrong: Mismatch, item: Item, tensor: Tensor, observation: Observation) -> Mismatch:
        if tensor.dtype == observation.returns == INTEGER:
            return replace(wrong, got=float(tensor.values[wrong.index]), allowed=wrong.allowed + 0.5)
        if observation.trade:
            name, stable = observation.trade
            trade = self._trades[name] = self._trades.get(name) or Trade(name, self.expectation)
            if trade.explains(item, self.expectation.answers[item].distance(tensor.values, self.bounds.precision)):
                return replace(wrong, symptom="digits", major=False, source=f"{name}; the stable way is {stable}")
        return wrong

    def _mismatch(self, symptom: Symptom, stage: Stage, got: str, want: str, item: Item | None = None) -> Mismatch:
        return Mismatch(symptom, stage, self.expectation.ordinary, got, want, item)

    def _form(self, item: Item, tensor: Tensor | None, returns: str) -> list[Mismatch]:
        """Check dtype and shape. With mixed inputs, any of their dtypes may be the framework's rule."""
        if tensor is None:
            return []
        found = []
        stage = self.expectation.stage(item)
        own = self.case.tensors[item].dtype if isinstance(item, str) else self.op.dtype(self.case)
        if isinstance(item, int) and item < len(self.op.outputs) and self.op.outputs[item] in self.op.positions:
            if "int" not in tensor.dtype:
                found.append(self._mismatch("dtype", stage, tensor.dtype, "an integer dtype", item))
        elif tensor.dtype != own and (isinstance(item, str) or not (self.integer or self.op.discrete)):
            by_convention = isinstance(item, int) and tensor.dtype == returns != INTEGER
            if tensor.dtype not in self.case.floats and not by_convention:
                found.append(self._mismatch("dtype", stage, tensor.dtype, own, item))
            elif isinstance(item, str):
                major = bool(self.case.compute) and self.expectation.ordinary  # an optimiser gets it
                found.append(Mismatch("dtype", stage, major, tensor.dtype, own, item))
        shape = self.case.tensors[item].shape if isinstance(item, str) else self.expectation.want[item].shape
        if tensor.values.shape != shape:
            found.append(self._mismatch("shape", stage, f"shape {tensor.values.shape}", f"shape {shape}", item))
        return found

    def _values(self, item: Item, tensor: Tensor | None, care: Care) -> tuple[Mismatch | None, bool | None]:
        """The worst element if it is wrong, and whether a pass says anything; None if there was nothing to say."""
        answer, precision = self.expectation.answers[item], self.bounds.precision
        if everywhere(answer.free):
            return None, None
        if self.expectation.beyond_reference:
            return None, False
        got = np.zeros(answer.want.shape) if tensor is None else np.real(tensor.values)
        error = answer.distance(got, precision)
        if precision.name == "float16" and (vanished := self._vanished(item, got)):
            return vanished, True
        for tier, trials in AGREEING:
            if self._within(item, got, error, tier, trials):
                return None, not trials or self._tells(item, tier, trials)

        # Where rows repeat, one trial is as good as many, and costs as much too.
        repeats = bool(self.expectation.period)

        def beyond(tier: Tier, limit: float, least: int, most: int) -> tuple[Values, int]:
            for trials in LADDER[LADDER.index(least) : LADDER.index(most) + 1]:
                excess = self._excess(item, got, error, tier, trials)
                worst = excess.max() / limit
                if worst <= 1 or worst > CLEAR["quick" if repeats else care].get(trials, np.inf):
                    break
            return excess, trials

        # A failure gets as many trials as its severity calls for and its size affords.
        large = self.case.size > 2000
        excess, trials = beyond("textbook", 1, 1, (128, 32, 16)[large + (not self.expectation.ordinary)])
        if excess.max() <= 1:
            careful, careful_trials = beyond("careful", LOST_DIGITS, 2, 4 if care == "quick" or repeats else 8)
            if careful.max() <= LOST_DIGITS:
                self.closeness = max(self.closeness, float(excess.max()))
                return None, self._tells(item, "textbook", trials)
            return self._element("digits", item, got, careful, "careful", careful_trials), True
        if tensor is None:
            stage = self.expectation.stage(item)
            noun = "gradient" if stage == "gradient" else "derivative"
            return self._mismatch("missing", stage, f"no {noun}", f"a {noun}", item), True
        if self.integer and tensor.dtype not in PRECISIONS:
            return self._mismatch("truncated", "forward", tensor.dtype, "a float dtype, or a refusal", item), True
        return self._element("number", item, got, excess, "textbook", trials), True

    def _vanished(self, item: Item, got: Values) -> Mismatch | None:
        """Each subnormal may be flushed. But a result of nothing but zeros, whose true values add up, is lost."""
        want, precision = np.abs(self.expectation.want[item]), self.bounds.precision
        if got.size * precision.tiny < VANISHED or anywhere(got) or not want.max() < precision.tiny:
            return None
        if want.sum() < VANISHED or not everywhere(self.bounds.at(item, "careful", 2) <= want.max() / LOST_DIGITS):
            return None
        index = tuple(int(i) for i in np.unravel_index(np.argmax(want), got.shape))
        stage, true = self.expectation.stage(item), float(self.expectation.want[item][index])
        return Mismatch(
            "vanished", stage, self.expectation.ordinary, 0.0, true, item, index, abs(true) / LOST_DIGITS, LOST_DIGITS
        )

    def _within(self, item: Item, got: Values, error: Values, tier: Tier, trials: int) -> bool:
        if self.expectation.answers[item].groups is None:
            return everywhere(error <= self.bounds.at(item, tier, trials))
        return bool(self._excess(item, got, error, tier, trials).max() <= 1)

    def _excess(self, item: Item, got: Values, error: Values, tier: Tier, trials: int) -> Values:
        """Each element's error over its bound; for a tied element, the worse of that and its group's."""
        answer, bound = self.expectation.answers[item], self.bounds.at(item, tier, trials)
        with np.errstate(all="ignore"):
            excess = np.where(np.isinf(bound), 0, error / bound)
            if answer.groups is not None:
                total, want, allowed = self._totals(item, got, bound)
                excess = np.fmax(excess, np.abs(total - want) / allowed)
        return excess

    def _totals(self, item: Item, got: Values, bound: Values) -> list[Values]:
        """For each element, its group's total, true total and bound. NaN where the group has no answer."""
        answer = self.expectation.answers[item]
        labels = np.unique(np.asarray(answer.groups), return_inverse=True)[1].reshape(got.shape)
        flushed = self.bounds.precision.tiny * (answer.low != answer.high)
        totals = []
        for terms in (np.where(answer.free, np.nan, got), answer.want, bound + flushed):
            total = np.zeros(got.size, answer.want.dtype)
            np.add.at(total, labels, terms)
            totals.append(total[labels])
        return totals

    def _tells(self, item: Item, tier: Tier, trials: int) -> bool:
        """Whether the bound would have caught a result of all zeros, unless zeros are right."""
        answer = self.expectation.answers[item]
        error = answer.distance(np.zeros(answer.want.shape), self.bounds.precision)
        return not anywhere(error) or anywhere(error > self.bounds.at(item, tier, trials))

    def _element(self, symptom: Symptom, item: Item, got: Values, excess: Values, tier: Tier, trials: int) -> Mismatch:
        answer, bound = self.expectation.answers[item], self.bounds.at(item, tier, trials)
        # A wrong special value is never major, so it must not stand in for a wrong number beside it.
        numbers = np.where(np.isfinite(answer.want), excess, 0)
        worst = np.argmax(numbers if numbers.max() > 1 else excess)
        index = tuple(int(i) for i in np.unravel_index(worst, got.shape))
        value, want, allowed = got[index], answer.want[index], bound[index]
        if answer.groups is None and answer.low[index] < answer.high[index] and np.isfinite(value):
            want = np.clip(value, answer.low[index], answer.high[index])  # of the right answers, the nearest
        if symptom == "number":
            if not np.isfinite(want):
                symptom = "special"
            elif not np.isfinite(value):
                symptom = "non-finite"
            elif answer.groups is not None and answer.distance(got, self.bounds.precision)[index] <= allowed:
                symptom = "total"
                value, want, allowed = (total[index] for total in self._totals(item, got, bound))
        major = self.expectation.ordinary and symptom not in ("digits", "special")
        with np.errstate(all="ignore"):
            off = answer.distance(got, self.bounds.precision) / np.maximum(np.abs(answer.want), 1)
            return Mismatch(
                symptom,
                self.expectation.stage(item),
                major,
                float(value),
                float(want),
                item,
                index,
                float(allowed),
                float(excess[index]),
                reach=float(off[(excess > 1) & np.isfinite(off)].max(initial=0)),
            )

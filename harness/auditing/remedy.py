"""Which few layers to keep in float32. The advice is measured: the model is run again with them so."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from layerdiff.adapters.failure import describe
from layerdiff.adapters.models.trace import Trace
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.models.layers import audited_layers
from layerdiff.models.opening import OpenModel

from .baseline import Baseline
from .one_dtype import DtypeAudit, Outcome, outcome_of, passes

FEW, FEWEST = 6, 2
HELPS = 0.8  # of the error, at most, is left by layers that are worth keeping
ROUNDS = 8  # in which one more maker of NaN is added


@dataclass(frozen=True)
class Remedy:
    layers: tuple[str, ...]
    outcome: Outcome | None  # None if the model does not run so
    helps: bool
    problem: str = ""


def remedy(opened: OpenModel, audit: DtypeAudit, wide: Trace) -> Remedy | None:
    """None if there is nothing to try, as in a function without modules."""
    trial = _Trial(opened, audit, wide)
    needed = tuple(dict.fromkeys(f.layer for f in audit.findings if f.severity == "major" and f.layer))
    try:
        if needed:
            return trial.mending(needed)
        return None if audit.outcome.nan else trial.refining(_suspects(audit))
    except MemoryError:
        raise
    except Exception as error:  # the model's own, which has run without these casts
        return Remedy(trial.last, None, False, describe(error))


class _Trial:
    def __init__(self, opened: OpenModel, audit: DtypeAudit, wide: Trace) -> None:
        self.opened, self.audit, self.wide = opened, audit, wide
        self.last: tuple[str, ...] = ()

    def mending(self, names: tuple[str, ...]) -> Remedy:
        """A NaN may hide the next one. A result that does not fit the dtype needs the module around it kept too."""
        before, backward = self.audit.outcome, bool(self.wide.cotangents)
        outcome = self._run(names, backward)
        for _ in range(ROUNDS):
            if outcome.nan is None:
                break
            name = outcome.nan.layer.name
            around = next((own for own in names if f"{name}.".startswith(f"{own}.")), None)
            if not (name := name if around is None else around.rpartition(".")[0]):
                break
            names = (*(own for own in names if not own.startswith(f"{name}.")), name)
            outcome = self._run(names, backward)
        return Remedy(names, outcome, outcome.nan is None and (before.nan is not None or _gains(before, outcome)))

    def refining(self, suspects: Sequence[str]) -> Remedy | None:
        before = self.audit.outcome
        if not suspects or not before.error:
            return None
        names = tuple(suspects[:FEW])
        if not _gains(before, outcome := self._run(names, False)):
            return Remedy(names, outcome, False)
        if len(names) > FEWEST:
            fewer = self._run(names[:FEWEST], False)
            if _gains(before, fewer) and HELPS * (fewer.error or 0) <= (outcome.error or 0):
                return Remedy(names[:FEWEST], fewer, True)
        return Remedy(names, outcome, True)

    def _run(self, names: tuple[str, ...], backward: bool) -> Outcome:
        self.last = names
        with passes(self.opened, self.audit.dtype, backward, names) as trace:
            layers = audited_layers(trace)
            return outcome_of(Baseline(trace, layers, self.wide), layers)


def _gains(before: Outcome, after: Outcome) -> bool:
    return after.nan is None and after.error is not None and after.error <= HELPS * (before.error or 0)


def _suspects(audit: DtypeAudit) -> list[str]:
    """The modules by what they lose themselves, and by how far the accumulated error rises in them."""
    rows = [row for row in audit.rows if row.stage == "forward"]
    outer = {row.layer.rsplit(".", cut)[0] for row in rows for cut in range(1, row.layer.count(".") + 1)}
    eps, before, scores = PRECISIONS[audit.dtype].eps, 0.0, defaultdict[str, float](float)
    for row in rows:
        reached = row.accumulated_error if row.accumulated_error is not None else before
        lost = max((row.own_error or 0) - eps / 2, 0)
        if row.layer and (lost > eps or row.layer not in outer) and math.isfinite(reached):
            scores[row.layer] += lost + max(reached - before, 0)
        before = reached
    return sorted((name for name, score in scores.items() if score), key=lambda name: -scores[name])

"""Which few layers to keep in float32. The advice is measured: the model is run again with them so."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from layerdiff.adapters.failure import describe
from layerdiff.cases.model.dtypes import PRECISIONS

from .one_dtype import Audits, DtypeAudit

FEW, FEWEST = 6, 2
HELPS = 0.8  # of the error, at most, is left by layers that are worth keeping
ROUNDS = 8  # in which one more maker of NaN is added


@dataclass(frozen=True)
class Remedy:
    layers: tuple[str, ...]
    after: DtypeAudit | None  # None if the model does not run so
    helps: bool = False
    problem: str = ""


def remedy(audits: Audits, before: DtypeAudit) -> Remedy | None:
    """None if there is nothing to try, as in a function without modules."""
    if flawed := tuple(dict.fromkeys(finding.layer for finding in before.majors if finding.layer)):
        return _mending(audits, before.dtype, flawed)
    if before.nan or not before.error or not (suspects := _suspects(before)):
        return None
    audits = replace(audits, backward=False)
    found = _tried(audits, before.dtype, tuple(suspects[:FEW]), ())
    if _error(found) > HELPS * before.error:
        return found
    if len(found.layers) > FEWEST:
        fewer = _tried(audits, before.dtype, found.layers[:FEWEST], ())
        found = fewer if _error(fewer) <= min(HELPS * before.error, _error(found) / HELPS) else found
    return replace(found, helps=True)


def _mending(audits: Audits, dtype: str, flawed: tuple[str, ...]) -> Remedy:
    """A NaN may hide the next one. A result that does not fit the dtype needs the module around it kept too."""
    found = _tried(audits, dtype, flawed, flawed)
    for _ in range(ROUNDS):
        if found.after is None or found.after.nan is None:
            break
        name = found.after.nan.layer.name
        around = next((own for own in found.layers if f"{name}.".startswith(f"{own}.")), None)
        if not (name := name if around is None else around.rpartition(".")[0]):
            break
        found = _tried(audits, dtype, (*(own for own in found.layers if not own.startswith(f"{name}.")), name), flawed)
    return replace(found, helps=bool(found.after and not found.after.nan and not found.after.majors))


def _tried(audits: Audits, dtype: str, names: tuple[str, ...], judged: tuple[str, ...]) -> Remedy:
    try:
        return Remedy(names, audits.in_dtype(dtype, names, judged))
    except Exception as error:  # the model's own, as when a module's weights are used outside it
        return Remedy(names, None, problem=describe(error))


def _error(found: Remedy) -> float:
    return math.inf if found.after is None or found.after.nan or found.after.error is None else found.after.error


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

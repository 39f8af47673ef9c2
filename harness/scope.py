"""How much a run is asked to do: which ops, and a number of cases or a time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .cases.catalogue import OPS, Op
from .defaults import COMMON_OPS, RUN_CASES
from .errors import UsageError
from .selection import select_ops

_UNITS = {"h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d+\.?\d*|\.\d+)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*")


@dataclass(frozen=True)
class Scope:
    ops: Sequence[Op]
    cases: int = 0  # for each op
    budget: float | None = None  # seconds, in place of that
    notes: tuple[str, ...] = ()


def scope(patterns: Sequence[str], cases: int | None, budget: str | None) -> Scope:
    if cases is not None and budget is not None:
        raise UsageError("give --cases or --budget, not both: the first repeats exactly, and the second keeps the time")
    if budget is not None:
        return Scope(select_ops(patterns), budget=seconds(budget))
    if patterns or cases is not None:
        return Scope(select_ops(patterns), cases or RUN_CASES)
    note = (
        f"This was a quick look at the {len(COMMON_OPS)} most common ops, and left out the other "
        f"{len(OPS) - len(COMMON_OPS)}. To go deeper: --budget 10m covers every op, --op NAME chooses some, and "
        "--target adds Keras or MLX. `layerdiff list ops` shows them all."
    )
    return Scope(select_ops(COMMON_OPS), RUN_CASES, notes=(note,))


def seconds(text: str) -> float:
    """Such as 90s, 10m, 1.5h or 1h30m. A bare number is seconds."""
    spelt = text.strip().lower()
    spelt += "s" * spelt.replace(".", "", 1).isdecimal()
    total = sum(float(number) * _UNITS[unit[0]] for number, unit in _PART.findall(spelt))
    if _PART.sub("", spelt) or not 0 < total < 1e9:
        raise UsageError(f"--budget must be a time such as 90s, 10m or 1h30m, not {text[:40]!r}")
    return total

"""How much a run is asked to do: which ops, and a number of cases or a time."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .cases.catalogue import OPS, Op
from .cases.chain import FAMILY, drawn_chains
from .defaults import CHAINS, COMMON_OPS, RUN_CASES
from .errors import UsageError
from .plan import Job, jobs
from .reports.text import counted
from .selection import select_ops

_UNITS = {"h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d+\.?\d*|\.\d+)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*")


@dataclass(frozen=True)
class Scope:
    ops: Sequence[Op]
    cases: int = 0  # for each op
    budget: float | None = None  # seconds, in place of that
    notes: tuple[str, ...] = ()
    quick: bool = False

    def left_out(self, offered: Sequence[Op], dtypes: Sequence[str], done: Sequence[Job] | None) -> Iterator[str]:
        """What the run did not try, and how to reach it. `done` is None if it was interrupted, which says enough."""
        yield from self.notes
        names = {op.name for op in offered}
        if unoffered := [op.name for op in self.ops if op.name not in names]:
            which = ", ".join(unoffered) if len(unoffered) <= 8 else f"{len(unoffered)} of its ops"
            yield f"No target of this run has {which}. `layerdiff list ops` shows which adapters do."
        if not self.budget or done is None:
            return
        reached = {(job.op.name, job.dtype) for job in done}
        planned = [job for op in offered for job in jobs(op, dtypes, len(dtypes), 0)]
        untried = Counter(job.dtype for job in planned if (job.op.name, job.dtype) not in reached)
        gaps = [f"{dtype} on {counted(count, 'op')}" for dtype, count in untried.items()]
        if shallow := names - {job.op.name for job in done if not job.glance}:
            gaps.append(
                f"long, empty, mixed and integer input, and higher derivatives, on {counted(len(shallow), 'op')}"
            )
        if gaps:
            yield f"The budget ran out before it had tried: {'; '.join(gaps)}. Raise it, or narrow the run with --op."


def scope(patterns: Sequence[str], cases: int | None, budget: str | None, seed: int = 0) -> Scope:
    if cases is not None and budget is not None:
        raise UsageError("give --cases or --budget, not both: the first repeats exactly, and the second keeps the time")
    if budget is not None:
        return Scope(_with_chains(patterns, seed), budget=seconds(budget))
    if patterns or cases is not None:
        return Scope(_with_chains(patterns, seed), cases or RUN_CASES)
    note = (
        f"This was a quick look at the {len(COMMON_OPS)} most common ops, and left out the other "
        f"{len(OPS) - len(COMMON_OPS)}, chains of ops, and beyond torch also mixed precision and higher derivatives. "
        "To go deeper: --budget 10m covers every op, --op NAME chooses some, and --target adds compiled modes, "
        "devices, Keras or MLX."
    )
    return Scope(select_ops(COMMON_OPS), RUN_CASES, notes=(note,), quick=True)


def _with_chains(patterns: Sequence[str], seed: int) -> list[Op]:
    """The word `chain` adds chains drawn from the other ops, or alone from the common ones. No pattern means all."""
    named = [pattern for pattern in patterns if pattern.strip().lower().removeprefix("family:") != FAMILY]
    ops = select_ops(named) if named or not patterns else []
    if patterns and len(named) == len(patterns):
        return ops
    chains = drawn_chains(ops or select_ops(COMMON_OPS), CHAINS, seed)
    if not chains:
        raise UsageError("no chain can be made of these ops: add some that take and give a float tensor of one shape")
    return list({op.name: op for op in (*ops, *chains)}.values())


def seconds(text: str) -> float:
    """Such as 90s, 10m, 1.5h or 1h30m. A bare number is seconds."""
    spelt = text.strip().lower()
    spelt += "s" * spelt.replace(".", "", 1).isdecimal()
    total = sum(float(number) * _UNITS[unit[0]] for number, unit in _PART.findall(spelt))
    if _PART.sub("", spelt) or not 0 < total < 1e9:
        raise UsageError(f"--budget must be a time such as 90s, 10m or 1h30m, not {text[:40]!r}")
    return total

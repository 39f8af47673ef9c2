"""How much a run is asked to do: which ops, and a number of cases or a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from layerdiff.cases.declare.catalogue import OPS, Op
from layerdiff.cases.generate.chain import CHAIN, GRAPH
from layerdiff.cases.generate.chain_choice import drawn_chains, drawn_graphs, graphs_around
from layerdiff.defaults import CHAINS, COMMON_OPS, GRAPHS, QUICK_CASES, RUN_CASES
from layerdiff.errors import UsageError
from layerdiff.parsing.quantities import MAX_CASES, seconds
from layerdiff.parsing.selection import select_ops
from layerdiff.search.plan import Planner


@dataclass(frozen=True)
class Scope:
    ops: Sequence[Op]
    cases: int = 0  # for each op
    budget: float | None = None  # seconds, in place of that
    notes: tuple[str, ...] = ()
    quick: bool = False

    def planner(self, offered: Sequence[Op], dtypes: Sequence[str], seed: int, shard: Sequence[int] = ()) -> Planner:
        return Planner(offered, dtypes, seed, self.cases, self.budget, self.quick, shard)

    def left_out(self, offered: Sequence[Op]) -> Iterator[str]:
        names = {op.name for op in offered}
        if unoffered := [op.name for op in self.ops if op.name not in names]:
            which = ", ".join(unoffered) if len(unoffered) <= 8 else f"{len(unoffered)} of its ops"
            yield f"No target of this run has {which}. `layerdiff list ops` shows which adapters do."


def scope(patterns: Sequence[str], cases: int | None, budget: str | None, seed: int = 0) -> Scope:
    if cases is not None and budget is not None:
        raise UsageError("give --cases or --budget, not both: the first repeats exactly, and the second keeps the time")
    if cases is not None and cases > MAX_CASES:
        raise UsageError(f"--cases may be at most {MAX_CASES:,} for each op. For a longer run, give --budget.")
    if budget is not None:
        return Scope(_with_chains(patterns, seed), budget=seconds(budget))
    if patterns or cases is not None:
        return Scope(_with_chains(patterns, seed), cases or RUN_CASES)
    note = (
        f"This was a quick look at the {len(COMMON_OPS)} most common ops, and left out the other "
        f"{len(OPS) - len(COMMON_OPS)}, chains and graphs of ops, attention's back ends, the largest sizes, and on "
        "most targets mixed precision and higher derivatives. "
        "To go deeper: --budget 10m covers every op, --op NAME chooses some, and --target adds compiled modes, "
        "devices or other frameworks."
    )
    return Scope(select_ops(COMMON_OPS), QUICK_CASES, notes=(note,), quick=True)


def _with_chains(patterns: Sequence[str], seed: int) -> list[Op]:
    """The words `chain` and `graph` add some that are drawn from the other ops. No pattern means all."""
    words = [pattern.strip().lower().removeprefix("family:") for pattern in patterns]
    named = [pattern for pattern, word in zip(patterns, words, strict=True) if word not in (CHAIN, GRAPH)]
    ops = select_ops(named) if named or not patterns else []
    found = list(ops)
    kinds = (CHAIN, drawn_chains, CHAINS, COMMON_OPS), (GRAPH, drawn_graphs, GRAPHS, ())
    for word, draw, count, usual in kinds:
        if word in words or not patterns:
            if not (drawn := draw(ops or select_ops(usual), count, seed)):
                advice = "add some that take and give a float tensor of one shape"
                raise UsageError(f"no {word} can be made of these ops: {advice}")
            found += drawn
    return list({op.name: op for op in (*found, *(graph for op in found for graph in graphs_around(op)))}.values())

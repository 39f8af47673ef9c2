"""What a run covered, and its verdict. Every report asks here, so none can show an untested op as a pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.finding import REGRESSION, Finding
from layerdiff.reports.model.run import Run, Tally
from layerdiff.reports.model.text import counted

from . import standing
from .fold import ordered

State = Literal["major", "minor", "failed", "agrees", "inconclusive", "unsupported", "not offered", "not run"]

INTERRUPTED = "The run was interrupted: these results cover only the cases that finished."
_NAMED = 3  # of a long list of ops or places
_DERIVATIVES = {"jvp": "forward mode", "second_order": "a second derivative"}


@dataclass(frozen=True)
class RunPart:
    """The tallies and findings of some part of a run: one cell of the grid, or a whole target."""

    tallies: tuple[Tally, ...] = ()
    findings: tuple[Finding, ...] = ()
    offered: bool = True  # False if the target does not have the op

    @property
    def counts(self) -> dict[str, int]:
        endings = ("agreed", "failed", "inconclusive", "unsupported")
        return {ending: sum(getattr(tally, ending) for tally in self.tallies) for ending in endings}

    @property
    def major(self) -> int:
        return sum(finding.severity == "major" for finding in self.findings)

    @property
    def minor(self) -> int:
        return len(self.findings) - self.major

    @property
    def state(self) -> State:
        if self.findings:
            return "major" if self.major else "minor"
        counts = self.counts
        if counts["failed"]:  # with no finding to show for it, as when the run stopped first
            return "failed"
        if counts["agreed"]:
            return "agrees"
        if counts["inconclusive"]:
            return "inconclusive"
        return "unsupported" if counts["unsupported"] else "not run" if self.offered else "not offered"

    @property
    def in_words(self) -> str:
        """Such as "40 agreed, 2 unsupported (no dilation)"."""
        counts = ", ".join(f"{count:,} {ending}" for ending, count in self.counts.items() if count)
        reasons = "; ".join(dict.fromkeys(reason for tally in self.tallies for reason in tally.reasons))
        return (counts or "no cases") + (f" ({reasons})" if reasons else "")


@dataclass(frozen=True)
class Grid:
    """All that was asked for or reported on. `cells` has every (target, op, dtype), run or not."""

    targets: tuple[str, ...]
    ops: tuple[str, ...]
    dtypes: tuple[str, ...]
    cells: Mapping[tuple[str, str, str], RunPart]


@dataclass(frozen=True)
class Gap:
    """Ops that a target has, and on which it neither passed nor failed a single case."""

    target: str
    state: State
    ops: tuple[str, ...]

    @property
    def in_words(self) -> str:
        return f"{self.target}, {self.state}: {', '.join(self.ops)}"


def grid(run: Run) -> Grid:
    tallies, findings = defaultdict(list), defaultdict(list)
    for tally in run.tallies:
        tallies[tally.target, tally.op, tally.dtype].append(tally)
    for finding in ordered(run.findings):
        findings[finding.target, finding.op, finding.dtype].append(finding)
    asked = ([target.name for target in run.targets], run.ops, run.dtypes)
    seen = [*tallies, *findings]
    targets, ops, dtypes = (tuple(dict.fromkeys([*asked[axis], *(key[axis] for key in seen)])) for axis in range(3))
    keys = [(target, op, dtype) for target in targets for op in ops for dtype in dtypes]
    lacking = {(target.name, op) for target in run.targets for op in target.lacks}
    cells = {key: RunPart(tuple(tallies[key]), tuple(findings[key]), key[:2] not in lacking) for key in keys}
    return Grid(targets, ops, dtypes, cells)


def totals(grid: Grid) -> dict[str, RunPart]:
    return {target: _merged(grid, target, grid.ops) for target in grid.targets}


def gaps(grid: Grid) -> list[Gap]:
    found = defaultdict(list)
    for target in grid.targets:
        for op in grid.ops:
            state = _merged(grid, target, (op,)).state
            if state in ("inconclusive", "unsupported", "not run"):
                found[target, state].append(op)
    return [Gap(target, state, tuple(ops)) for (target, state), ops in found.items()]


def by_severity(found: Iterable[Defect], target: str | None = None) -> tuple[int, int]:
    """How many are major and minor, on this target or on any."""
    own = [[one.major for one in defect.members if target in (None, one.finding.target)] for defect in found]
    major = sum(map(any, own))
    return major, sum(map(bool, own)) - major


def underived(run: Run) -> dict[str, str]:
    """For each target that lacks a kind of derivative, one sentence."""
    lacking: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for tally in run.tallies:
        for stage in tally.underived:
            lacking[tally.target][stage].add(tally.op)

    def listed(ops: set[str]) -> str:
        more = f" and {counted(len(ops) - _NAMED, 'more op')}" if len(ops) > _NAMED else ""
        return ", ".join(sorted(ops)[:_NAMED]) + more

    def lacks(own: Mapping[str, set[str]]) -> str:
        stages = defaultdict(list)
        for stage, ops in sorted(own.items()):
            stages[listed(ops)].append(_DERIVATIVES.get(stage, stage))
        return ", and ".join(f"{' and '.join(names)} for {ops}" for ops, names in stages.items())

    return {target: f"{target} lacks {lacks(own)}. Such cases do not count." for target, own in lacking.items()}


def verdict(run: Run) -> str:
    """The whole run in one sentence."""
    whole = RunPart(run.tallies, run.findings)
    cases = counted(run.cases, "case")
    if run.compared and whole.state in ("major", "minor", "agrees"):
        sentence = f"{standing.headline(run)}, in {cases}"
    elif whole.findings:
        major, minor = by_severity(standing.ranked(run))
        lead = f"{major:,} major and {counted(minor, 'minor defect')}"
        sentence = f"{lead if major else f'No major defects, and {minor:,} minor,'} in {cases}"
    elif whole.state == "failed":
        sentence = f"{whole.counts['failed']:,} of {cases} failed, with no finding recorded"
    elif whole.state == "agrees":
        sentence = f"No findings in {cases}"
    elif whole.state == "inconclusive":
        sentence = f"Nothing was decided: {cases}, all inconclusive"
    else:
        sentence = "No case was judged"
    if run.interrupted:
        return f"{sentence} (interrupted)"
    if run.unreached:
        return f"Incomplete: the budget left {_unreached(run)} without a case. {sentence}"
    return f"{sentence} (incomplete)" if run.problems else sentence


def tone(run: Run) -> State:
    """The state whose colour the verdict has. A run that is not whole never gets that of a pass."""
    if standing.red(run, run.fail_on):
        return "major"
    state = RunPart(run.tallies, run.findings).state
    if state in ("major", "minor"):
        calm = run.fail_on == REGRESSION or all(finding.status == "known" for finding in run.findings)
        state = "agrees" if calm else "minor"
    whole = not (run.interrupted or problems(run))
    return state if state in ("minor", "failed") or (state == "agrees" and whole) else "inconclusive"


def problems(run: Run) -> list[str]:
    """What was asked and not done, short of an interruption."""
    return [*run.problems, *([shortfall(run)] if run.unreached else [])]


def shortfall(run: Run) -> str:
    places = [f"{one.op or 'any op'} on {one.target} in {', '.join(one.dtypes)}" for one in run.unreached]
    listed = "; ".join(places[:_NAMED]) + (f"; and {len(places) - _NAMED:,} more" if len(places) > _NAMED else "")
    return f"The budget left {_unreached(run)} without a case: {listed}. Raise it, or narrow the run with --op."


def _unreached(run: Run) -> str:
    """Such as "142 of 144 ops, and some dtypes of 1 more,"."""
    offered = {op for op in run.ops if any(op not in target.lacks for target in run.targets)}
    judged = {(tally.target, tally.op) for tally in run.tallies if tally.judged}
    short = [one for one in run.unreached if one.op]
    if not short:
        return ", ".join(dict.fromkeys(dtype for one in run.unreached for dtype in one.dtypes))
    wholly = {one.op for one in short if (one.target, one.op) not in judged}
    partly = {one.op for one in short} - wholly
    if not wholly:
        return f"some dtypes of {len(partly):,} of {counted(len(offered), 'op')}"
    return f"{len(wholly):,} of {counted(len(offered), 'op')}" + (
        f", and some dtypes of {len(partly):,} more," if partly else ""
    )


def _merged(grid: Grid, target: str, ops: tuple[str, ...]) -> RunPart:
    cells = [grid.cells[target, op, dtype] for op in ops for dtype in grid.dtypes]
    return RunPart(
        tuple(tally for cell in cells for tally in cell.tallies),
        tuple(finding for cell in cells for finding in cell.findings),
        any(cell.offered for cell in cells),
    )

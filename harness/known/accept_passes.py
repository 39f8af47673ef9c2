"""Take the cases that passed in a run into the known file, and drop those whose failure is accepted."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from layerdiff.reports.model.run import Run
from layerdiff.search.passed_cases import MOST

from . import defect_entry, fields, known_file
from .known_file import DEFECTS, PASSED
from .known_file_edits import KnownText
from .passed import KnownPasses, TargetApi

Passing = tuple[TargetApi, str]  # and a case that passed on it


def keep_passes(text: KnownText, run: Run, entered: Container[tuple[str, str]]) -> int:
    """The file takes cases only where it has fewer, or `entered` has their op and dtype, so that it stops growing."""
    targets, by_place = {target.name: target for target in run.targets}, defaultdict(list)
    for kept in text.source().kept:
        by_place[kept.op, kept.dtype].append(kept)
    fresh: list[KnownPasses] = []
    lost: set[Passing] = set()
    for one in (one for one in run.passed if one.target in targets):
        target, place = targets[one.target], (one.op, one.dtype)
        held = {(f, case) for k in by_place[place] for f in k.on if f.takes_in(target, one.api) for case in k.cases}
        lost |= {(function, case) for function, case in held if case in one.lost}
        have = {case for _, case in held}.difference(one.lost)
        if len(have) < len(one.cases) or place in entered:
            cases = [case for case in one.cases if case not in have][: max(MOST - len(have), 0)]
            fresh += [KnownPasses(*place, (case,), (TargetApi.of(target, one.api),)) for case in cases]
    if lost:
        _drop_guards(text, lost)
    _refile(text, fresh, lost)
    return len(fresh)


def _drop_guards(text: KnownText, lost: Container[Passing]) -> None:
    for section, table in text.tables(DEFECTS):
        own, _ = defect_entry.read(table)
        if (guards := tuple(case for case in own.guards if (own.home, case) not in lost)) != own.guards:
            text.rewrite(section, {"witness": replace(own, guards=guards).as_fields()["witness"]})


def _refile(text: KnownText, fresh: Sequence[KnownPasses], lost: Container[Passing]) -> None:
    """Each op has one group for each set of functions, so that a case which several share is written once."""
    filed = [(section, kept) for section, table in text.tables(PASSED) for kept in known_file.passed(table)]
    changed = {kept.op for kept in fresh} | {kept.op for section, kept in filed if section.form != "row"}
    functions: defaultdict[tuple[str, str], set[TargetApi]] = defaultdict(set)
    for kept in (*(kept for _, kept in filed), *fresh):
        for function, case in itertools.product(kept.on, kept.cases):
            if (function, case) in lost:
                changed.add(kept.op)
            else:
                functions[kept.op, case].add(function)
    groups = {op: defaultdict[tuple[TargetApi, ...], list[str]](list) for op in sorted(changed)}
    for (op, case), own in functions.items():
        if op in groups:
            groups[op][tuple(sorted(own))].append(case)
    text.set_passed(
        {
            op: [{"on": list(map(fields.function_fields, on)), "cases": cases} for on, cases in own.items()]
            for op, own in groups.items()
        }
    )

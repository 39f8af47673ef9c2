"""Take the cases that passed in a run into the known file, and drop those whose failure is accepted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator

from layerdiff.reports.model.run import Run
from layerdiff.search.passed_cases import MOST

from . import defect_entry, fields, known_file
from .known_file import DEFECTS, PASSED
from .known_file_edits import KnownText
from .passed import TargetApi

Passing = tuple[TargetApi, str]  # and a case that passed on it


def keep_passes(text: KnownText, run: Run, entered: Container[tuple[str, str]]) -> int:
    """The file takes cases only where it has fewer, or `entered` has their op and dtype, so that it stops growing."""
    targets, by_place = {target.name: target for target in run.targets}, defaultdict(list)
    for kept in text.source().kept:
        by_place[kept.op, kept.dtype].append(kept)
    fresh: list[Passing] = []
    lost: set[Passing] = set()
    for one in (one for one in run.passed if one.target in targets):
        target, place = targets[one.target], (one.op, one.dtype)
        held = {(f, case) for k in by_place[place] for f in k.on if f.takes_in(target, one.api) for case in k.cases}
        lost |= {(function, case) for function, case in held if case in one.lost}
        have = {case for _, case in held}.difference(one.lost)
        if len(have) < len(one.cases) or place in entered:
            cases = [case for case in one.cases if case not in have][: max(MOST - len(have), 0)]
            fresh += [(TargetApi.of(target, one.api), case) for case in cases]
    _add(text, [*fresh, *(_drop(text, lost) if lost else ())])
    return len(fresh)


def _drop(text: KnownText, lost: Collection[Passing]) -> Iterator[Passing]:
    """Yields the dropped cases on those functions of their table that have not lost them."""
    for section, table in text.tables(DEFECTS):
        own, _ = defect_entry.read(table)
        if len(guards := [case for case in own.guards if (own.home, case) not in lost]) < len(own.guards):
            text.rewrite(section, {"guards": guards})
    for section, table in text.tables(PASSED):
        held = [(own, case) for kept in known_file.passed(table) for own in kept.on for case in kept.cases]
        if gone := {case for own, case in held if (own, case) in lost}:
            yield from (passing for passing in held if passing[1] in gone and passing not in lost)
            if left := list(dict.fromkeys(case for _, case in held if case not in gone)):
                text.rewrite(section, {"cases": left})
            else:
                text.replace([section], PASSED, None)


def _add(text: KnownText, passed: Iterable[Passing]) -> None:
    """One table for each set of functions, so that a case which several share is written once."""
    functions, groups = defaultdict(set), defaultdict(list)
    for function, case in passed:
        functions[case].add(function)
    for case, own in functions.items():
        groups[tuple(sorted(own))].append(case)
    tables = text.tables(PASSED) if groups else ()
    filed = {tuple(sorted(map(fields.function, table.tables("on")))): (section, table) for section, table in tables}
    for on, cases in groups.items():
        if on in filed:
            text.rewrite(filed[on][0], {"cases": [*fields.texts(filed[on][1], "cases"), *cases]})
        else:
            text.add(PASSED, {"on": [fields.function_fields(one) for one in on], "cases": cases})

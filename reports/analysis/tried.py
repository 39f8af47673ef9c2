"""The sizes and kinds of call that a run tried on each target, and those that it did not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from layerdiff.reports.model.run import Run, Tried

UNTRIED, NEVER_TRIED = "Not tried this time", "Never tried"


def joined(parts: Iterable[Tried]) -> tuple[Tried, ...]:
    """One for each target. What any part has tried is tried. The order of the parts does not count."""
    targets: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for part in parts:
        for title, items in part.lists.items():
            targets[part.target][title].update(items)
    for lists in targets.values():
        lists[UNTRIED] -= {item for title, items in lists.items() if title != UNTRIED for item in items}
    return tuple(
        Tried(target, {title: tuple(sorted(lists[title])) for title in sorted(lists) if lists[title]})
        for target, lists in sorted(targets.items())
    )


def lines(run: Run) -> list[str]:
    """Targets that have the same list share its line."""
    sharing: defaultdict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for one in run.tried:
        for own in one.lists.items():
            sharing[own].append(one.target)
    ordered = sorted(sharing.items(), key=lambda pair: (pair[0][0] == NEVER_TRIED, pair[0][0] == UNTRIED, pair[0][0]))
    return [
        title + (f", on {', '.join(targets)}" if len(targets) < len(run.tried) else "") + f": {'; '.join(items)}"
        for (title, items), targets in ordered
    ]

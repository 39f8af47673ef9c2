"""Binary search among places of which some cannot be tried."""

from __future__ import annotations

from collections.abc import Callable


def boundary(count: int, changed: Callable[[int], bool | None]) -> tuple[int, int]:
    """The last place that is as the first is, and the first that is as the last is.

    `changed` gives None for a place that cannot be tried. Only such places lie between the two.
    """
    before, after, skipped = 0, count - 1, set[int]()
    while untried := [place for place in range(before + 1, after) if place not in skipped]:
        place = untried[len(untried) // 2]
        match changed(place):
            case None:
                skipped.add(place)
            case True:
                after = place
            case False:
                before = place
    return before, after

"""What the page's script reads one op at a time: its tallies with their accuracy, and its witnesses' exhibits."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any

from layerdiff.reports.model.exhibit import Exhibit, Reply, key_of
from layerdiff.reports.model.run import CURVE_BINADES, CURVE_STEPS, Run, Tally

from .page_data import witness_key

QUANTILES = {"low": 0.25, "median": 0.5, "high": 0.75, "most": 0.9, "worst": 1.0}


def by_op(run: Run, ops: Sequence[str]) -> list[dict[str, Any]]:
    numbers: dict[str, dict[str, Any]] = {op: {"tallies": [], "exhibits": {}} for op in ops}
    for tally in run.tallies:
        numbers[tally.op]["tallies"].append(_tally(tally))
    exhibits = {exhibit.key: exhibit for exhibit in map(_marked_alike, _pooled(run.exhibits))}
    for finding in run.findings:
        for position, witness in enumerate(finding.causes):
            if exhibit := exhibits.get(key_of(finding, witness)):
                replies = [vars(reply) for reply in exhibit.replies]
                numbers[finding.op]["exhibits"][witness_key(finding, position)] = {**vars(exhibit), "replies": replies}
    return list(numbers.values())


def curve_middles() -> list[float]:
    """The x in the middle of each bin of a curve."""
    sizes = [2 ** ((step + 0.5) / CURVE_STEPS - CURVE_BINADES) for step in range(2 * CURVE_BINADES * CURVE_STEPS)]
    return [float(f"{x:.3g}") for x in (*(-size for size in reversed(sizes)), *sizes)]


def quantiles(bins: Mapping[str, int]) -> dict[str, float]:
    """Each is the upper edge of a bin, so none understates the error. Empty if there are no cases."""
    counted = []
    for edge, count in bins.items():
        with suppress(ValueError):  # a later release may name other bins
            if count > 0:
                counted += [(float(edge), count)]
    counted.sort()
    if not (totals := list(accumulate(count for _, count in counted))):
        return {}
    doubt = min(totals[-1] ** -0.5, 0.5)  # two standard errors of a rank, so the true median is most likely between
    shares = {**QUANTILES, "floor": 0.5 - doubt, "ceiling": 0.5 + doubt}
    edges = {name: counted[bisect_left(totals, math.ceil(share * totals[-1]))][0] for name, share in shares.items()}
    return {**edges, "cases": totals[-1]}


def _tally(tally: Tally) -> dict[str, Any]:
    spread = {stage: own for stage, bins in tally.spread.items() if (own := quantiles(bins))}
    return {**vars(tally), "spread": spread}


def _marked_alike(exhibit: Exhibit) -> Exhibit:
    """Replies that were pooled, and those of an earlier release, were each marked by a bound of their own."""
    if not exhibit.allowed or not exhibit.replies:
        return exhibit
    own = exhibit.replies[0]

    def is_wrong(reply: Reply, place: int) -> bool:
        if reply.values[place : place + 1] == own.values[place : place + 1]:
            return place in own.wrong
        error, allowed = reply.ulps[place], exhibit.allowed[place]
        flushed = not reply.values[place].strip("-0.")  # that is discounted in its verdict, but not in its error
        return place in reply.wrong if error == allowed or flushed else error > allowed

    def marked(reply: Reply) -> Reply:
        places = range(min(len(reply.values), len(reply.ulps), len(exhibit.allowed)))
        wrong = tuple(place for place in places if is_wrong(reply, place))
        return replace(reply, wrong=wrong, wrong_in_all=reply.wrong_in_all + len(wrong) - len(reply.wrong))

    return replace(exhibit, replies=(own, *map(marked, exhibit.replies[1:])))


def _pooled(exhibits: Sequence[Exhibit]) -> list[Exhibit]:
    """Targets that ran apart and were merged never asked each other, but some have shrunk to the same case."""
    alike = defaultdict(list)
    for exhibit in exhibits:
        alike[exhibit.case, exhibit.result, exhibit.indices, exhibit.want].append(exhibit)
    pooled = []
    for group in alike.values():
        answered = {(r.target, r.api): r for one in group for r in one.replies if r.outcome != "not asked"}
        for exhibit in group:
            own = {(r.target, r.api): r for r in exhibit.replies}
            own |= {key: r for key, r in answered.items() if key not in own or own[key].outcome == "not asked"}
            pooled.append(replace(exhibit, replies=tuple(own.values())))
    return pooled

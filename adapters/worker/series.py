"""Many calls of one signature as one message, and their observations as one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..call import Call, Calls, Observation, Tensor

UNLIKE = Observation("unsupported", message="the calls did not all end alike")


def each(calls: Calls) -> Iterator[Call]:
    for run, count in zip(calls.runs, calls.counts, strict=True):
        for number in range(count):
            call = object.__new__(Call)  # `dataclasses.replace` takes five times as long
            vars(call).update(
                vars(run),
                tensors={name: x and _row(x, number) for name, x in run.tensors.items()},
                cotangents=tuple([dy and _row(dy, number) for dy in run.cotangents]),
                tangents={name: _row(t, number) for name, t in run.tangents.items()},
            )
            yield call


def observed(calls: Calls, observe: Callable[[Call], Observation]) -> Observation:
    """The results of one call after another along a first axis, unless they differ in more than their values."""
    seen = []
    for call in each(calls):
        seen.append(observe(call))
        if seen[-1].mishap:
            return seen[-1]
    if len(set(map(form, seen))) > 1:
        return UNLIKE
    columns = zip(*map(_results, seen), strict=True)
    stacked = [own[0] and replace(own[0], values=np.array([x.values for x in own if x])) for own in columns]
    return _with(seen[0], stacked)


def row(seen: Observation, number: int) -> Observation:
    """One call's part of what was `observed`."""
    return _with(seen, [x and _row(x, number) for x in _results(seen)])


def form(seen: Observation) -> Hashable:
    """All that it says beside the values and the answers to probes."""
    types = tuple([x and (x.dtype, x.values.shape) for x in _results(seen)])
    return seen.status, seen.message, seen.changed, seen.misplaced, seen.caveat, len(seen.outputs), types


def _row(x: Tensor, number: int) -> Tensor:
    return Tensor(x.values[number, ...], x.dtype, x.layout)


def _results(seen: Observation) -> list[Tensor | None]:
    return [*seen.outputs, *seen.gradients.values(), *(seen.tangents or ()), *(seen.second or {}).values()]


def _with(seen: Observation, results: Sequence[Tensor | None]) -> Observation:
    new = iter(results).__next__
    return replace(
        seen,
        outputs=tuple(new() or y for y in seen.outputs),
        gradients={name: new() for name in seen.gradients},
        tangents=seen.tangents and tuple(new() for _ in seen.tangents),
        second=seen.second and {name: new() for name in seen.second},
    )

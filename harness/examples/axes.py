"""Which of an example's axes may have other lengths. The reference is asked. Axes of equal length stay equal."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from layerdiff.cases.declare.draw import LONG, Shape

from .example import Example
from .values import holds_offsets

Lengths = Mapping[int, int]  # each new length, by the example's
Work = Callable[[Lengths], int | None]  # of the reference, or None if it refuses those lengths

CASE_WORK = 3_000_000  # elements that the reference may compute in a drawn case
_FEW = 3
_RUNGS = (16, 64, 300, 1040, 4099, 16_384, LONG[-1])


@dataclass(frozen=True)
class FreeAxis:
    given: int
    step: int  # of which its length is a multiple
    least: int  # a short length that is known to work
    longest: int


def free_axes(example: Example, work: Work, limits: tuple[int, int]) -> list[FreeAxis]:
    """In the order of the first tensor's axes, which come last, so that its last one takes the widths of models.

    `limits` are for the other axes and for that one, unless they are longer in the example.
    """
    lengths: dict[int, int] = {}
    steps: dict[int, int] = {}
    candidates = _candidates(example)
    for given in sorted(candidates, reverse=True):
        for step in sorted({given, *(step for step in (1, 2, 4, 8, 16, 32, 64, 128) if given % step == 0)}):
            # Something may need a least length, as the largest k of a row does.
            tries = (n for n in (_FEW * step, 37 * step, given - step) if 1 < n < given or n == _FEW * step != given)
            if found := next((n for n in (*tries, given + step) if work({**lengths, given: n}) is not None), None):
                lengths[given], steps[given] = min(found, given), step
                break
    base = work(lengths) or 0
    axes = []
    for given in (given for given in candidates if given in steps):
        most = max(limits[given == candidates[-1]], given)
        axes.append(
            FreeAxis(given, steps[given], lengths[given], _longest(given, steps[given], lengths, work, base, most))
        )
    return axes


def resized(shape: Shape, lengths: Lengths) -> Shape:
    return tuple(lengths.get(length, length) for length in shape)


def rounded_up(length: int, step: int) -> int:
    return -(-length // step) * step


def _candidates(example: Example) -> list[int]:
    """An axis of length 1 may be there to be broadcast."""
    inputs = [given for given in example.tensors.values() if given.part == "input"]
    shapes = [given.spec.shape for given in (*inputs[1:], *inputs[:1])]
    lengths = list(dict.fromkeys(length for shape in reversed(shapes) for length in reversed(shape)))[::-1]
    fixed = {0, 1, *example.lengths}
    for given in example.tensors.values():
        if given.part != "input":
            fixed.update(given.spec.shape)
        elif holds_offsets(given, set(lengths)):
            fixed.update((*given.spec.shape, int(given.spec.values()[-1])))
    return [length for length in lengths if length not in fixed]


def _longest(given: int, step: int, lengths: Lengths, work: Work, base: int, most: int) -> int:
    """Found from below, since the work may grow with the square of a length."""
    longest = lengths[given]
    for length in (rounded_up(rung, step) for rung in _RUNGS if lengths[given] < rung <= most):
        found = work({**lengths, given: length})
        if found is None or found > max(CASE_WORK, 2 * base):
            break
        longest = length
    return longest

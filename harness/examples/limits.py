"""The limit on the size of a check's tensors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from layerdiff.cases.model.case import HUGE
from layerdiff.errors import UsageError

MOST_ELEMENTS = 2**31  # in all of one case's tensors
BYTES_EACH = 80  # that judging takes at least, for each element of the largest of them


def require_within_limit(shapes: Iterable[Sequence[int]]) -> None:
    sizes = [math.prod(shape) for shape in shapes]
    if sum(sizes) > MOST_ELEMENTS:
        raise UsageError(f"these tensors are too large: they have {sum(sizes):,} elements, and the limit is 2^31")
    require_room(max(sizes, default=0), "a tensor of")


def require_room(elements: int, what: str) -> None:
    if elements <= HUGE:
        return
    import psutil  # only a huge case needs to know the machine

    needed, there = BYTES_EACH * elements, psutil.virtual_memory().total
    if needed > there:
        raise UsageError(
            f"{what} {elements:,} elements is too large for this machine: judging it takes about "
            f"{needed / 2**30:.0f} GiB of memory, and there are {there / 2**30:.0f}. Give it fewer rows."
        )

"""Exceptions that say more of the process than of the call: its memory has run out, or its GPU is unusable."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..call import Call, Observation
from ..failure import OUT_OF_MEMORY, UNUSABLE, describe

# The same words every time, since the sizes in a framework's own depend on the machine.
STARVED = Observation("unsupported", message="the machine ran out of memory", mishap="out of memory")


def with_mishap(seen: Observation) -> Observation:
    """The observation as it is to be judged. A lack of memory is unsupported, and an unusable device is a crash."""
    if seen.mishap or not (seen.message or seen.inferences):
        return seen
    for message in (seen.message, *(probe.message for probe in seen.inferences)):
        if UNUSABLE.search(message):
            return unusable(message)
    if OUT_OF_MEMORY.search(seen.message):
        return STARVED
    return replace(seen, inferences=tuple(p for p in seen.inferences if not OUT_OF_MEMORY.search(p.message)))


def unusable(message: str) -> Observation:
    """It names no later stage, since a GPU reports a fault at whatever step next waits for it."""
    return Observation("crashed", message=f"the device became unusable: {message}", mishap="unusable device")


def guarded(observe: Callable[[Call], Observation], call: Call) -> Observation:
    """`with_mishap(observe(call))`. A mishap can also strike in a driver's own steps, which catch nothing."""
    try:
        return with_mishap(observe(call))
    except Exception as error:
        if (seen := with_mishap(Observation("raised", message=describe(error)))).mishap:
            return seen
        raise

"""What a script is asked to show."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..call import Stage

RETRACE = "a second call"


@dataclass(frozen=True)
class Wanted:
    """What a script is to show.

    Its body leaves `got`, a float64 array, and `got_dtype` for `item` at `stage`. The item is an output's index for the
    stages forward and jvp, and a differentiated tensor's name for the other two. On a device other than the first
    CPU it also leaves `got_place`, in the words of `Misplaced`.

    With a `probe`, the body runs nothing and leaves `got_dtype`, `got_shape` and `got_weak` as that probe infers them.
    With the probe RETRACE, it makes the call twice and leaves `retraced`, which is true if the second call traced.
    """

    stage: Stage
    item: int | str
    mode: str = "eager"
    device: str = "cpu"
    probe: str = ""
    env: Mapping[str, str] = field(default_factory=dict)  # the target's own
    compiled_at: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # as in the observation

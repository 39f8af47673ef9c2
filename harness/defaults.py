"""How much work is done unless the user says otherwise. The pytest plugin sets the seed and effort of checks."""

from __future__ import annotations

from dataclasses import dataclass

RUN_CASES = 100  # for each op and target
RUN_JOBS = 6  # enough to keep three workers and the judge busy
CHECK_CASES = 600
HEAVY_CHECK_CASES = 400  # for an op of three or more required tensors, whose trials cost most


@dataclass(frozen=True)
class CheckSettings:
    seed: int = 0
    effort: float = 1.0  # multiplies the number of cases


check_settings = CheckSettings()

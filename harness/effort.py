"""What each kind of run can afford beside its cases."""

from __future__ import annotations

from dataclasses import dataclass, replace

EIGHTHS = 8


@dataclass(frozen=True)
class Effort:
    real: int = EIGHTHS  # of so many signatures, those that are compiled as a user's would be, and not on a screen
    shares: bool = False  # whether an op's dtypes build on each other, so that a defect is shrunk and probed once
    brief: bool = False  # whether it keeps to a few sizes and ways of calling
    shrinks_minors: bool = True
    dear_evidence: bool = True  # whether a witness is also run in a mode that compiles each step


FULL = Effort()  # with a number of cases, where a job's result depends on that job alone
QUICK_LOOK = Effort(real=1, shares=True, brief=True, dear_evidence=False)
AMPLE_BUDGET = Effort(shares=True)
SHORT_BUDGET = replace(AMPLE_BUDGET, real=4, dear_evidence=False)
SHORT_GLANCE = replace(SHORT_BUDGET, real=1)  # its first round
SCANT_BUDGET = replace(QUICK_LOOK, shrinks_minors=False)

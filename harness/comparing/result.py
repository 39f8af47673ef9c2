"""The result of a comparison."""

from __future__ import annotations

from dataclasses import dataclass

from layerdiff.models.result import ModelResult
from layerdiff.reports.model.finding import Finding


def shown(name: str) -> str:
    return name or "the model's own steps"


@dataclass(frozen=True)
class Difference:
    layer: str  # the original's module. It is empty for the model's own steps.
    partner: str  # the port's
    stage: str  # forward or gradient
    reason: str | None  # such as "eps", if a probe has borne one out
    sentence: str
    finding: Finding


@dataclass(frozen=True, repr=False)
class CompareResult(ModelResult):
    """False if the two differ by more than rounding explains. Print it to read the summary."""

    differences: tuple[Difference, ...] = ()  # the independent ones, in order: forward, and then backward

    @property
    def first(self) -> Finding | None:
        """The finding at which the two first part."""
        return self.differences[0].finding if self.differences else None

"""What an audit or a comparison found, layer by layer. It holds no tensor of the user's."""

from __future__ import annotations

from dataclasses import dataclass

AUDIT, COMPARISON = "audit", "comparison"
AGREED, MINOR, MAJOR, INCONCLUSIVE, NOT_JUDGED = "agreed", "minor", "major", "inconclusive", "not judged"
FUSED = "fused"  # in a comparison: the port has no such value, and a later layer that depends on it agrees
JUDGED = (AGREED, MINOR, MAJOR, FUSED)


@dataclass(frozen=True)
class LayerRow:
    """One layer call in one dtype and stage. An error is the norm of the difference over the norm of what is right."""

    layer: str  # the module's dotted name, which is empty for the model's own steps
    op: str
    dtype: str  # of the run
    stage: str  # forward or gradient
    own_error: float | None  # on identical input
    accumulated_error: float | None  # against the whole model in a wider dtype, or against the original's own run
    headroom: float | None  # the factor by which its values may change before they meet the nearest limit
    status: str
    depth: int = 0  # its place among the layer calls, in order of execution
    module: str = ""  # the class of its module
    shapes: str = ""  # such as "(1, 64, 768) -> (1, 64, 3072)"
    held_to: str = ""  # "the reference", "itself" or "the original"
    sampled: float = 1.0  # the share of its results' elements that was judged
    largest: float | None = None  # the largest size in its input, or in a gradient's row in its cotangent
    limit: str = ""  # what the headroom is measured to, in words
    overflow_headroom: float | None = None
    underflow_headroom: float | None = None
    defect_headroom: float | None = None
    partner: str = ""  # in a comparison, the port's layer
    note: str = ""  # why it was not judged, or what else is known of it
    finding: str = ""  # the id of its worst finding


NUMBERS = tuple(name for name, kind in LayerRow.__annotations__.items() if "float" in kind)  # of a row's fields


@dataclass(frozen=True)
class ModelRecord:
    task: str  # AUDIT or COMPARISON
    name: str  # of the model, or of the original
    verdict: str  # one sentence
    summary: tuple[str, ...]  # the paragraphs that follow it. One may have several lines.
    layers: tuple[LayerRow, ...]  # in order of execution, for each dtype and stage
    port: str = ""

    @property
    def subject(self) -> str:
        """Such as "an audit of GPT2Model"."""
        if self.task == COMPARISON:
            return f"a comparison of {self.name} with {self.port or 'its port'}"
        return f"an audit of {self.name}"

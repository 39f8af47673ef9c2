"""The audit of a model in one dtype."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from layerdiff.adapters.models.trace import Trace
from layerdiff.known.entry import KnownEntry
from layerdiff.models.cotangents import loss_of, starting_cotangents
from layerdiff.models.layers import Layer, audited_layers
from layerdiff.models.opening import OpenModel
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.whole_model import LayerRow

from .baseline import Baseline
from .first_nan import FirstNan, first_nan
from .one_layer import Auditor, LayerAudit
from .own_error import OnlyMoves
from .posing import Poser


@dataclass(frozen=True)
class Outcome:
    """Of the whole model."""

    error: float | None  # of its outputs
    nan: FirstNan | None


@dataclass(frozen=True)
class DtypeAudit:
    dtype: str
    outcome: Outcome
    rows: tuple[LayerRow, ...]
    findings: tuple[Finding, ...]
    has_loss: bool
    in_dtype: int  # how many layer calls worked in it


@contextmanager
def passes(opened: OpenModel, dtype: str, backward: bool, in_float32: Collection[str] = ()) -> Iterator[Trace]:
    with opened.run(dtype, backward=backward, in_float32=in_float32) as trace:
        if backward:
            trace.pull(starting_cotangents(trace))
        yield trace


def outcome_of(baseline: Baseline, layers: Sequence[Layer]) -> Outcome:
    return Outcome(baseline.error(baseline.trace.outputs.values()), first_nan(baseline, layers))


def audit_in(
    opened: OpenModel,
    dtype: str,
    wide: Trace | None,
    backward: bool,
    accepted: Sequence[KnownEntry],
    tell: Callable[[int, int, str], None],
) -> DtypeAudit:
    with passes(opened, dtype, backward) as trace:
        layers = audited_layers(trace)
        baseline = Baseline(trace, layers, wide)
        outcome = outcome_of(baseline, layers)
        auditor = Auditor(Poser(opened, trace), baseline, dtype, outcome.nan, accepted)
        results: list[tuple[LayerRow, Finding | None]] = []
        depth = in_dtype = 0
        for done, layer in enumerate(layers):
            tell(done, len(layers), layer.name)
            with suppress(OnlyMoves):
                own = LayerAudit(auditor, layer)
                results += own.results(depth)
                depth, in_dtype = depth + 1, in_dtype + (own.precision.name == dtype)
                del own  # or two layers' tensors would be held at once
        rows, findings = tuple(row for row, _ in results), tuple(finding for _, finding in results if finding)
        return DtypeAudit(dtype, outcome, rows, findings, loss_of(trace) is not None, in_dtype)

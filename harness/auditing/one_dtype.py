"""The audit of a model in one dtype."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from layerdiff.adapters.models.trace import Trace
from layerdiff.known.entry import KnownEntry
from layerdiff.models.cotangents import loss_of, starting_cotangents
from layerdiff.models.layers import audited_layers
from layerdiff.models.opening import OpenModel
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.whole_model import LayerRow

from .baseline import Baseline
from .first_nan import FirstNan, first_nan
from .one_layer import Auditor, LayerAudit
from .own_error import OnlyMoves
from .posing import Poser


@dataclass(frozen=True)
class DtypeAudit:
    dtype: str
    error: float | None  # of the model's outputs
    gradient_error: float | None  # of all its weights' and inputs' gradients together
    nan: FirstNan | None
    rows: tuple[LayerRow, ...]
    findings: tuple[Finding, ...]
    has_loss: bool
    in_dtype: int  # how many layer calls worked in it

    @property
    def majors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "major"]


@dataclass(frozen=True)
class Audits:
    """Of one model, in dtypes that share a run in a wider one."""

    opened: OpenModel
    wide: Trace | None
    backward: bool
    accepted: Sequence[KnownEntry]
    tell: Callable[[int, int, str, str], None]  # as a progress bar takes it

    def in_dtype(self, dtype: str, in_float32: Collection[str] = (), only: Collection[str] | None = None) -> DtypeAudit:
        """With `only`, no layers are judged but those of these modules."""
        self.tell(0, 1, dtype, "trying some layers in float32" if in_float32 else "running the model")
        with passes(self.opened, dtype, self.backward, in_float32) as trace:
            layers, baseline = audited_layers(trace), Baseline(trace, self.wide)
            nan = first_nan(baseline, layers)
            auditor = Auditor(Poser(self.opened, trace), baseline, dtype, nan, self.accepted)
            results: list[tuple[LayerRow, Finding | None]] = []
            depth = in_dtype = 0
            for done, layer in enumerate(layers):
                if only is None or layer.name in only:
                    self.tell(done, len(layers), f"layers in {dtype}", layer.name)
                    with suppress(OnlyMoves):
                        own = LayerAudit(auditor, layer)
                        results += own.results(depth)
                        depth, in_dtype = depth + 1, in_dtype + (own.precision.name == dtype)
                        del own  # or two layers' tensors would be held at once
            errors = baseline.error_of_outputs(), baseline.error_of_all_gradients() if only is None else None
            rows, findings = tuple(row for row, _ in results), tuple(finding for _, finding in results if finding)
            return DtypeAudit(dtype, *errors, nan, rows, findings, loss_of(trace) is not None, in_dtype)


@contextmanager
def passes(opened: OpenModel, dtype: str, backward: bool, in_float32: Collection[str] = ()) -> Iterator[Trace]:
    with opened.run(dtype, backward=backward, in_float32=in_float32) as trace:
        if backward:
            trace.pull(starting_cotangents(trace))
        yield trace

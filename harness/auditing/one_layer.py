"""All that is measured of one layer call in one dtype: its rows of the table, and its findings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import coarsest
from layerdiff.cases.model.dtypes import HALF, PRECISIONS
from layerdiff.known.entry import KnownEntry
from layerdiff.models.layers import Layer
from layerdiff.reports.model import whole_model
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.whole_model import LayerRow

from . import known_defects
from .baseline import Baseline, wider
from .findings import finding_of, flaw_of, flaw_of_nan
from .first_nan import FirstNan
from .inner_overflow import InnerOverflow
from .known_defects import Nearness
from .magnitudes import is_mask, largest, norm, widened, worst
from .own_error import Graded, LayerJudge
from .posing import Posed, Poser, Unjudged
from .sampling import SAMPLE, fewer_rows

LOST = 0.01  # of a gradient's norm, from which it counts as underflowing
UNDERFLOW = f"underflow of {LOST:.0%} of its gradient"
OVERFLOW = "overflow of its result"
PROBED = 2**13  # elements, on which an overflow inside a layer is looked for


@dataclass(frozen=True)
class Auditor:
    """Of one run."""

    poser: Poser
    baseline: Baseline
    dtype: str
    nan: FirstNan | None
    accepted: Sequence[KnownEntry]  # from the user's own known file


class LayerAudit:
    def __init__(self, auditor: Auditor, layer: Layer) -> None:
        """Raises OnlyMoves."""
        self.auditor, self.layer, self.trace = auditor, layer, auditor.poser.trace
        self.judge = LayerJudge(auditor.poser, layer)
        self.data = [n for n in layer.inputs if self.trace.values[n].role not in ("parameter", "state")]
        self.posed: Posed | None = None
        self.graded: list[Graded] = []
        self.unjudged = layer.opaque
        try:
            if not layer.opaque:
                self.posed = auditor.poser.posed(layer)
                self.graded = [] if self._downstream("forward") else self.judge.graded(self.posed)
        except Unjudged as error:
            self.unjudged = str(error)
        floats = [n for n in (*layer.inputs, *layer.outputs) if self.trace.values[n].is_float]
        self.precision = coarsest({self.trace.values[n].dtype for n in floats})
        self.inner = self._inner_overflow()

    def results(self, depth: int) -> list[tuple[LayerRow, Finding | None]]:
        backward = all(
            any(n in self.trace.cotangents for n in ends) for ends in (self.layer.inputs, self.layer.outputs)
        )
        return [self._row(depth, stage) for stage in ("forward", "gradient")[: 1 + backward]]

    def _row(self, depth: int, stage: str) -> tuple[LayerRow, Finding | None]:
        layer, baseline, forward = self.layer, self.auditor.baseline, stage == "forward"
        downstream = self._downstream(stage)
        graded = [one for one in self.graded if one.stage == stage and not downstream]
        arrays = [self.trace.values[n].read() for n in self.data if self.trace.values[n].is_float]
        masked = any(map(is_mask, arrays)) or not all(self.trace.values[n].is_float for n in layer.inputs)
        if not forward:
            arrays = [self.trace.cotangents[n]() for n in layer.outputs if n in self.trace.cotangents]
        reached = worst([largest(x, masked=masked) for x in arrays if not is_mask(x)])
        near = self._nearest_defect(stage)
        limits = [
            self._overflow(stage, masked),
            None if forward else self._underflow(),
            (near.factor, near.words) if near else None,
        ]
        headroom, limit = min(filter(None, limits), default=(None, ""))
        finding = self._finding(stage, graded, near)
        note = "its input holds NaN or inf already" if downstream else self.unjudged or self.judge.note
        row = LayerRow(
            layer=layer.name,
            op=layer.op,
            dtype=self.auditor.dtype,
            stage=stage,
            own_error=worst([one.error for one in graded]),
            accumulated_error=baseline.error(layer.outputs) if forward else baseline.gradient_error(self._pulled()),
            headroom=headroom,
            status=finding.severity if finding else _status(graded, downstream=downstream),
            depth=depth,
            module=layer.kind,
            shapes=self._shapes(),
            held_to=" and ".join(dict.fromkeys(one.held_to for one in graded)),
            sampled=min((one.posed.share for one in graded), default=0.0),
            largest=reached,
            limit=limit,
            overflow_headroom=limits[0][0] if limits[0] else None,
            underflow_headroom=limits[1][0] if limits[1] else None,
            defect_headroom=near.factor if near else None,
            note=note or ("" if graded else "no result of it has an answer"),
            finding=finding.id if finding else "",
        )
        return row, finding

    def _finding(self, stage: str, graded: Sequence[Graded], near: Nearness | None) -> Finding | None:
        auditor, nan = self.auditor, self.auditor.nan
        overflows = bool(self.inner and self.inner.spoils(1.0, stage))
        made = {self.trace.values[n].dtype for at in self.layer.operations for n in self.trace.operations[at].results}
        eps = coarsest({auditor.dtype, *made} & PRECISIONS.keys()).eps
        flaws = [own for one in graded if (own := flaw_of(one, self.layer, eps, overflows=overflows))]
        if nan and (nan.layer, nan.stage) == (self.layer, stage):
            flaws.insert(0, flaw_of_nan(nan, auditor.dtype, wider(auditor.dtype)))
        flaw = max(flaws, key=lambda one: one.major, default=None)
        if flaw is None:
            return None
        finding = finding_of(flaw, self.layer, auditor.dtype, stage, auditor.poser.opened.target, self._shapes())
        if near is None or near.factor > 1 or flaw.cause is Cause.UNDERFLOW:
            return finding
        finding = replace(finding, note=f"It meets {near.words}.", link=near.entry.link)
        return replace(finding, status="known") if near.entry in auditor.accepted else finding

    def _downstream(self, stage: str) -> bool:
        arrays = [self.trace.values[n].read() for n in self.data if self.trace.values[n].is_float]
        if any(not widened(x).max(initial=0) < math.inf for x in arrays):  # -inf is a mask
            return True
        cotangents = (self.trace.cotangents.get(n) for n in self.layer.outputs) if stage != "forward" else ()
        return any(not np.isfinite(widened(read())).all() for read in cotangents if read)

    def _pulled(self) -> list[int]:
        """Its inputs that have a gradient, or for an embedding its weights."""
        return [n for n in self.data if n in self.trace.cotangents] or [*self.layer.inputs]

    def _inner_overflow(self) -> InnerOverflow | None:
        """The framework's own single kernels widen what is inside them."""
        layer, posed = self.layer, self.posed
        fused = layer.call and (
            len(layer.operations) == 1 or OPS[layer.call.op].family in ("linear", "convolution", "embedding")
        )
        if self.precision is not HALF or fused or posed is None or not self.graded:
            return None
        replays = {}

        def works(smaller: Posed) -> bool:
            with suppress(Unjudged):
                program = (replay := self.judge.recorded(smaller)).program
                if all(
                    not dy or dy.values.shape == program.shape(y)
                    for dy, y in zip(smaller.cotangents, program.outputs, strict=True)
                ):
                    replays[smaller.size] = replay
            return smaller.size in replays

        part = fewer_rows(posed, self.judge.weights, PROBED, works)
        if part.size > 16 * SAMPLE or not (part.size in replays or works(part)):
            return None
        return InnerOverflow(replays[part.size], part, {*self.judge.weights, *self.judge.fixed(part)})

    def _overflow(self, stage: str, masked: bool) -> tuple[float, str] | None:
        results = (
            self.posed.results.items()
            if self.posed
            else enumerate(self.trace.values[n].tensor() for n in self.layer.outputs)
        )
        own = [x for item, x in results if x.dtype in PRECISIONS and isinstance(item, int) == (stage == "forward")]
        sizes = [(PRECISIONS[x.dtype].largest, largest(x.values, masked=masked)) for x in own]
        limits = [(most / size, OVERFLOW) for most, size in sizes if size]
        if self.inner and (factor := self.inner.factor(stage)):
            limits.append((factor, f"an overflow inside it, from inputs of {factor * self.inner.reached:.3g}"))
        if (nan := self.auditor.nan) and (nan.layer, nan.stage) == (self.layer, stage) and nan.wide:
            limits += [(self.precision.largest / abs(nan.wide), OVERFLOW)] * math.isfinite(nan.wide)
        return min(limits, default=None)

    def _underflow(self) -> tuple[float, str] | None:
        """Near zero, each element is off by up to half a step. Hardware keeps only float16's subnormals."""
        factors = []
        for number in (n for n in self.data if n in self.trace.cotangents):
            wide, precision = self.auditor.baseline.cotangent(number), PRECISIONS[self.trace.values[number].dtype]
            dx = self.trace.cotangents[number]() if wide is None else wide
            if (count := np.count_nonzero(dx)) and math.isfinite(size := norm(widened(dx))):
                step = precision.quantum if precision.short_range else precision.tiny
                factors.append(LOST * size / (step * math.sqrt(count / 12)))
        return (min(factors), UNDERFLOW) if factors else None

    def _nearest_defect(self, stage: str) -> Nearness | None:
        auditor, call = self.auditor, self.layer.call
        if call is None or self.posed is None:
            return None
        every = (*auditor.accepted, *known_defects.shipped())
        if not (entries := known_defects.entries_for(every, auditor.poser.opened.target, call.api, call.op)):
            return None
        posed = auditor.poser.as_op(self.layer, self.posed, OPS[call.op].definition.tensors)
        return known_defects.nearest(entries, call.op, posed, stage)

    def _shapes(self) -> str:
        def listed(numbers: Sequence[int]) -> str:
            values = [self.trace.values[number] for number in numbers]
            return ", ".join(f"{x.dtype}{list(x.shape)}" for x in values[:3]) + (", …" if len(values) > 3 else "")

        return f"{listed(self.data or self.layer.inputs)} -> {listed(self.layer.outputs)}"


def _status(graded: Sequence[Graded], *, downstream: bool) -> str:
    if not graded:
        return whole_model.INCONCLUSIVE if downstream else whole_model.NOT_JUDGED
    return whole_model.AGREED if any(one.conclusive for one in graded) else whole_model.INCONCLUSIVE

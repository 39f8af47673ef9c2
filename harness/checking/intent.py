"""What a kernel does on purpose, as its author has said or as a check assumes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from layerdiff.adapters.call import Call, Observation, Tensor
from layerdiff.adapters.drivers.driver import COTANGENT
from layerdiff.cases.declare.domains import Domain
from layerdiff.cases.model.case import CONTIGUOUS
from layerdiff.cases.model.dtypes import COMPUTED_IN, DOUBLE, PRECISIONS, SINGLE, TF32
from layerdiff.errors import UsageError, unknown
from layerdiff.examples.values import within
from layerdiff.judge.symptoms import Symptom
from layerdiff.parsing.selection import select_dtypes
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import Finding, Witness, regraded

DY = "dy"  # how a user names the cotangents


@dataclass(frozen=True)
class Intent:
    computes_in: str = ""
    returns: str = ""
    overwrites: tuple[str, ...] = ()

    def call(self, call: Call) -> Call:
        """Nothing can be written to a tensor whose rows are all one row."""

        def writable(x: Tensor | None, name: str) -> Tensor | None:
            return replace(x, layout=CONTIGUOUS) if x and name in self.overwrites and "broadcast" in x.layout else x

        tensors = {name: writable(x, name) for name, x in call.tensors.items()}
        return replace(call, tensors=tensors, cotangents=tuple(writable(dy, DY) for dy in call.cotangents))

    def observation(self, seen: Observation) -> Observation:
        """As an api's documentation would mark it. A result is no more precise than the dtype that it comes in."""
        stated = (COMPUTED_IN[name] for name in (self.computes_in, self.returns) if name)
        precision = min(stated, key=lambda precision: precision.digits, default=None)
        allowed = {COTANGENT if name == DY else name for name in self.overwrites}
        changed = tuple(name for name in seen.changed if name not in allowed)
        return replace(seen, changed=changed, returns=self.returns, precision=precision.name if precision else "")


def stated(computes_in: object, returns: object, overwrites: Iterable[str] | str, tensors: Collection[str]) -> Intent:
    names = (overwrites,) if isinstance(overwrites, str) else tuple(overwrites)
    for name in set(names).difference([*tensors, DY]):
        raise unknown("tensor to overwrite", name, [*tensors, DY])
    tf32 = str(computes_in).strip().lower() in (TF32.name, "tfloat32", "tensorfloat32")
    return Intent(TF32.name if tf32 else _float("computes_in", computes_in), _float("returns", returns), names)


def ranges(values: Any) -> dict[str, Domain]:
    if values is not None and not isinstance(values, Mapping):
        raise TypeError(f"values must be a dict, such as {{'cos': (-1, 1)}}, not {values!r}")
    for name, ends in (values or {}).items():
        pair = isinstance(ends, tuple | list) and len(ends) == 2 and all(isinstance(n, numbers.Real) for n in ends)
        if not pair or not ends[0] <= ends[1] or ends[0] == math.inf or ends[1] == -math.inf:
            raise UsageError(f"values gives {name!r} {ends!r}, and must give it a least and a greatest value")
    return {name: within(float(low), float(high)) for name, (low, high) in (values or {}).items()}


def assumed(findings: Sequence[Finding], intent: Intent, *, is_loss: bool) -> tuple[Intent, list[Finding]]:
    """The float32 habits that these findings show, and those findings as minor ones with a hint.

    Few kernels are meant for float64, and a loss is often kept in float32.
    """
    hinted, habits = [], dict[str, str]()
    for finding in findings:
        for witness in finding.causes if finding.severity == "major" else ():
            if habit := _habit(finding, witness, is_loss):
                habits[habit] = SINGLE.name
                hint = f'; if that is meant, say {habit}="{SINGLE.name}"'
                hinted.append(
                    regraded(finding, replace(witness, message=witness.message + hint), finding.kind, "minor")
                )
    return replace(intent, **{name: dtype for name, dtype in habits.items() if not getattr(intent, name)}), hinted  # type: ignore[arg-type]


def _habit(finding: Finding, witness: Witness, is_loss: bool) -> str:
    double = finding.dtype == DOUBLE.name
    single = witness.measure.symptom == f"{Symptom.WRONG_DTYPE.about.stored}: {SINGLE.name}"
    if single and finding.stage == "forward" and (double or is_loss):
        return "returns"
    return "computes_in" if double and witness.cause == Cause.FLOAT32_PRECISION else ""


def _float(argument: str, dtype: object) -> str:
    names = [] if dtype is None else select_dtypes([dtype])
    if names and names[0] not in PRECISIONS:
        raise UsageError(f"{argument} must be a float dtype, not {names[0]}")
    if len(names) > 1:
        raise UsageError(f"{argument} must be one dtype: say {' or '.join(names)}")
    return "".join(names)

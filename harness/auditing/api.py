"""`audit`: run a model as it is, and judge each layer on the inputs and cotangents that it really gets."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from layerdiff.adapters.failure import describe
from layerdiff.adapters.models.trace import Trace
from layerdiff.cases.model.dtypes import FLOATS, PRECISIONS
from layerdiff.errors import NothingChecked, UsageError
from layerdiff.known import known_file
from layerdiff.models.opening import OpenModel, open_model
from layerdiff.models.result import ModelResult
from layerdiff.one_at_a_time import exclusive
from layerdiff.parsing.selection import select_dtypes
from layerdiff.progress import progress_bar
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.whole_model import AUDIT, NOT_JUDGED, ModelRecord

from . import summary
from .baseline import wider
from .one_dtype import Audits, DtypeAudit, passes
from .remedy import Remedy, remedy


@exclusive
def audit(
    model: Callable[..., Any],
    inputs: Any,
    *,
    dtypes: Iterable[object] | str | None = None,
    backward: bool = True,
    known: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> ModelResult:
    """Measure each layer's own error, the error accumulated up to it, and its headroom. The model is left as it was.

    model: a module of torch, flax, equinox or Keras, or a plain torch or jax function.
    inputs: one tensor or array, a tuple of positional arguments, or a dict of keyword arguments.
    dtypes: those that the model is cast to, one after the other. By default its own.
    backward: False to leave out the gradients.
    known: a known-findings file. A layer that fails by one of its defects does not fail the audit.
    progress: False for no progress bar.

    An exception of the model's comes through. Raises TypeError or ValueError for bad input.
    """
    started, clock = datetime.now(UTC), time.monotonic()
    opened = open_model(model, inputs)
    chosen = float_dtypes(opened.model.dtype if dtypes is None else dtypes)
    accepted = () if known is None else known_file.read(Path(known)).entries
    done: dict[str, tuple[DtypeAudit, Remedy | None]] = {}
    notes: list[str] = []
    with opened.driver.preserved(), progress_bar() if progress else nullcontext(lambda *_: None) as update:
        for wide_dtype, group in itertools.groupby(sorted(chosen, key=wider), wider):
            with ExitStack() as stack:
                update(0, 1, wide_dtype, "running the model")
                wide = _wide_run(opened, wide_dtype, bool(backward), stack, notes) if wide_dtype else None
                together = Audits(opened, wide, bool(backward), accepted, update)
                for dtype in group:
                    own = together.in_dtype(dtype)
                    done[dtype] = own, remedy(together, own) if wide and PRECISIONS[dtype].narrow else None
    audits = [done[dtype][0] for dtype in chosen]
    rows = tuple(row for own in audits for row in own.rows)
    if all(row.status == NOT_JUDGED for row in rows):
        why = rows[0].note if rows else "its outputs come from no arithmetic on floats"
        raise NothingChecked(f"no layer of {opened.model.label} could be judged: {why}")
    if backward and all(row.stage == "forward" for row in rows):
        notes.append("No gradient was judged, since none reaches a layer from the model's outputs.")
    findings = sorted((f for own in audits for f in own.findings), key=lambda f: (f.severity, f.status == "known"))
    paragraphs = (
        *summary.of_findings(findings),
        *(summary.of_dtype(*done[dtype]) for dtype in chosen),
        *summary.of_unjudged(audits),
        *notes,
    )
    record = ModelRecord(AUDIT, opened.model.label, summary.verdict(opened.model.label, audits), paragraphs, rows)
    when = started.isoformat(timespec="seconds"), time.monotonic() - clock
    ops = tuple(dict.fromkeys(row.op for row in rows))
    run = Run(
        0, 0, version("layerdiff"), *when, (opened.target,), ops, tuple(chosen), (), tuple(findings), model=record
    )
    return ModelResult(run)


def float_dtypes(dtypes: Any) -> list[str]:
    several = isinstance(dtypes, Iterable) and not isinstance(dtypes, str)
    chosen = list(dict.fromkeys(name for one in (dtypes if several else [dtypes]) for name in select_dtypes([one])))
    if not chosen or not set(chosen) <= set(FLOATS):
        raise UsageError(f"dtypes must be one or more of {', '.join(FLOATS)}, not {dtypes!r}")
    return chosen


def _wide_run(opened: OpenModel, dtype: str, backward: bool, stack: ExitStack, notes: list[str]) -> Trace | None:
    try:
        return stack.enter_context(passes(opened, dtype, backward))
    except Exception as error:
        if dtype == opened.model.dtype:
            raise
        notes.append(f"There is no accumulated error, since the model does not run in {dtype} ({describe(error)}).")
        return None

"""`compare`: find the first layer at which a port differs from its original, and why."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np

from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.adapters.models.trace import Trace
from layerdiff.examples.example import leaves, rebuilt
from layerdiff.examples.frameworks import objects_of
from layerdiff.models.opening import OpenModel, open_model
from layerdiff.one_at_a_time import exclusive
from layerdiff.progress import progress_bar
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.whole_model import COMPARISON, ModelRecord

from . import summary
from .findings import as_difference, found_in
from .procedure import compared
from .result import CompareResult
from .rows import rows_of

OTHER_INPUTS = " If it takes another layout or other arguments than the original, give port_inputs=."


@exclusive
def compare(
    original: Callable[..., Any],
    port: Callable[..., Any],
    inputs: Any,
    *,
    port_inputs: Any = None,
    pairs: Mapping[str, str] | None = None,
    backward: bool = True,
    progress: bool = True,
) -> CompareResult:
    """Pair the two models' layers by their values, and judge each on identical input. Both are left as they were.

    original, port: modules of torch, flax, equinox or Keras, or plain torch or jax functions.
    inputs: one tensor or array, a tuple of positional arguments, or a dict of keyword arguments. NumPy will do.
    port_inputs: the same for the port, if it takes another layout or other arguments.
    pairs: from names of the original's modules to names of the port's, whose results must then match.
    backward: False to leave out the gradients.
    progress: False for no progress bar.

    An exception of either model's comes through. Raises TypeError or ValueError for bad input, and so for two models
    that have nothing in common.
    """
    started, clock = datetime.now(UTC), time.monotonic()
    if pairs is not None and not (
        isinstance(pairs, Mapping) and all(isinstance(x, str) for x in (*pairs, *pairs.values()))
    ):
        raise TypeError("pairs must be a dict from names of the original's modules to names of the port's")
    first = open_model(original, inputs, "original")
    second = open_model(port, port_inputs, "port") if port_inputs is not None else _on_the_same(port, inputs, first)
    names, backward = (first.model.label, second.model.label), bool(backward)
    with ExitStack() as stack:
        update = stack.enter_context(progress_bar() if progress else nullcontext(lambda *_: None))
        traces: list[Trace] = []
        for role, one in (("original", first), ("port", second)):
            update(len(traces), 2, "models", f"running {one.model.label}")
            stack.enter_context(one.driver.preserved())
            try:
                traces.append(stack.enter_context(one.run(one.model.dtype, backward=backward)))
            except Exception as error:
                error.add_note(f"That is the {role}." + OTHER_INPUTS * (one is second and port_inputs is None))
                raise
        result = compared((first, second), (traces[0], traces[1]), pairs or {}, backward, update)
        stack.enter_context(np.errstate(all="ignore"))
        dtype, found = result.walk.graph.precision.name, found_in(result)
        found.sort(key=lambda one: not one.major)
        options = ", port_inputs=port_inputs" * (port_inputs is not None) + (f", pairs={dict(pairs)}" if pairs else "")
        call = f"layerdiff.compare(original, port, inputs{options}{', backward=False' * (not backward)})"
        told = [as_difference(one, second.target, dtype, f"{call}.findings[{n}]") for n, one in enumerate(found)]
        by_layer = {
            (one.node.layer.operations, one.stage): its.finding
            for one, its in zip(found[::-1], told[::-1], strict=True)
        }
        rows = tuple(rows_of(result, dtype, by_layer))
        coverage = summary.of_coverage(result, rows)
    findings = tuple(one.finding for one in told)
    differences = tuple(one for one in told if one.finding.severity == "major")
    verdict = summary.verdict(names, differences, dtype, rows)
    paragraphs = (*summary.of_differences(differences), *summary.of_minors(told[len(differences) :]), coverage)
    record = ModelRecord(COMPARISON, names[0], verdict, paragraphs, rows, names[1])
    when = started.isoformat(timespec="seconds"), time.monotonic() - clock
    targets = tuple({one.target.name: one.target for one in (first, second)}.values())
    ops = tuple(dict.fromkeys(row.op for row in rows))
    return CompareResult(
        Run(0, 0, version("layerdiff"), *when, targets, ops, (dtype,), (), findings, model=record), differences
    )


def _on_the_same(port: Any, inputs: Any, original: OpenModel) -> OpenModel:
    """Through NumPy, by which the inputs reach the port's framework, dtype and device."""
    objects = objects_of(ADAPTERS[original.model.adapter])
    arrays = {path: objects.fetched(x) for path, x in leaves(inputs, "inputs") if objects.is_tensor(x)}
    plain = rebuilt(inputs, "inputs", {path: x.values for path, x in arrays.items()})
    try:
        opened = open_model(port, plain, "port")
    except TypeError:  # a plain function, which shows its framework only by its inputs
        return open_model(port, inputs, "port")
    if arrays and opened.library == original.library:
        direct = open_model(port, inputs, "port")
        return opened if direct.model.dtype == opened.model.dtype else direct  # with no weights, it has their dtype
    return opened

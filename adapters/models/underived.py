"""What a tracer does when the framework cannot give one operation's gradient."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .trace import Trace


@contextmanager
def gradient_of(trace: Trace, position: int) -> Iterator[None]:
    """Training needs no gradient of a step before all parameters, such as preprocessing, so that one may fail."""
    try:
        yield
    except Exception as error:
        operation = trace.operations[position]
        learnt = {number for number, value in enumerate(trace.values) if value.role == "parameter"}
        for one in trace.operations[:position]:
            learnt.update(() if learnt.isdisjoint(one.operands) else one.results)
        if not learnt or not learnt.isdisjoint(operation.operands):
            where = operation.scope[-1].name if operation.scope else ""
            error.add_note(
                f"It came from the gradient of {operation.name} in {where or 'the model itself'}. "
                "backward=False leaves the gradients out."
            )
            raise

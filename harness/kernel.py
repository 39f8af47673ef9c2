"""A user's function as a subject, run in this process."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .adapters.call import Call, Observation
from .adapters.driver import NotTensors
from .adapters.registry import Adapter, load_driver
from .cases.catalogue import Op
from .parameters import Fit, expected, label
from .reports.run import TargetRecord
from .reports.text import counted
from .subject import Subject


class Kernel:
    def __init__(self, fitted: Fit, op: Op, adapter: Adapter) -> None:
        self.fit, self.op = fitted, op
        self.driver = load_driver(adapter.name, adapter.check_mode or adapter.modes[0])
        self.stateless = False  # whether it has returned no state, and not updated any in place
        self._omits_state = False
        self._outputs = len(op.outputs)
        target = TargetRecord(adapter.name, adapter.name, adapter.devices[0], adapter.modes[0], self.driver.versions())
        self.subject = Subject(target, label(fitted.function), self._observe)

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """Undo what the function draws from the global generators."""
        python, numpy = random.getstate(), np.random.get_state()
        try:
            with self.driver.preserved():
                yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)

    def _observe(self, call: Call) -> Observation:
        self._outputs = len(call.cotangents) or self._outputs  # only a case knows how many a user's reference has
        try:
            seen = self.driver.observe(self._call, call)
        except NotTensors as error:
            outputs = ", ".join(self.op.outputs) or "what the reference returns"
            raise TypeError(
                f"{self.subject.api} returned {error.returned}, and must return {self.subject.target.adapter} "
                f"tensors: {outputs}.\nThe expected signature is {expected(self.op.name, self.op.definition)}."
            ) from None
        if self._omits_state:
            kept = [y for name, y in zip(self.op.outputs, seen.outputs, strict=False) if name not in self.op.state]
            if not set(seen.changed) & set(self.op.state):
                return replace(seen, outputs=tuple(kept))
            self.stateless = False
        return seen

    def _call(self, *tensors: Any, **options: Any) -> Any:
        values = dict(zip(self.op.definition.tensors, tensors, strict=True))
        # None stands for a value that depends on the case. Only a function whose own default is None knows that.
        spelled = self.op.spelled_out({name: tuple(x.shape) for name, x in values.items() if x is not None}, options)
        options |= {k: v for k, v in spelled.items() if options[k] is not None or self.fit.named.get(k) is not None}
        result = self.fit.call(values | options)
        outputs = list(_flat(result))
        if self.op.state and len(outputs) == self._outputs - len(self.op.state):
            self.stateless |= not self._omits_state
            self._omits_state = True
            # Absent state only needs its place held: `_observe` drops it again.
            return (*outputs, *(outputs[0] if values.get(name) is None else values[name] for name in self.op.state))
        if self._outputs and len(outputs) != self._outputs and all(hasattr(y, "shape") for y in outputs):
            raise NotTensors(counted(len(outputs), "tensor"))
        return outputs if isinstance(result, tuple | list) else result


def _flat(result: Any) -> Iterator[Any]:
    """An LSTM's (y, (h, c)) as y, h, c."""
    if isinstance(result, tuple | list):
        for part in result:
            yield from _flat(part)
    else:
        yield result

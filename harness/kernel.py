"""A user's function as a subject, run in this process."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .adapters.call import Call, Observation
from .adapters.driver import Driver, NotTensors, Unavailable
from .adapters.registry import load_driver
from .cases.catalogue import Op
from .errors import Missing
from .leniency import AXES
from .parameters import Fit, expected, label
from .reports.run import TargetRecord
from .reports.text import counted
from .subject import Subject
from .target_names import baselines
from .targets import twin

INFERRED = 600  # elements, beyond which inference is not tried once it has been on some case


class Kernel:
    def __init__(
        self, fitted: Fit, op: Op, target: TargetRecord, mode: str, required: Collection[str], skipped: Collection[str]
    ) -> None:
        """`mode` is the driver's. See `leniency` for the axes that may be required or skipped."""
        self.fit, self.op, self._required, self._skipped = fitted, op, required, skipped
        try:
            self.driver = load_driver(target.adapter, mode, target.device)
        except Unavailable as error:
            raise Missing(str(error)) from None
        self.stateless = False  # whether it has returned no state, and not updated any in place
        self.inferred = False  # whether a probe has ever followed it
        self._omits_state = False
        self._outputs = len(op.outputs)
        twins = []
        for cause, other in baselines(target).items():
            driver = load_driver(other.adapter, "eager" if cause == "mode" else mode, other.device)
            # A user's function may tell a tracer from an array, so eager jax is worth its cost on a few more cases.
            plainer = twin(cause, other, partial(self._observe, driver))
            twins.append(replace(plainer, compared="mixed") if plainer.compared == "refused" else plainer)
        record = replace(target, versions=self.driver.versions(), devices=self.driver.devices())
        run = partial(self._observe, self.driver)
        self.subject = Subject(
            record, label(fitted.function), run, tuple(twins), fused=True, unpromised=set(AXES).difference(required)
        )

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

    def _observe(self, driver: Driver, call: Call) -> Observation:
        # A function that loops is slow to infer. On empty input or under autocast a fault could only be minor.
        sizes = [x.values.size for x in call.tensors.values() if x]
        corner = bool(call.compute) or not all(sizes) or (self.inferred and sum(sizes) > INFERRED)
        wanted = "inference" in self._required or not (corner or "inference" in self._skipped)
        seen = self._run(driver, replace(call, infer=call.infer and wanted))
        # That a probe takes what the framework's own ops refuse is no fault of the function. That it gives up may be.
        probes = (replace(p, status="raised") if p.status == "unsupported" else p for p in seen.inferences)
        seen = replace(seen, inferences=tuple(probes) if seen.outputs else ())
        self.inferred |= any(inference.outputs for inference in seen.inferences)
        axis = "autocast" if call.compute else call.stage
        if axis not in self._required:
            return replace(seen, caveat="autocast was not required") if call.compute else seen
        lacking = seen.status == "unsupported" and seen.stage == axis
        return replace(seen, caveat="", status="raised" if lacking else seen.status)

    def _run(self, driver: Driver, call: Call) -> Observation:
        self._outputs = len(call.cotangents) or self._outputs  # only a case knows how many a user's reference has
        try:
            seen = driver.observe(self._call, call)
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

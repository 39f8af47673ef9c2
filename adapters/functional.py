"""A whole driver for any framework that can convert tensors and give a vector-Jacobian product."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy.typing as npt

from .binding import Function
from .call import Call, Observation, Tensor
from .driver import as_outputs, attempt, fits, forward_only

Passes = tuple[Sequence[Any], Sequence[Any]]


class Backend(ABC):
    """Dtypes go by name: float64, float32, bfloat16, float16, int32, int64, bool. In NumPy, float32 holds bfloat16."""

    refusals: Sequence[str] = ()  # regular expressions for the exceptions that mean "no kernel for this dtype"
    gradients = True  # False for an engine that only runs the forward pass

    def __init__(self, mode: str = "eager", device: str = "cpu") -> None:
        self.mode, self.device = mode, device

    @abstractmethod
    def tensor(self, values: npt.NDArray[Any], dtype: str) -> Any:
        """The framework's tensor of these values. Call `require` for a dtype that it does not have."""

    @abstractmethod
    def array(self, tensor: Any) -> tuple[npt.NDArray[Any], str]:
        """A tensor's values, and the name of its dtype."""

    def vjp(self, function: Callable[..., list[Any]], primals: list[Any], cotangents: list[Any]) -> Passes:
        """The outputs of `function(*primals)` and, given a cotangent for each of those, each primal's gradient."""
        raise NotImplementedError(f"{type(self).__name__} must define vjp, or set gradients = False")

    def is_tensor(self, value: Any) -> bool:
        return hasattr(value, "shape")

    def versions(self) -> dict[str, str]:
        """The version of each of the framework's packages."""
        return {}

    def devices(self) -> tuple[str, ...]:
        return ("cpu",)

    def preserved(self) -> AbstractContextManager[None]:
        """Restore the framework's global random generators on the way out."""
        return nullcontext()

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        """See `layerdiff.adapters.driver.Driver`."""
        call = call if self.gradients else forward_only(call)
        return attempt(partial(self._run, function), call, self.refusals if refusals else ())

    def _run(self, function: Function, call: Call) -> Observation:
        inputs = {
            name: None if x is None else self.tensor(x.values.copy(), x.dtype) for name, x in call.tensors.items()
        }

        floats = [name for name in call.differentiate if (x := call.tensors[name]) and "float" in x.dtype]

        def forward(*primals: Any) -> tuple[Any, ...]:
            tensors = inputs | dict(zip(floats, primals, strict=False))
            return as_outputs(function(*tensors.values(), **call.options), self.is_tensor)

        outputs = tuple(Tensor(*self.array(y)) for y in forward())
        if not call.differentiate or not fits(
            [y.values for y in outputs], [dy and dy.values for dy in call.cotangents]
        ):
            return Observation(outputs=outputs)
        pulled = {i: dy for i, dy in enumerate(call.cotangents) if dy and "float" in outputs[i].dtype}
        gradients: dict[str, Tensor | None] = dict.fromkeys(call.differentiate)
        if pulled and floats:
            again, found = self.vjp(
                lambda *primals: [y for i, y in enumerate(forward(*primals)) if i in pulled],
                [inputs[name] for name in floats],
                [self.tensor(dy.values.copy(), outputs[i].dtype) for i, dy in pulled.items()],
            )
            # A random function's gradient belongs to the outputs of the same call.
            newer = {i: Tensor(*self.array(y)) for i, y in zip(pulled, again, strict=True)}
            outputs = tuple(newer.get(i, y) for i, y in enumerate(outputs))
            pairs = zip(floats, found, strict=True)
            gradients.update({name: Tensor(*self.array(dx)) for name, dx in pairs if dx is not None})
        return Observation(outputs=outputs, gradients=gradients)

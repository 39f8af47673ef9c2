"""A whole driver for any framework that can convert tensors and give a vector-Jacobian product."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy.typing as npt

from ..binding import Function
from ..call import Call, Observation, Tensor
from ..capabilities import Capabilities, Compiles
from .curvature import FORWARD_OVER_FORWARD, by_elements
from .driver import as_outputs, attempt, fits, forward_only
from .ways import NO_GRAD, Ways, in_its_way

Passes = tuple[Sequence[Any], Sequence[Any]]
Key = TypeVar("Key")


class Backend(ABC):
    """Dtypes go by name: float64, float32, bfloat16, float16, int32, int64, bool. In NumPy, float32 holds bfloat16."""

    refusals: Sequence[str] = ()  # regular expressions for the exceptions that mean "no kernel for this dtype"
    gradients = True  # False for an engine that only runs the forward pass
    second_order = False  # True if `vjp`, and `jvp` if there is one, can be differentiated in their turn
    underived: Sequence[str] = ()  # like `refusals`, for "this function has no such higher derivative"
    compiles: Compiles = "never"  # one that compiles gets fewer signatures, with more values on each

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

    def jvp(self, function: Callable[..., list[Any]], primals: list[Any], tangents: list[Any]) -> Passes:
        """Optional: the outputs of `function(*primals)` and, given a tangent for each primal, each output's."""
        raise NotImplementedError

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

    def capabilities(self) -> Capabilities:
        forward_mode, second_order = self._offers("jvp"), self._offers("reverse_over_reverse")
        return Capabilities(self.gradients, forward_mode, second_order, mixed_precision=False, compiles=self.compiles)

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        """See `layerdiff.adapters.drivers.driver.Driver`."""
        return in_its_way(partial(self._observe, refusals), function, call, Ways({NO_GRAD: ()}), binding=refusals)

    def _observe(self, refusals: bool, function: Function, call: Call) -> Observation:
        if call.compute:
            return Observation("unsupported", message="the adapter has no mixed precision")
        if call.derivative and not self._offers(call.derivative):
            return Observation("unsupported", call.stage, f"the adapter has no {call.derivative.replace('_', ' ')}")
        if not self.gradients and not call.derivative:  # none is drawn, but a replayed case may ask for them
            call = forward_only(call)
        return attempt(partial(_run, self, function), call, self.refusals if refusals else (), self.underived)

    def _laid_out(self, x: Tensor, dtype: str) -> Any:
        """A framework that has strides can give the tensor its layout."""
        return self.tensor(x.values.copy(), dtype)

    def _offers(self, derivative: str) -> bool:
        forward_mode = getattr(self.jvp, "__func__", None) is not Backend.jvp
        if derivative == "jvp":
            return forward_mode
        return self.gradients and self.second_order and (forward_mode or derivative == "reverse_over_reverse")


def _run(backend: Backend, function: Function, call: Call) -> Observation:
    bound = _BackendCall(backend, function, call)
    seen = Observation(outputs=tuple(Tensor(*backend.array(y)) for y in bound.forward()))
    if call.derivative == "jvp":
        return bound.jvp(seen)
    if not call.differentiate or not fits(
        [y.values for y in seen.outputs], [dy and dy.values for dy in call.cotangents]
    ):
        return seen
    seen = bound.reverse(seen)
    return bound.second(seen) if call.derivative else seen


class _BackendCall:
    """A call in the framework's tensors. Each pass adds to what the earlier ones saw."""

    def __init__(self, backend: Backend, function: Function, call: Call) -> None:
        self.backend, self.function, self.call = backend, function, call
        self.inputs = {name: x and self._tensor(x, x.dtype) for name, x in call.tensors.items()}
        self.floats = {name: x for name in call.differentiate if (x := call.tensors[name]) and "float" in x.dtype}
        self.primals = [self.inputs[name] for name in self.floats]

    def forward(self, *primals: Any) -> tuple[Any, ...]:
        tensors = self.inputs | dict(zip(self.floats, primals, strict=False))
        return as_outputs(self.function(*tensors.values(), **self.call.options), self.backend.is_tensor)

    def jvp(self, seen: Observation) -> Observation:
        chosen = [i for i, y in enumerate(seen.outputs) if "float" in y.dtype]
        tangents: dict[int, Tensor | None] = {}
        if chosen and self.primals:
            again, found = self.backend.jvp(self._only(chosen), self.primals, self._tangents(self.floats))
            seen, tangents = self._renewed(seen, chosen, again), self._read(chosen, found)
        return replace(seen, tangents=tuple(map(tangents.get, range(len(seen.outputs)))))

    def reverse(self, seen: Observation) -> Observation:
        gradients: dict[str, Tensor | None] = dict.fromkeys(self.call.differentiate)
        if (cotangents := self._cotangents(seen)) and self.primals:
            again, found = self.backend.vjp(self._only(cotangents), self.primals, list(cotangents.values()))
            seen, gradients = self._renewed(seen, cotangents, again), gradients | self._read(self.floats, found)
        return replace(seen, gradients=gradients)

    def second(self, seen: Observation) -> Observation:
        given, cotangents = {name: dx for name, dx in seen.gradients.items() if dx}, self._cotangents(seen)

        def gradients(*primals: Any) -> list[Any]:
            found = self.backend.vjp(self._only(cotangents), list(primals), list(cotangents.values()))[1]
            return [dx for name, dx in zip(self.floats, found, strict=True) if name in given]

        def slopes(*primals: Any) -> list[Any]:
            return list(self.backend.jvp(self._only(cotangents), list(primals), self._tangents(self.floats))[1])

        def twice(units: Mapping[str, Tensor]) -> list[Tensor | None]:
            found = self.backend.jvp(slopes, self.primals, [self._tensor(x, x.dtype) for x in units.values()])[1]
            return list(map(self._read(cotangents, found).get, range(len(seen.outputs))))

        if given and self.call.derivative == FORWARD_OVER_FORWARD:
            return replace(seen, second=by_elements(self.call, twice))
        second: dict[str, Tensor | None] = dict.fromkeys(self.call.differentiate)
        if given and self.call.derivative == "forward_over_reverse":
            second |= self._read(given, self.backend.jvp(gradients, self.primals, self._tangents(self.floats))[1])
        elif given:
            second |= self._read(self.floats, self.backend.vjp(gradients, self.primals, self._tangents(given))[1])
        return replace(seen, second=second)

    def _only(self, chosen: Collection[int]) -> Callable[..., list[Any]]:
        return lambda *primals: [y for i, y in enumerate(self.forward(*primals)) if i in chosen]

    def _cotangents(self, seen: Observation) -> dict[int, Any]:
        pairs = enumerate(zip(seen.outputs, self.call.cotangents, strict=True))
        return {i: self._tensor(dy, y.dtype) for i, (y, dy) in pairs if dy and "float" in y.dtype}

    def _tangents(self, like: Mapping[str, Tensor]) -> list[Any]:
        return [self._tensor(self.call.tangents[name], x.dtype) for name, x in like.items()]

    def _tensor(self, x: Tensor, dtype: str) -> Any:
        return self.backend._laid_out(x, dtype)

    def _read(self, keys: Iterable[Key], found: Sequence[Any]) -> dict[Key, Tensor | None]:
        pairs = zip(keys, found, strict=True)
        return {key: None if x is None else Tensor(*self.backend.array(x)) for key, x in pairs}

    def _renewed(self, seen: Observation, chosen: Iterable[int], again: Sequence[Any]) -> Observation:
        """A random function's derivative belongs to the outputs of the same call."""
        newer = self._read(chosen, again)
        return replace(seen, outputs=tuple(newer.get(i) or y for i, y in enumerate(seen.outputs)))

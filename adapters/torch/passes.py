"""One real call: the forward pass, and whichever derivative it asks for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.autograd import forward_ad

from ..binding import Function
from ..call import Call, Misplaced, Observation, Tensor
from ..drivers.curvature import FORWARD_OVER_FORWARD, by_elements
from ..drivers.driver import COTANGENT, as_outputs, fits
from ..drivers.ways import BACKWARD_TWICE, INPLACE_OUTPUT, NO_GRAD
from .custom_functions import Opaque, caveat, transparent
from .graph import custom_nodes
from .machine import autocast
from .returned_dtypes import returned_dtypes
from .tensors import from_torch, to_torch, viewed
from .terms import aliases, fit_for_tangents
from .ways import add_residuals

Pairs = Sequence[tuple[Any, Any]]  # outputs with their cotangents


def run(function: Function, call: Call, device: Any, compiler: Callable[[Function], Function] | None) -> Observation:
    """`compiler` takes a function of tensors alone, and gives the one to call in its place."""
    passes = _Passes(function, fit_for_tangents(call), device, compiler)
    if call.derivative == "jvp":
        seen = passes.push_forward()
    elif call.derivative == "forward_over_reverse":
        with forward_ad.dual_level():
            seen = passes.pull_back()
    elif call.way == NO_GRAD:
        with torch.no_grad():
            seen = passes.pull_back()
    else:
        seen = passes.pull_back()
    changed = dict.fromkeys(name for name, x, before in passes.watched if _bytes(x) != before)
    if changed or passes.misplaced:
        return replace(seen, changed=tuple(changed), misplaced=tuple(passes.misplaced))
    return seen


def leaves_of(inputs: Mapping[str, Any], call: Call) -> dict[str, Any]:
    """The inputs that can be differentiated, and are to be."""
    return {
        name: x for name, x in inputs.items() if name in call.differentiate and x is not None and x.is_floating_point()
    }


def gradients_of(pairs: Pairs, leaves: Mapping[str, Any], **keeping: bool) -> dict[str, Any]:
    """Those that autograd gives."""
    if not pairs or not leaves:
        return {}
    results, cotangents = zip(*pairs, strict=True)
    found = torch.autograd.grad(results, [*leaves.values()], cotangents, allow_unused=True, **keeping)
    return {name: dx for name, dx in zip(leaves, found, strict=True) if dx is not None}


def uncast_gradients_of(pairs: Pairs, leaves: Mapping[str, Any], call: Call) -> dict[str, Any]:
    """Each in the dtype that a custom backward pass returned. Under autocast it is meant to leave the cast to torch."""
    outputs = [y for y, _ in pairs]
    if call.compute or not custom_nodes(outputs):
        return gradients_of(pairs, leaves)
    with returned_dtypes(outputs) as returned:
        gradients = gradients_of(pairs, leaves)
    return gradients | {
        name: dx.to(returned[id(leaves[name])]) for name, dx in gradients.items() if id(leaves[name]) in returned
    }


class _Passes:
    def __init__(
        self, function: Function, call: Call, device: Any, compiler: Callable[[Function], Function] | None
    ) -> None:
        self.function, self.call, self.device, self.compiler = function, call, device, compiler
        self.inputs = {name: tensor and to_torch(tensor, device) for name, tensor in call.tensors.items()}
        self.inputs |= {name: self.inputs[other] for name, other in aliases(call).items()}
        self.watched = [(name, x, _bytes(x)) for name, x in self.inputs.items() if x is not None]
        self.leaves = leaves_of(self.inputs, call)
        self.tangents = {
            name: to_torch(call.tangents[name], device, x.dtype)
            for name, x in self.leaves.items()
            if name in call.tangents
        }
        self.misplaced: list[Misplaced] = []
        # In forward mode too: without it, a custom op or a compiled function drops the tangents and says nothing.
        if not (compiler and call.derivative == "jvp"):
            for x in self.leaves.values():
                x.requires_grad_()

    def push_forward(self) -> Observation:
        function, options = self.function, dict(self.call.options)

        def jvp(inputs: dict[str, Any], tangents: dict[str, Any]) -> Any:
            with forward_ad.dual_level():
                results = as_outputs(function(*_duals(inputs, tangents), **options), torch.is_tensor)
                return [tuple(forward_ad.unpack_dual(y)) for y in results]

        results, tangents = zip(*self._forward(jvp, self.inputs, self.tangents), strict=True)
        return Observation(
            outputs=self._outputs(results), tangents=tuple(None if t is None else from_torch(t) for t in tangents)
        )

    def pull_back(self) -> Observation:
        function, options, call = self.function, dict(self.call.options), self.call
        inputs = _duals(self.inputs, self.tangents if call.derivative == "forward_over_reverse" else {})
        results = as_outputs(self._forward(lambda *tensors: function(*tensors, **options), *inputs), torch.is_tensor)
        seen = Observation(outputs=self._outputs(results))
        if not call.differentiate or not fits(results, [dy and dy.values for dy in call.cotangents]):
            return seen
        pairs = [
            (y, to_torch(dy, y.device, y.dtype))
            for y, dy in zip(results, call.cotangents, strict=True)
            if dy and y.requires_grad
        ]
        self.watched += [(COTANGENT, dy, _bytes(dy)) for _, dy in pairs]
        if call.derivative == FORWARD_OVER_FORWARD:
            return self._forward_twice(seen, pairs)
        if call.derivative:
            return self._second_order(seen, pairs)
        if call.way == BACKWARD_TWICE:  # with copies, since writing to a cotangent is another fault
            gradients_of([(y, dy.clone()) for y, dy in pairs], self.leaves, retain_graph=True)
        elif call.way == INPLACE_OUTPUT:
            add_residuals([y for y, _ in pairs], self.inputs.values())
        return Observation(
            outputs=seen.outputs, gradients=self._gradients(uncast_gradients_of(pairs, self.leaves, call))
        )

    def _second_order(self, seen: Observation, pairs: Pairs) -> Observation:
        results = [y for y, _ in pairs]
        doubt = caveat(results)
        with transparent(results):
            gradients = gradients_of([(y, dy.requires_grad_()) for y, dy in pairs], self.leaves, create_graph=True)
        if self.call.derivative == "forward_over_reverse":
            second = {name: forward_ad.unpack_dual(dx).tangent for name, dx in gradients.items()}
        else:
            along = [(gradients[name], t) for name, t in self.tangents.items() if name in gradients]
            second = gradients_of([(dx, t) for dx, t in along if dx.requires_grad], self.leaves)
        return replace(seen, gradients=self._gradients(gradients), second=self._gradients(second), caveat=doubt)

    def _forward_twice(self, seen: Observation, pairs: Pairs) -> Observation:
        """Only torch.func nests forward mode."""
        if custom_nodes([y for y, _ in pairs]):
            raise Opaque("torch.func does not differentiate the jvp of a custom function")
        primals = tuple(x.detach() for x in self.leaves.values())
        pulled = [i for i, dy in enumerate(self.call.cotangents) if dy]

        def outputs(*primals: Any) -> list[Any]:
            tensors: dict[str, Any] = self.inputs | dict(zip(self.leaves, primals, strict=True))
            copies = (None if x is None else x.clone() for x in tensors.values())  # which a function may write to
            results = as_outputs(self.function(*copies, **self.call.options), torch.is_tensor)
            return [results[i] for i in pulled]

        def slopes(*primals: Any) -> Any:
            return torch.func.jvp(outputs, primals, tuple(self.tangents[name] for name in self.leaves))[1]

        def twice(units: Mapping[str, Tensor]) -> list[Tensor | None]:
            found = torch.func.jvp(slopes, primals, tuple(to_torch(units[name], self.device) for name in self.leaves))
            by_output = dict(zip(pulled, map(from_torch, found[1]), strict=True))
            return list(map(by_output.get, range(len(seen.outputs))))

        gradients = self._gradients(gradients_of(pairs, self.leaves))
        return replace(seen, gradients=gradients, second=by_elements(self.call, twice))

    def _forward(self, function: Function, *arguments: Any) -> Any:
        with autocast(self.device, self.call.compute):
            return (self.compiler(function) if self.compiler else function)(*arguments)

    def _outputs(self, results: Sequence[Any]) -> tuple[Tensor, ...]:
        return tuple(self._fetch(index, y) for index, y in enumerate(results))

    def _gradients(self, found: Mapping[str, Any]) -> dict[str, Tensor | None]:
        return {
            name: None if found.get(name) is None else self._fetch(name, found[name])
            for name in self.call.differentiate
        }

    def _fetch(self, item: int | str, x: Any) -> Tensor:
        if x.device != self.device and (note := Misplaced(item, str(x.device), str(self.device))) not in self.misplaced:
            self.misplaced.append(note)
        return from_torch(x)


def _duals(inputs: Mapping[str, Any], tangents: Mapping[str, Any]) -> list[Any]:
    return [forward_ad.make_dual(x, tangents[name]) if name in tangents else x for name, x in inputs.items()]


def _bytes(x: Any) -> bytes:
    return bytes(viewed(x).tobytes())

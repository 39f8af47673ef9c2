"""Runs a call in torch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ..binding import Function
from ..call import Call, Observation, Tensor
from ..driver import COTANGENT, as_outputs, attempt, fits, loaded_versions
from .returned_dtypes import returned_dtypes

MODES = ("eager",)
REFUSALS = (r"not implemented for '\w+'",)


@dataclass(frozen=True)
class Driver:
    """See `layerdiff.adapters.driver.Driver`."""

    mode: str
    device: str = "cpu"

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        with torch.inference_mode(False), torch.enable_grad():
            return attempt(partial(_run, function), call, REFUSALS if refusals else ())

    def devices(self) -> tuple[str, ...]:
        return (self.device,)

    def versions(self) -> dict[str, str]:
        return loaded_versions("torch", "keras")

    @contextmanager
    def preserved(self) -> Iterator[None]:
        state = torch.get_rng_state()
        try:
            yield
        finally:
            torch.set_rng_state(state)


def _run(function: Function, call: Call) -> Observation:
    inputs = {name: None if tensor is None else _to_torch(tensor) for name, tensor in call.tensors.items()}
    watched = [(name, x, _bytes(x)) for name, x in inputs.items() if x is not None]
    leaves = {
        name: x.requires_grad_() for name, x, _ in watched if name in call.differentiate and x.is_floating_point()
    }
    results = as_outputs(function(*inputs.values(), **call.options), torch.is_tensor)
    outputs = tuple(map(_from_torch, results))
    gradients: dict[str, Tensor | None] = {}
    if call.differentiate and fits(results, [dy and dy.values for dy in call.cotangents]):
        pairs = [
            (y, _to_torch(dy, y.dtype))
            for y, dy in zip(results, call.cotangents, strict=True)
            if dy and y.requires_grad
        ]
        watched += [(COTANGENT, dy, _bytes(dy)) for _, dy in pairs]
        gradients = dict.fromkeys(call.differentiate)
        if pairs and leaves:
            gradients.update(_pull_back(pairs, leaves))
    changed = dict.fromkeys(name for name, x, before in watched if _bytes(x) != before)
    return Observation(outputs=outputs, gradients=gradients, changed=tuple(changed))


def _pull_back(pairs: Sequence[tuple[Any, Any]], leaves: Mapping[str, Any]) -> dict[str, Tensor]:
    results, cotangents = zip(*pairs, strict=True)
    with returned_dtypes(results) as returned:
        gradients = torch.autograd.grad(results, list(leaves.values()), cotangents, allow_unused=True)
    return {
        name: _from_torch(gradient.to(returned.get(id(leaf), gradient.dtype)))
        for (name, leaf), gradient in zip(leaves.items(), gradients, strict=True)
        if gradient is not None
    }


def _to_torch(tensor: Tensor, dtype: Any = None) -> Any:
    x = torch.from_numpy(np.array(tensor.values, order="C")).to(dtype or getattr(torch, tensor.dtype), copy=True)
    return _arrange(x, tensor.layout).detach()


def _arrange(x: Any, layout: str) -> Any:
    """The same values with the layout's strides, where the rank allows it. It may write to `x`."""
    junk = torch.nan if x.is_floating_point() else 1
    if layout == "transposed":
        axes = tuple(reversed(range(x.ndim)))
        return x.permute(axes).contiguous().permute(axes)
    if layout == "channels_last" and x.ndim >= 3:
        return x.movedim(1, -1).contiguous().movedim(-1, 1)
    if layout == "sliced" and x.ndim >= 1:
        # A kernel that ignores strides reads the gaps.
        wide = x.new_full((*x.shape[:-1], 2 * x.shape[-1] + 1), junk)
        return wide[..., 1::2].copy_(x)
    if layout == "broadcast" and x.ndim >= 1:
        # The other rows stay in the storage, as junk: a kernel that ignores strides is wrong, but does not crash.
        x[1:] = junk
        return x[:1].expand(x.shape)
    return x


def _from_torch(x: Any) -> Tensor:
    x = x.detach().to_dense()
    unknown_to_numpy = x.is_floating_point() and x.dtype not in (torch.float64, torch.float32, torch.float16)
    values = (x.float() if unknown_to_numpy else x).numpy(force=True)
    return Tensor(np.array(values, order="C"), str(x.dtype).removeprefix("torch."))


def _bytes(x: Any) -> bytes:
    return _from_torch(x).values.tobytes()

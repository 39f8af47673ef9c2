"""A user's torch tensors and modules."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..call import Tensor
from ..drivers.memory import layout_of
from ..user_objects import Module, Objects
from .tensors import dtype_name, viewed

_COMPILED = "_orig_mod."  # what torch.compile puts before a module's names


class TorchObjects(Objects):
    def is_tensor(self, x: Any) -> bool:
        return bool(torch.is_tensor(x))

    def fetched(self, x: Any) -> Tensor:
        layout = layout_of(tuple(x.shape), x.stride(), x.storage_offset())
        return Tensor(viewed(x), dtype_name(x), layout)

    def device(self, x: Any) -> str:
        return str(x.device.type)

    def wants_gradient(self, x: Any) -> bool | None:
        return bool(x.requires_grad)

    def writable(self, x: Any) -> Any:
        return x.clone()

    def writes(self, x: Any) -> int:
        return int(x._version)

    def longest(self) -> tuple[int, int]:
        """Triton's interpreter takes milliseconds for each program that is launched."""
        return (16, 4099) if os.environ.get("TRITON_INTERPRET") == "1" else super().longest()

    def opened(self, layer: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Module | None:
        if not isinstance(layer, torch.nn.Module):
            return None
        own = copy.deepcopy(layer)
        parameters, state = dict(own.named_parameters()), dict(own.named_buffers())
        if any(map(torch.nn.parameter.is_lazy, (*parameters.values(), *state.values()))):
            with torch.random.fork_rng(), torch.no_grad():
                torch.manual_seed(0)
                own(*arguments, **keywords)
        names = {name.replace(_COMPILED, ""): name for name in (*parameters, *state)}

        def call(tensors: Mapping[str, Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
            given = {names[name]: x for name, x in tensors.items()}
            return torch.func.functional_call(own, given, tuple(arguments), dict(keywords))

        def plain(tensors: Mapping[str, Any]) -> dict[str, Any]:
            return {name.replace(_COMPILED, ""): x for name, x in tensors.items()}

        return Module(plain(parameters), call, plain(state))

"""Borrow a user's modules for one run. They get private tensors in the run's dtype, and are then put back."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

_COMPILED = "_orig_mod"  # what torch.compile puts into a module's names
# It gets the user's tensor, the dtype and the tensor's name, and gives the private one.
Copier = Callable[[Any, Any, str], Any]


class Loan:
    """A copy of the modules would not do: a closure or a hook would still reach the user's own."""

    def __init__(self, own: Any, dtype: Any, in_float32: Collection[str], copier: Copier) -> None:
        self.own, self.dtype, self._in_float32, self._copier = own, dtype, in_float32, copier
        self.names: dict[Any, str] = {}  # of each module
        self._copies: dict[tuple[int, Any], tuple[Any, Any]] = {}  # the user's tensor is kept, so that its id is too
        self._undo = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        """A backward pass needs the modules again if it recomputes a part."""
        with ExitStack() as self._undo:
            for module in self.names:
                self._borrow(module)
            yield

    def adopt(self, root: Any, prefix: str) -> None:
        for name, module in root.named_modules(prefix=prefix):
            if module not in self.names:
                self.names[module] = ".".join(part for part in name.split(".") if part != _COMPILED)
                self._borrow(module)

    def private(self, x: Any, name: str = "", *, wide: bool = False) -> Any:
        dtype = x.dtype if x.dtype != self.own else torch.float32 if wide else self.dtype
        if (id(x), dtype) not in self._copies:
            self._copies[id(x), dtype] = x, self._copier(x, dtype, name)
        return self._copies[id(x), dtype][1]

    def lent(self, x: Any) -> Any:
        """The private tensor that stands for this one, if there is any."""
        return self._copies.get((id(x), self.dtype if x.dtype == self.own else x.dtype), (x, x))[1]

    def _borrow(self, module: Any) -> None:
        name, attributes = self.names[module], vars(module)
        self._undo.callback(_restore, attributes, dict(attributes))
        for key, value in attributes.items():  # such as its hooks, its buffers and its caches
            if isinstance(value, dict | list | set):
                self._undo.callback(_refill, value, copy.copy(value))
            elif torch.is_tensor(value) and not key.startswith("__"):
                attributes[key] = self._copier(value, value.dtype, f"{name}.{key}".lstrip("."))
        wide = any(name == kept or name.startswith(f"{kept}.") for kept in self._in_float32)
        for group in (module._parameters, module._buffers):
            for key, x in list(group.items()):
                if x is not None:
                    group[key] = self.private(x, f"{name}.{key}".lstrip("."), wide=wide)
        if name in self._in_float32 and not any(name.startswith(f"{kept}.") for kept in self._in_float32):
            widen, narrow = partial(_cast, self.dtype, torch.float32), partial(_cast, torch.float32, self.dtype)
            module.register_forward_pre_hook(lambda _, args, kwargs: widen((args, kwargs)), with_kwargs=True)
            module.register_forward_hook(lambda _, args, result: narrow(result))


def _cast(old: Any, new: Any, tree: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, lambda x: x.to(new) if x.dtype == old else x, tree)


def _restore(attributes: dict[str, Any], before: Mapping[str, Any]) -> None:
    attributes.clear()
    attributes.update(before)


def _refill(container: Any, before: Any) -> None:
    if isinstance(container, list):
        container[:] = before
    else:
        container.clear()
        container.update(before)

"""Which value of the trace each torch tensor holds at the moment, through views and writes in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.weak import WeakIdKeyDictionary

from ...call import Tensor
from ...drivers.memory import layout_of
from ...models.shelf import Read
from ...models.trace import Operation, Role, Trace, Value, Visit
from ..tensors import dtype_name, viewed
from .calls import written_through

Geometry = tuple[tuple[int, ...], tuple[int, ...], int]


@dataclass(frozen=True)
class _Held:
    value: int
    writes: int  # how many its memory had had
    version: int


class Ledger:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.scope: tuple[Visit, ...] = ()
        self.unwatched: set[int] = set()  # a custom function's results, which join autograd's graph after it returns
        self._held: Any = WeakIdKeyDictionary()
        self._by_memory: dict[Hashable, _Held] = {}  # autograd hands back other objects than a custom function returned
        self._writes: defaultdict[Hashable, list[tuple[int, Geometry]]] = defaultdict(list)

    def knows(self, x: Any) -> bool:
        return self._entry(x) is not None

    def changed_unseen(self, x: Any) -> bool:
        held = self._entry(x)
        return held is not None and held.version != version_of(x) and held.writes == len(self._writes[_storage(x)])

    def number(self, x: Any) -> int:
        held = self._entry(x)
        assert held is not None
        value = held.value
        if x not in self._held or value in self.unwatched:
            self.unwatched.discard(value)
            self._held[x] = held
            self.watch(x, value)
        for written, place in self._writes[_storage(x)][held.writes :]:
            new = self.add(x)
            function = written_through(_geometry(x), place)
            self.trace.operations.append(Operation("write", self.scope, (value, written), (new,), function, moves=True))
            value = new
        return value

    def add(self, x: Any, role: Role = "result", name: str = "", *, written: bool = False) -> int:
        value = self.trace.add(Tensor(viewed(x), dtype_name(x), _layout(x)), role, name)
        if written:
            self._writes[_storage(x)].append((value, _geometry(x)))
        self._hold(x, value)
        return value

    def add_copy(self, x: Any, source: Any, role: Role, name: str) -> int:
        """It is read from the user's tensor, which never changes, so weights need no room."""
        dtype = x.dtype
        value = Value(dtype_name(x), tuple(x.shape), role, partial(_converted, source, dtype), name, _layout(x))
        self.trace.values.append(value)
        self._hold(x, len(self.trace.values) - 1)
        return len(self.trace.values) - 1

    def watch(self, x: Any, value: int) -> None:
        """Keep its cotangent, when that comes."""
        if not (x.requires_grad and x.is_floating_point()):
            return
        keep, base = partial(_keep, self.trace, self.trace.cotangents, value, tuple(x.shape)), x._base
        # A write to a view takes it out of autograd's graph, and linear gives a view of a tensor that nobody sees.
        hidden = base is not None and base not in self._held and base.numel() == x.numel() and base.requires_grad
        if hidden and base.is_contiguous() and x.is_contiguous():
            self._held[base], x = replace(self._held[x], value=-1), base
        x.register_hook(keep)

    def watch_share(self, view: Any, position: int, value: int) -> None:
        view.register_hook(partial(_keep, self.trace, self.trace.shares, (position, value), tuple(view.shape)))

    def _hold(self, x: Any, value: int) -> None:
        held = _Held(value, len(self._writes[_storage(x)]), version_of(x))
        self._held[x] = self._by_memory[_storage(x), _geometry(x), x.dtype] = held

    def _entry(self, x: Any) -> _Held | None:
        held: _Held | None = self._held.get(x)
        return held if held and held.value >= 0 else self._by_memory.get((_storage(x), _geometry(x), x.dtype))


def readable(x: Any) -> bool:
    plain = x.layout is torch.strided and not (x.is_quantized or x.is_meta or x.is_nested)
    plain = plain and not torch._C._functorch.is_functorch_wrapped_tensor(x)
    return plain and type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def version_of(x: Any) -> int:
    return 0 if x.is_inference() else int(x._version)


def shares_memory(x: Any, y: Any) -> bool:
    return _storage(x) == _storage(y)


def _keep(trace: Trace, found: dict[Any, Read], key: Hashable, shape: tuple[int, ...], gradient: Any) -> None:
    if gradient is not None:
        found[key] = trace.shelf.keep(viewed(gradient).reshape(shape))


def _converted(source: Any, dtype: Any) -> Any:
    return np.asarray(viewed(source.detach().to(dtype, copy=True)))


def _layout(x: Any) -> str:
    return layout_of(*_geometry(x))


def _geometry(x: Any) -> Geometry:
    return tuple(x.shape), tuple(x.stride()), int(x.storage_offset())


def _storage(x: Any) -> Hashable:
    return StorageWeakRef(x.untyped_storage())  # type: ignore[no-any-return]

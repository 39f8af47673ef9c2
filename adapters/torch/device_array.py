"""A torch tensor that NumPy code can work on where it lies, so that a program and its noise run on a GPU.

Whatever is not listed here is done by NumPy on a copy on the host, which is slower and just as right.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..drivers.driver import Unavailable
from .machine import devices_of

_UFUNCS = {
    **{name: getattr(torch, name) for name in ("add", "subtract", "multiply", "less", "greater", "not_equal")},
    **{name: getattr(torch, name) for name in ("absolute", "isfinite", "isinf", "minimum", "fmin", "frexp")},
    "rint": torch.round,
    "ldexp": lambda fraction, exponent: fraction * torch.exp2(exponent.double()),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": torch.where,
    "real": torch.real,
    "empty_like": torch.empty_like,
    "size": torch.numel,
    "count_nonzero": lambda x: int(torch.count_nonzero(x)),
    "may_share_memory": lambda x, y: x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr(),
}


def sender(kind: str) -> Callable[[Any], DeviceArray]:
    """Raises Unavailable if there is no such device, or it has no float64."""
    if kind == "mps":
        raise Unavailable("mps has no float64")
    device = torch.device(devices_of(kind)[0])
    return lambda x: DeviceArray(on_device(x, device))


def on_device(x: Any, device: Any) -> Any:
    if isinstance(x, DeviceArray):
        return x.tensor
    return torch.from_numpy(np.require(x, requirements=["C", "W"])).to(device)


class DeviceArray(NDArrayOperatorsMixin):
    __slots__ = ("tensor",)

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def size(self) -> int:
        return int(self.tensor.numel())

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.tensor.dtype).removeprefix("torch."))

    def reshape(self, shape: Any) -> DeviceArray:
        return DeviceArray(self.tensor.reshape(shape))

    def copy(self) -> DeviceArray:
        return DeviceArray(self.tensor.clone())

    def max(self, **more: Any) -> Any:
        return np.asarray(self).max(**more) if more else self.tensor.max().item()

    def min(self) -> Any:
        return self.tensor.min().item()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # NumPy would take the copy's memory for this array's
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, part: slice) -> DeviceArray:
        return DeviceArray(self.tensor[part])

    def __setitem__(self, part: slice, values: Any) -> None:
        self.tensor[part] = on_device(values, self.tensor.device)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.tensor.numpy(force=True), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        own = _UFUNCS.get(ufunc.__name__) if method == "__call__" else None
        return self._apply(own, getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._apply(_FUNCTIONS.get(function.__name__), function, args, kwargs)

    def _apply(self, own: Callable[..., Any] | None, numpys: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if own is None or kwargs:
            return numpys(*(np.asarray(x) if isinstance(x, DeviceArray) else x for x in args), **kwargs)
        result = own(*(on_device(x, self.tensor.device) for x in args))
        if isinstance(result, tuple):
            return tuple(map(DeviceArray, result))
        return DeviceArray(result) if torch.is_tensor(result) else result

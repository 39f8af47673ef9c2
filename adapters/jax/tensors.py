"""Tensors to jax arrays on the devices that a call asks for, and back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..call import Misplaced, Tensor
from ..drivers.driver import Unavailable
from .placement import partition


def find_devices(kind: str) -> tuple[Any, ...]:
    """The first device of a kind and, if there are several, the last."""
    found = _local_devices(kind)
    if not found:
        present = dict.fromkeys([*_local_devices("cpu"), *_local_devices(None)])
        raise Unavailable(f"jax has no {kind} device here; it has {', '.join(map(name_of, present)) or 'none'}")
    return tuple(dict.fromkeys((found[0], found[-1])))


def name_of(device: Any) -> str:
    return f"{device.platform}:{device.id}"


def to_jax(tensor: Tensor, placement: str, devices: Sequence[Any]) -> Any:
    """An array that is committed to its devices, so that jax moves nothing in silence."""
    # Converted by NumPy, since jax would compile a program for each shape. Without x64, int64 indices become int32.
    dtype = jax.dtypes.canonicalize_dtype(jnp.dtype(getattr(jnp, tensor.dtype)))
    values = np.array(tensor.values, dtype, order="C")
    if placement in ("first", "other"):
        return jax.device_put(values, devices[0 if placement == "first" else -1])
    spec = PartitionSpec(*partition(values.shape, placement))
    return jax.device_put(values, NamedSharding(Mesh(np.array(devices), ("devices",)), spec))


def from_jax(x: Any) -> Tensor:
    values = np.array(x)
    unknown_to_numpy = is_float(x) and not np.issubdtype(values.dtype, np.floating)
    return Tensor(values.astype(np.float32) if unknown_to_numpy else values, values.dtype.name)


def is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def misplaced(results: Mapping[int | str, Any], home: set[Any]) -> Iterator[Misplaced]:
    """The results that are not on the inputs' devices."""
    for item, x in results.items():
        # jax leaves a constant, such as a zero gradient, uncommitted: it will follow whatever it meets.
        if x.devices() != home and (x.committed or len(np.unique(from_jax(x).values)) > 1):
            yield Misplaced(item, _place(x.devices()), _place(home))


def _place(devices: Iterable[Any]) -> str:
    return ", ".join(sorted(map(name_of, devices)))


def _local_devices(kind: str | None) -> list[Any]:
    try:
        return list(jax.local_devices(backend=kind))
    except RuntimeError:
        return []

"""Make the jaxpr of one call of a model."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from .holdings import key_name

_RUNS = itertools.count()


def staged(call: Callable[[Sequence[Any]], Any], types: Sequence[Any]) -> tuple[Any, list[str]]:
    """The jaxpr, and the names of its results."""
    names: list[str] = []

    def flat(arrays: Sequence[Any]) -> list[Any]:
        found = dict(arrays_in(call(arrays)))
        names[:] = found
        return list(found.values())

    # It is a part of jit's key. So jitted parts are traced anew, and the user's own calls never meet these traces.
    with set_xla_metadata(layerdiff=str(next(_RUNS))):
        return jax.make_jaxpr(flat)(types), names


def arrays_in(result: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    parts: Any = ()
    if isinstance(result, jax.Array):
        if not jax.dtypes.issubdtype(result.dtype, jax.dtypes.extended):
            yield path, result
    elif isinstance(result, Mapping):
        parts = result.items()
    elif dataclasses.is_dataclass(result) and not isinstance(result, type):
        parts = [(one.name, getattr(result, one.name, None)) for one in dataclasses.fields(result)]
    elif not jax.tree_util.all_leaves([result]):
        pairs, _ = jax.tree_util.tree_flatten_with_path(result, lambda one: one is not result)
        parts = [(key_name(keys), one) for keys, one in pairs]
    for key, part in parts:
        yield from arrays_in(part, f"{path}.{key}" if path else str(key))

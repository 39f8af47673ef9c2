"""Make a model compute in another dtype. Casting its weights is not enough, since jax promotes in silence."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp

from ..tensors import is_float
from .libraries import LINEN, NNX, is_module, package_of, replaced


@dataclass
class Casting:
    """The `dtype` that most flax layers state, which may be None, is the model's setting, and becomes `dtype`.

    A layer that states another has it on purpose and keeps it, except in float64.
    """

    own: str
    dtype: str
    in_float32: Collection[str] = ()
    usual: str | None = None
    stated: Counter[str | None] = field(default_factory=Counter)  # by the layers that were called
    _widened: bool = False
    _untyped: dict[int, Any] = field(default_factory=dict)

    def held_as(self, dtype: str, name: str | None) -> str:
        """The dtype in this run of a weight, or of an input, which has no name."""
        if name is not None and self._is_kept(name):
            return "float32"
        return self.dtype if dtype == self.own or self.dtype == "float64" != self.own else dtype

    def called(self, module: Any, name: str, method: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        with self.setting(module, name):
            if name not in self.in_float32 or self._widened:
                return method(*arguments, **keywords)
            arguments, keywords = _cast("float32", (arguments, keywords))
            self._widened = True
            try:
                return _cast(self.dtype, method(*arguments, **keywords))
            finally:
                self._widened = False

    @contextmanager
    def setting(self, module: Any, name: str) -> Iterator[None]:
        with ExitStack() as stack:
            of_flax = is_module(module, NNX) or is_module(module, LINEN)
            if of_flax and "dtype" in vars(module) and (dtype := self._dtype_of(module, name)):
                stack.enter_context(replaced(module, "dtype", jnp.dtype(dtype)))
            yield

    def _dtype_of(self, module: Any, name: str) -> str | None:
        try:
            stated = None if module.dtype is None else jnp.dtype(module.dtype).name
        except TypeError:
            return None
        if not (jnp.issubdtype(stated, jnp.floating) if stated else package_of(type(module)) == "flax"):
            return None
        # nnx's Embed turns None into its table's dtype.
        implied = is_module(module, NNX) and isinstance(module, sys.modules[NNX].Embed) and stated == self.own
        self.stated[stated] += not implied
        if self._is_kept(name):
            return "float32"
        follows = stated == self.usual or implied or self.dtype == "float64"
        return self.dtype if follows and self.dtype != self.own else None

    def _is_kept(self, name: str) -> bool:
        return any(kept in ("", name) or name.startswith(f"{kept}.") for kept in self.in_float32)

    @contextmanager
    def carries(self) -> Iterator[None]:
        """A loop's first carry is cast if a flax cell made it, or `jnp.zeros` with no dtype."""
        cells = [getattr(sys.modules[one], "RNNCellBase", None) for one in (NNX, LINEN) if one in sys.modules]
        wrappers: list[tuple[Any, str, Callable[..., Any]]] = [
            (jnp, "zeros", self._zeros),
            (jax.lax, "scan", self._scan),
            *((kind, "initialize_carry", self._first) for kind in _heirs(cells) if "initialize_carry" in vars(kind)),
        ]
        with ExitStack() as stack:
            for owner, name, wrapper in wrappers if self.dtype != self.own else ():
                stack.enter_context(replaced(owner, name, _in_this_thread(wrapper, vars(owner)[name])))
            yield

    def _first(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        carry = _cast(self._here(), original(*arguments, **keywords))
        self._untyped |= {id(x): x for x in jax.tree.leaves(carry)}
        return carry

    def _zeros(self, original: Any, shape: Any, dtype: Any = None, **keywords: Any) -> Any:
        zeros = original(shape, dtype, **keywords)
        if dtype is None:
            self._untyped[id(zeros)] = zeros
        return zeros

    def _scan(self, original: Any, f: Any, init: Any, *arguments: Any, **keywords: Any) -> Any:
        dtype, first = self._here(), jax.tree.leaves(init)
        chosen = [id(x) in self._untyped or dtype == "float64" for x in first]

        def cast(carry: Any) -> Any:
            leaves, structure = jax.tree.flatten(carry)
            if len(leaves) != len(chosen):
                return carry  # for scan to refuse
            return structure.unflatten(
                _cast(dtype, x) if wanted else x for x, wanted in zip(leaves, chosen, strict=True)
            )

        def step(carry: Any, x: Any) -> Any:
            carry, y = f(carry, x)
            return cast(carry), y

        return original(step if any(chosen) else f, cast(init), *arguments, **keywords)

    def _here(self) -> str:
        return "float32" if self._widened else self.dtype


def _cast(dtype: str, tree: Any) -> Any:
    def cast(x: Any) -> Any:
        return x.astype(dtype) if isinstance(x, jax.Array) and is_float(x) else x

    return jax.tree.map(cast, tree, is_leaf=lambda x: package_of(type(x)) == "flax" or is_module(x, NNX))


def _heirs(kinds: Sequence[Any]) -> set[type]:
    return {heir for kind in kinds if kind for heir in (kind, *_heirs(kind.__subclasses__()))}


def _in_this_thread(wrapper: Callable[..., Any], original: Any) -> Any:
    thread = threading.get_ident()

    @wraps(original)
    def chosen(*arguments: Any, **keywords: Any) -> Any:
        return (partial(wrapper, original) if threading.get_ident() == thread else original)(*arguments, **keywords)

    return chosen if callable(original) and not isinstance(original, staticmethod) else original

"""Follow the calls of modules while a model is traced."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp

from .casting import Casting
from .holdings import key_name
from .libraries import EQUINOX, LINEN, NNX, is_module, replaced
from .notes import Called, Notes

_NAME = "_layerdiff_name"  # on our copy of an nnx module. It survives the copies that nnx's transforms make.
_NOT_STEPS = ("set_view", "initialize_carry")


class Visits:
    def __init__(self, notes: Notes, casting: Casting) -> None:
        self._notes, self._casting = notes, casting
        self._open: list[tuple[Any, str]] = []
        self._names: dict[int, tuple[Any, str]] = {}  # of equinox's modules, which can bear no attribute
        self._thread = threading.get_ident()

    @contextmanager
    def following(self, roots: Mapping[str, Any]) -> Iterator[None]:
        """nnx and equinox have no hooks, so their classes' methods are wrapped meanwhile."""
        kinds: dict[type, None] = {}
        for prefix, root in roots.items():
            for name, module in _within(root, prefix):
                kinds |= dict.fromkeys(type(module).__mro__)
                if is_module(module, NNX):
                    vars(module).setdefault(_NAME, name)
                else:
                    self._names.setdefault(id(module), (module, name))
        with ExitStack() as stack:
            for kind in kinds:
                for name, method in _methods(kind):
                    stack.enter_context(replaced(kind, name, self._wrapped(method)))
            if LINEN in sys.modules:
                stack.enter_context(sys.modules[LINEN].intercept_methods(self._intercepted))
            yield

    def _wrapped(self, method: FunctionType) -> Callable[..., Any]:
        @functools.wraps(method)
        def wrapped(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if threading.get_ident() != self._thread:
                return method(module, *arguments, **keywords)
            return self._visit(module, self._name(module), functools.partial(method, module), arguments, keywords)

        return wrapped

    def _intercepted(self, method: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], context: Any) -> Any:
        if context.module.scope is None:
            return method(*arguments, **keywords)
        name = ".".join(context.module.path)
        if context.method_name == "setup":
            with self._casting.setting(context.module, name):
                return method(*arguments, **keywords)
        return self._visit(context.module, name, method, arguments, keywords)

    def _visit(self, module: Any, name: str, method: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if any(name == own and isinstance(one, type(module)) for one, own in self._open[-1:]):
            with self._casting.setting(module, name):  # one of its methods calls another, perhaps on a copy
                return method(*arguments, **keywords)
        kind = type(module).__name__
        self._open.append((module, name))
        try:
            with self._notes.over(Called(name, type(module))):
                result = self._casting.called(module, name, method, arguments, keywords)
                rests = kind == "Dropout" and any(result is x for x in arguments) and isinstance(result, jax.Array)
                return jnp.copy(result) if rests else result  # so that it has an operation
        finally:
            self._open.pop()

    def _name(self, module: Any) -> str:
        caller, prefix = self._open[-1] if self._open else (None, "")
        if is_module(module, NNX):
            return str(vars(module).get(_NAME, prefix))
        if id(module) not in self._names:  # a transform has rebuilt it
            near = _within(caller, prefix) if caller is not None else ((name, x) for x, name in self._names.values())
            alike = [(name, x) for name, x in near if type(x) is type(module) and x is not caller]
            leaves = {id(leaf) for leaf in jax.tree.leaves(module) if isinstance(leaf, jax.Array)}
            same = [(name, x) for name, x in alike if not leaves.isdisjoint(map(id, jax.tree.leaves(x)))] or alike
            own = same[0][0] if len(same) == 1 else _dotted(prefix, type(module).__name__)
            self._names |= {id(x): (x, name) for name, x in _within(module, own)}
        return self._names[id(module)][1]


def _within(module: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The module and all that it holds."""
    if is_module(module, NNX):
        for path, x in sys.modules[NNX].iter_graph(module):
            if is_module(x, NNX):
                yield _dotted(name, *map(str, path)), x
    elif is_module(module, EQUINOX):
        yield name, module
        pairs, _ = jax.tree_util.tree_flatten_with_path(module, lambda x: x is not module and is_module(x, EQUINOX))
        for keys, x in pairs:
            yield from _within(x, _dotted(name, key_name(keys)))


def _methods(kind: type) -> list[tuple[str, FunctionType]]:
    bases = tuple(sys.modules[library].Module for library in (NNX, EQUINOX) if library in sys.modules)
    if any(issubclass(base, kind) for base in bases) or kind.__module__.startswith(("collections", "flax.nnx.helpers")):
        return [("__call__", vars(kind)["__call__"])] if "__call__" in vars(kind) else []
    return [
        (name, method)
        for name, method in vars(kind).items()
        if isinstance(method, FunctionType) and (name == "__call__" or not (name[0] == "_" or name in _NOT_STEPS))
    ]


def _dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))

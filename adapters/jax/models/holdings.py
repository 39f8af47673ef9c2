"""Find the arrays that a model and its arguments hold, and build copies of both that hold others."""

from __future__ import annotations

import copy
import dis
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...models.trace import Role
from .libraries import EQUINOX, LINEN, NNX, is_module, package_of

Path = tuple[str, ...]
TOP: Path = ("",)  # of the model itself
_LIBRARIES = {"jax", "jaxlib", "flax", "equinox", "optax", "numpy", "scipy", "torch", *sys.stdlib_module_names}
_COLLECTIONS: dict[str, Role] = {"params": "parameter", "batch_stats": "state", "cache": "state"}  # of linen
_DEEPEST = 40


@dataclass(frozen=True)
class Held:
    array: Any
    role: Role
    path: Path


@dataclass
class Copying:
    """One copy of everything. An object that is held twice is copied once."""

    arrays: Sequence[Any]
    modules: dict[Path, Any] = field(default_factory=dict)  # the outermost ones of nnx and equinox
    made: dict[int, Any] = field(default_factory=dict)


Build = Callable[[Copying], Any]


class Holdings:
    """A path starts with the name of an argument, or of a variable that a function refers to."""

    def __init__(self) -> None:
        self.held: list[Held] = []
        self.roots: set[str] = set()  # the variables in which modules or weights were found
        self._seen: dict[int, tuple[Any, Build | None]] = {}
        self._depth = 0

    def take(self, x: Any, path: Path, role: Role) -> Build:
        return self._walk(x, path, role) or (lambda copying: x)

    def _walk(self, x: Any, path: Path, role: Role) -> Build | None:
        """None for an object that holds nothing, and so needs no copy."""
        if isinstance(x, jax.Array | np.ndarray):
            return self._array(x, path, role)
        if x is None or isinstance(x, str | bytes | int | float | type | ModuleType) or self._depth > _DEEPEST:
            return None
        return self._once(x, lambda: self._opened(x, path, role))

    def _once(self, x: Any, opened: Callable[[], Build | None]) -> Build | None:
        def shared(copying: Copying) -> Any:
            assert build is not None
            if id(x) not in copying.made:
                copying.made[id(x)] = build(copying)
            return copying.made[id(x)]

        if id(x) not in self._seen:
            self._seen[id(x)] = (x, None)  # which ends a cycle
            self._depth += 1
            build = opened()
            self._depth -= 1
            self._seen[id(x)] = (x, shared if build else None)
        return self._seen[id(x)][1]

    def _array(self, x: Any, path: Path, role: Role) -> Build | None:
        """Keys and a model's integers stay where they are, since code may need their values."""
        kinds = (jnp.number, jnp.bool_) if role == "input" else (jnp.floating,)
        if not any(jnp.issubdtype(x.dtype, kind) for kind in kinds):
            return None
        if role != "input":
            self.roots.update(path[:1])
        self.held.append(Held(x, role, path))
        return partial(lambda position, copying: copying.arrays[position], len(self.held) - 1)

    def _opened(self, x: Any, path: Path, role: Role) -> Build | None:
        if is_module(x, NNX):
            return self._nnx(x, path)
        if _is_variable(x):  # always a new one, since the model may write to it
            return self._node(x, path, role) or partial(_renewed, _renewed(x))
        if is_module(x, LINEN):
            return self._linen(x)
        if isinstance(x, FunctionType):
            return self._function(x)
        if isinstance(x, MethodType):
            return self._joined([(x.__self__, path, role), (x.__func__, path, role)], lambda own, f: MethodType(f, own))
        if type(x) is partial:
            return self._partial(x, path)
        if is_module(x, EQUINOX) and _is_layer(x):
            return self._equinox(x, path)
        if package_of(type(x)) in _LIBRARIES and hasattr(x, "lower") and hasattr(x, "__wrapped__"):
            return self._walk(x.__wrapped__, path, role)  # it is jitted, which changes nothing in a trace
        if not jax.tree_util.all_leaves([x]):
            return self._node(x, path, role)
        if hasattr(x, "__dict__") and (package_of(type(x)) not in _LIBRARIES or isinstance(x, SimpleNamespace)):
            return self._joined([(dict(vars(x)), path, role)], partial(_with_attributes, x))
        return None

    def _joined(self, parts: Sequence[tuple[Any, Path, Role]], join: Callable[..., Any]) -> Build | None:
        builds = [self._walk(*part) for part in parts]
        if not any(builds):
            return None
        pairs = list(zip(builds, parts, strict=True))
        return lambda copying: join(*(build(copying) if build else part[0] for build, part in pairs))

    def _node(self, x: Any, path: Path, role: Role) -> Build | None:
        """One level of a pytree."""
        if type(x) is dict:  # whose keys jax would sort, if it could
            children, join = [(str(key), one) for key, one in x.items()], lambda *new: dict(zip(x, new, strict=True))
        else:
            pairs, structure = jax.tree_util.tree_flatten_with_path(x, is_leaf=lambda one: one is not x)
            children, join = [(key_name(keys), one) for keys, one in pairs], lambda *new: structure.unflatten(new)
        parts: list[tuple[Any, Path, Role]] = []
        for key, one in children:
            if isinstance(one, Mapping) and key in _COLLECTIONS and (role != "input" or key != "cache"):
                parts.append((one, *_place(one, key)))
            elif _is_variable(x):
                parts.append((one, path, _role_of(x)))
            elif key == "_fun" and is_module(x, EQUINOX):  # what one of its transforms wraps
                parts.append((one, path, role))
            else:
                parts.append((one, (*path, key), role))
        return self._joined(parts, join)

    def _partial(self, f: Any, path: Path) -> Build | None:
        def join(function: Any, *given: Any) -> Any:
            return partial(function, *given[: len(f.args)], **dict(zip(f.keywords, given[len(f.args) :], strict=True)))

        named = [*zip(argument_names(f.func, len(f.args)), f.args, strict=True), *f.keywords.items()]
        return self._joined([(f.func, path, "parameter"), *((x, *_place(x, name)) for name, x in named)], join)

    def _function(self, f: FunctionType) -> Build | None:
        cells = dict(zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
        closed = {name: cell.cell_contents for name, cell in cells.items() if cell != CellType()}
        own = package_of(f) not in _LIBRARIES and f.__globals__.get("__package__") not in _LIBRARIES
        used = {name: f.__globals__[name] for name in _globals(f.__code__) if name in f.__globals__} if own else {}
        arguments = f.__code__.co_varnames[: f.__code__.co_argcount]
        defaults = dict(zip(arguments[::-1], (f.__defaults__ or ())[::-1], strict=False))
        groups = [
            {name: build for name, x in group.items() if (build := self._variable(x, name))}
            for group in (closed, used, defaults, f.__kwdefaults__ or {})
        ]

        def rebuilt(copying: Copying) -> Any:
            new = [{name: build(copying) for name, build in group.items()} for group in groups]
            closure = tuple(CellType(new[0][name]) if name in new[0] else cell for name, cell in cells.items())
            names = f.__globals__ | new[1] if new[1] else f.__globals__
            made = FunctionType(f.__code__, names, f.__name__, tuple((defaults | new[2]).values())[::-1], closure)
            made.__kwdefaults__ = (f.__kwdefaults__ or {}) | new[3]
            return made

        return rebuilt if any(groups) else None

    def _variable(self, x: Any, name: str) -> Build | None:
        if isinstance(x, jax.Array | np.ndarray):  # two functions that refer to it share it
            return self._once(x, lambda: self._array(x, (name,), "parameter"))
        return self._walk(x, *_place(x, name))

    def _nnx(self, module: Any, path: Path) -> Build:
        nnx = sys.modules[NNX]
        graph, state = nnx.split(module)
        pairs, structure = jax.tree_util.tree_flatten_with_path(state, is_leaf=_is_variable)
        builds = [self.take(one, (*path, key_name(keys)), "state") for keys, one in pairs]
        return self._module(path, lambda copying: nnx.merge(graph, structure.unflatten(b(copying) for b in builds)))

    def _linen(self, module: Any) -> Build | None:
        if module.scope is None:
            return None
        unbound, variables = module.unbind()
        streams = {name: stream.as_jax_rng() for name, stream in module.scope.rngs.items()}
        trees = {
            name: self.take(sys.modules["flax.core"].unfreeze(tree), TOP, _COLLECTIONS.get(name, "state"))
            for name, tree in variables.items()
        }
        mutable = module.scope.mutable or [name for name in trees if name != "params"]

        def bound(copying: Copying) -> Any:
            return unbound.bind({name: build(copying) for name, build in trees.items()}, rngs=streams, mutable=mutable)

        return bound

    def _equinox(self, module: Any, path: Path) -> Build:
        return self._module(path, self._node(module, path, "parameter") or (lambda copying: module))

    def _module(self, path: Path, build: Build) -> Build:
        def noted(copying: Copying) -> Any:
            copying.modules[path] = build(copying)
            return copying.modules[path]

        self.roots.update(path[:1])
        return noted


def argument_names(function: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return [names[position] if position < len(names) else str(position) for position in range(count)]


def key_name(keys: Sequence[Any]) -> str:
    return str(jax.tree_util.keystr(tuple(keys), simple=True, separator="."))


def _place(x: Any, name: str) -> tuple[Path, Role]:
    """linen's variables are named as its modules are, whatever holds them."""
    return (TOP, _COLLECTIONS[name]) if isinstance(x, Mapping) and name in _COLLECTIONS else ((name,), "parameter")


def _is_layer(x: Any) -> bool:
    """Of equinox, whose other modules only wrap functions."""
    return package_of(type(x)) != EQUINOX or type(x).__module__.startswith("equinox.nn")


def _is_variable(x: Any) -> bool:
    return NNX in sys.modules and isinstance(x, sys.modules[NNX].Variable)


def _role_of(variable: Any) -> Role:
    return "parameter" if isinstance(variable, sys.modules[NNX].Param) else "state"


def _renewed(variable: Any, copying: Copying | None = None) -> Any:
    return jax.tree.map(lambda leaf: leaf, variable)


def _with_attributes(x: Any, attributes: Mapping[str, Any]) -> Any:
    made = copy.copy(x)
    vars(made).update(attributes)
    return made


def _globals(code: CodeType) -> Iterator[str]:
    yield from (one.argval for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals(inner)

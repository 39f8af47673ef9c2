"""A module of flax or equinox, or a jax function, as a model."""

from __future__ import annotations

import inspect
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...call import Tensor
from ...models.shelf import Read, Shelf
from ...models.trace import Model, Trace
from ..driver import enable_x64
from ..tensors import find_devices, from_jax, is_float, to_jax
from ..user_objects import JaxObjects
from .backward import Slot, array_of, from_inputs, pull
from .casting import Casting
from .holdings import TOP, Copying, Held, Holdings, Path, argument_names
from .libraries import LINEN, is_module
from .notes import Notes
from .spellings.calls import recognise
from .spellings.watching import watching
from .staging import Concrete, Staged, staged
from .unrolling import Unrolling
from .visits import Visits


class JaxModel(Model):
    adapter = "jax"

    def __init__(self, model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self.label, self._x64 = _label(model), jax.config.jax_enable_x64
        if is_module(model, LINEN) and model.scope is None:
            given, named = jax.tree.map(lambda x: jnp.asarray(x) if _is_numpy(x) else x, (arguments, dict(keywords)))
            key = jax.random.key(0)
            model = model.bind(model.init(key, *given, **named), rngs={"params": key})
        holdings = Holdings()
        self._model = holdings.take(model, TOP, "parameter")
        names = argument_names(model, len(arguments))
        self._arguments = [holdings.take(x, (name,), "input") for name, x in zip(names, arguments, strict=True)]
        self._keywords = {name: holdings.take(x, (name,), "input") for name, x in keywords.items()}
        self._held, self._one_root = holdings.held, len(holdings.roots) == 1
        self.dtype = _own_dtype(self._held)
        placed = (one.array for one in self._held if isinstance(one.array, jax.Array))
        self.device = next(map(JaxObjects().device, placed), "cpu" if jax.default_backend() == "cpu" else "cuda")
        self._shelf = Shelf()
        self._draws: dict[Any, list[Read]] = {}  # of the run in its own dtype
        self._has_run = False
        self._concrete: Collection[int] = ()  # those held arrays that are constants, and not parameters
        weakref.finalize(self, self._shelf.close)

    @contextmanager
    def run(self, dtype: str, *, backward: bool, in_float32: Collection[str] = ()) -> Iterator[Trace]:
        as_it_is = dtype == self.dtype and not in_float32
        made = self._as_it_is[0] if as_it_is else self._staged(Casting(self.dtype, dtype, in_float32, self._usual))
        with closing(Shelf()) as shelf:
            trace = Trace(shelf)
            with self._settings(dtype):
                unrolling, results = self._evaluated(trace, made, as_it_is)
            self._has_run |= as_it_is
            trace.outputs = dict(zip(made.outputs, map(unrolling.number, results), strict=True))
            self._recognise(unrolling)

            def pulled(cotangents: Mapping[int, Any]) -> None:
                with self._settings(dtype):
                    pull(trace, unrolling.applied, cotangents)

            if backward:
                trace.pull = pulled
            yield trace

    def tensor(self, tensor: Tensor) -> Any:
        with self._settings(tensor.dtype):
            return to_jax(tensor, "first", find_devices(self.device))

    def cast(self, x: Any, dtype: str) -> Any:
        with self._settings(dtype):
            return x.astype(dtype)

    @cached_property
    def _as_it_is(self) -> tuple[Staged, Casting]:
        casting = Casting(self.dtype, self.dtype)
        if in_numpy := [n for n, one in enumerate(self._held) if one.role != "input" and _is_numpy(one.array)]:
            with suppress(Exception):
                return self._staged(casting), casting
            self._concrete = in_numpy  # since the model may do with them what only NumPy can
        return self._staged(casting), casting

    @property
    def _usual(self) -> str | None:
        stated = self._as_it_is[1].stated
        return max([None, *stated], key=stated.__getitem__)

    def _staged(self, casting: Casting) -> Staged:
        def answer(so_far: Staged) -> Concrete:
            with closing(Shelf()) as shelf:
                trace = Trace(shelf)
                _, (slot,) = self._evaluated(trace, so_far, casting.dtype == self.dtype and not casting.in_float32)
                return Concrete(array_of(trace, slot), slot in from_inputs(trace))

        with self._settings(casting.dtype), warnings.catch_warnings():
            if casting.dtype != self.dtype:  # nnx writes float32 to the running statistics that we have cast
                warnings.filterwarnings("ignore", "scatter inputs have incompatible types", FutureWarning)
            return staged(partial(self._call, casting), self._types(casting), answer)

    def _types(self, casting: Casting) -> list[Any]:
        """Of the held arrays, in this run."""
        return [jax.ShapeDtypeStruct(one.array.shape, jnp.dtype(self._dtype(one, casting))) for one in self._held]

    def _call(self, casting: Casting, arrays: Sequence[Any], notes: Notes) -> Any:
        """Of the model, with these in the places of the held arrays."""
        copying = Copying(
            [self._held[n].array.astype(x.dtype) if n in self._concrete else x for n, x in enumerate(arrays)]
        )
        model, arguments = self._model(copying), [build(copying) for build in self._arguments]
        keywords = {name: build(copying) for name, build in self._keywords.items()}
        roots = {self._dotted(path): module for path, module in reversed(copying.modules.items())}
        with Visits(notes, casting).following(roots), casting.carries(), watching(notes):
            return model(*arguments, **keywords)

    def _recognise(self, unrolling: Unrolling) -> None:
        recognise(unrolling)

    def _evaluated(self, trace: Trace, made: Staged, as_it_is: bool) -> tuple[Unrolling, list[Slot]]:
        unrolling = Unrolling(trace, made.notes, partial(self._draw, Counter(), as_it_is))
        return unrolling, unrolling.inline(made.closed, list(self._given(trace, made.closed.jaxpr)), {})

    def _given(self, trace: Trace, jaxpr: Any) -> Iterator[int]:
        """A function may refer to weights that it never reads, such as an optimiser's, and those are left out."""
        read = {id(var) for one in jaxpr.eqns for var in one.invars} | set(map(id, jaxpr.outvars))
        for one, var in zip(self._held, jaxpr.invars, strict=True):
            if one.role == "input" or id(var) in read:
                with np.errstate(over="ignore"):
                    yield trace.add(from_jax(np.asarray(one.array).astype(var.aval.dtype)), one.role, self._name(one))
            else:
                yield -1

    def _dtype(self, held: Held, casting: Casting) -> str:
        if not is_float(held.array):
            with enable_x64(self._x64):
                return str(jax.dtypes.canonicalize_dtype(held.array.dtype).name)
        if held.role != "input":
            return casting.held_as(_dtype_of(held.array, self._x64), self._name(held))
        return casting.held_as(self.dtype if _is_numpy(held.array) else held.array.dtype.name, None)

    def _name(self, held: Held) -> str:
        return ".".join(held.path) if held.role == "input" or len(held.path) == 1 else self._dotted(held.path)

    def _dotted(self, path: Path) -> str:
        return ".".join(filter(None, path[self._one_root :]))

    def _draw(self, seen: Counter[Any], as_it_is: bool, kind: Any, draw: Callable[[], list[Any]]) -> list[Any]:
        seen[kind] += 1
        if not as_it_is and not self._has_run:
            with self.run(self.dtype, backward=False):
                pass
        if (kind, seen[kind]) in self._draws:
            return [read() for read in self._draws[kind, seen[kind]]]
        results = draw()
        self._draws[kind, seen[kind]] = [self._shelf.keep(from_jax(y).values) for y in results]
        return results

    @contextmanager
    def _settings(self, dtype: str) -> Iterator[None]:
        with (
            enable_x64(self._x64 or "float64" in (dtype, self.dtype)),
            jax.default_device(find_devices(self.device)[0]),
            nullcontext() if self.device == "cpu" else jax.default_matmul_precision("highest"),  # as in the driver
        ):
            yield


def _is_numpy(x: Any) -> bool:
    return isinstance(x, np.ndarray)


def _dtype_of(x: Any, x64: bool) -> str:
    """As jax would take it."""
    return "float32" if _is_numpy(x) and x.dtype == np.float64 and not x64 else str(x.dtype.name)


def _own_dtype(held: Sequence[Held]) -> str:
    for role in ("parameter", "input"):
        sizes = Counter[str]()
        for one in held:
            if one.role == role and is_float(one.array):
                sizes[_dtype_of(one.array, jax.config.jax_enable_x64)] += one.array.size
        if sizes:
            return sizes.most_common(1)[0][0]
    return "float32"


def _label(model: Any) -> str:
    if isinstance(model, partial):
        return _label(model.func)
    if inspect.ismethod(model):
        return type(model.__self__).__name__
    if hasattr(model, "__wrapped__"):  # by a transform
        return _label(model.__wrapped__)
    return str(getattr(model, "__name__", type(model).__name__))

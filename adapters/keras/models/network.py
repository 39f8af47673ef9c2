"""A Keras model with the arguments of one call, on any backend: its named layers and variables, in any dtype."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import keras
import numpy as np

from ...discovery.callables import label
from ...models.trace import Role, Visit
from .arguments import input_names, mapped, packed, tensors_in
from .retyping import cast_floats, dtype_of, is_float, renew_variable, retype_layer, settings
from .snapshot import Snapshot

# Takes a layer's visit, the layer, the function that calls it, and that function's arguments.
Visitor = Callable[[Visit, Any, Callable[..., Any], Sequence[Any], Mapping[str, Any]], Any]


@dataclass(frozen=True)
class Weight:
    name: str
    role: Role
    variable: Any


class Network:
    """It may also be a function that calls Keras layers. One that is not built gets weights from a fixed seed."""

    def __init__(self, model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self._model = model
        self.label = _label(model)
        arguments, keywords = packed(model, arguments, keywords)
        self._positional = input_names(model, len(arguments))
        self._given = {**dict(zip(self._positional, arguments, strict=True)), **keywords}
        self._roots = [model] if isinstance(model, keras.Layer) else []
        self._built: Snapshot | None = None
        if not self._roots or not all(layer.built for layer in model._flatten_layers()):
            self._build()
        with self.borrowed():
            self._layers = _named_layers(self._roots)
            self.weights = _named_weights(self._layers.values())
            self.dtype = self._main_dtype()
        self.recurrent = {name for name, layer in self._layers.values() if is_recurrent(layer)}

    def inputs(self, dtype: str) -> dict[str, Any]:
        """The arguments by name, as the backend's tensors."""
        found: dict[str, Any] = mapped(lambda _, x: _input(x, self.dtype, dtype), self._given)
        return found

    def call(self, inputs: Mapping[str, Any]) -> Any:
        keywords = {name: x for name, x in inputs.items() if name not in self._positional}
        return self._model(*(inputs[name] for name in self._positional), **keywords)

    @contextmanager
    def in_dtype(self, dtype: str, in_float32: Collection[str] = ()) -> Iterator[None]:
        """The layers are borrowed, and each variable holds a copy of its value."""

        def chosen(name: str) -> str:
            return "float32" if any(not one or f"{name}.".startswith(f"{one}.") for one in in_float32) else dtype

        with self.borrowed() as snapshot, settings(self.dtype, dtype):
            names = {id(weight.variable): weight.name for weight in self.weights}
            for variable in snapshot.variables:
                cast = id(variable) in names and variable._dtype == self.dtype
                renew_variable(variable, chosen(names[id(variable)]) if cast else variable._dtype)
            for name, layer in self._layers.values():
                if isinstance(layer, keras.Layer):
                    retype_layer(layer, self.dtype, chosen(name))
            yield

    def resumable(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Whenever the function is called, it finds the layers as they are now."""
        now = Snapshot(self._roots)

        def resumed(*arguments: Any) -> Any:
            with self.borrowed():
                now.restore()
                return function(*arguments)

        return resumed

    @contextmanager
    def visiting(self, visitor: Visitor, dtype: str, in_float32: Collection[str] = ()) -> Iterator[None]:
        """Each call of one of its layers, or of an op in its graph, goes through the visitor.

        A recurrent layer is one layer, and not a few for each step, so its cell does not.
        """
        outer: list[Any] = []
        thread = threading.get_ident()

        def visit(original: Callable[..., Any], layer: Any, /, *arguments: Any, **keywords: Any) -> Any:
            own = id(layer) in self._layers and threading.get_ident() == thread and not any(map(is_recurrent, outer))
            if not own or (original is of_ops and is_layer(layer)):
                return original(layer, *arguments, **keywords)
            name, call = self._layers[id(layer)][0], partial(original, layer)
            if name in in_float32 and not any(self._layers[id(one)][0] in in_float32 for one in outer):
                call = partial(_in_float32, call, dtype)
            outer.append(layer)
            try:
                return visitor(Visit(name, type(layer).__name__), layer, call, arguments, keywords)
            finally:
                outer.pop()

        of_ops = keras.Operation.__call__
        with _calls_through(keras.Layer, visit), _calls_through(keras.Operation, visit):
            yield

    @contextmanager
    def borrowed(self) -> Iterator[Snapshot]:
        """For this while the layers are built. Whatever is done to them is then undone."""
        before = Snapshot(self._roots)
        try:
            if self._built:
                self._built.restore()
            yield self._built or before
        finally:
            if self._built:
                self._built.restore()
            before.restore()

    def _build(self) -> None:
        """One call finds a function's layers and builds them. What it made is kept aside."""
        values: dict[int, tuple[Any, Any]] = {}
        depth = 0

        def meet(original: Callable[..., Any], layer: Any, /, *arguments: Any, **keywords: Any) -> Any:
            nonlocal depth
            if not depth and not any(layer is root for root in roots):
                roots.append(layer)
                stack.callback((snapshot := Snapshot([layer])).restore)
                for variable in (one for one in snapshot.variables if id(one) not in values):
                    values[id(variable)] = variable, variable._value
                    renew_variable(variable, variable._dtype)
            depth += 1
            try:
                return original(layer, *arguments, **keywords)
            finally:
                depth -= 1

        roots: list[Any] = []
        self.dtype = self._roots[0].variable_dtype if self._roots else keras.config.floatx()
        with ExitStack() as stack:
            with settings(self.dtype, self.dtype), _calls_through(keras.Layer, meet):
                self.call(self.inputs(self.dtype))
            for variable, value in values.values():
                variable._value = value
            self._roots, self._built = roots, Snapshot(roots)

    def _main_dtype(self) -> str:
        sizes = Counter[str]()
        for weight in self.weights:
            if weight.role == "parameter" and is_float(weight.variable):
                sizes[weight.variable._dtype] += math.prod(weight.variable.shape)
        if sizes:
            return sizes.most_common(1)[0][0]
        if self._roots:  # which cast their inputs
            return str(self._roots[0].variable_dtype)
        given = (x for x in tensors_in(self._given).values() if keras.ops.is_tensor(x) and is_float(x))
        return next(map(dtype_of, given), str(keras.config.floatx()))


def is_layer(x: Any) -> bool:
    return isinstance(x, keras.Layer)


def is_recurrent(layer: Any) -> bool:
    return isinstance(layer, keras.layers.RNN)


def _label(model: Any) -> str:
    """Every functional model has one class, so it goes by the name that it was given."""
    if not is_layer(model):
        return label(model)
    kind = type(model).__name__
    named = kind in ("Functional", "Sequential") and not model.name.startswith(kind.lower())
    return str(model.name) if named else kind


def _calls_through(kind: Any, visit: Callable[..., Any]) -> Any:
    original = kind.__call__
    return mock.patch.object(kind, "__call__", lambda *arguments, **keywords: visit(original, *arguments, **keywords))


def _in_float32(call: Callable[..., Any], dtype: str, /, *arguments: Any, **keywords: Any) -> Any:
    return cast_floats(call(*cast_floats(arguments, "float32"), **cast_floats(keywords, "float32")), dtype)


def _input(x: Any, own: str, dtype: str) -> Any:
    """Whole numbers that the dtype would spoil stay as they are: Keras' Inputs hold indices as floats by default."""
    if isinstance(x, np.ndarray):
        if x.dtype.kind in "OSU":
            return keras.ops.convert_to_tensor(x, "string")
        x = keras.ops.convert_to_tensor(np.array(x, own if is_float(x) else None))
    if dtype_of(x) != own or dtype == own:
        return x
    before, after = (keras.ops.convert_to_numpy(y).astype(np.float64) for y in (x, keras.ops.cast(x, dtype)))
    indices = (before == np.round(before)).all() and before.min(initial=0) >= 0 and (before != after).any()
    return x if indices else keras.ops.cast(x, dtype)


def _named_layers(roots: Sequence[Any]) -> dict[int, tuple[str, Any]]:
    """By their ids. A shared layer has the first of its names."""
    found: dict[int, tuple[str, Any]] = {}
    taken = Counter[str]()

    def add(layer: Any, name: str) -> None:
        if id(layer) in found:
            return
        taken[name] += 1
        name += f"_{taken[name]}" * (taken[name] > 1)  # only a functional model demands distinct names
        found[id(layer)] = name, layer
        if isinstance(layer, keras.Layer):
            graph = getattr(layer, "_operations", ())
            for part in (*graph, *layer._flatten_layers(include_self=False, recursive=False)):
                add(part, f"{name}.{part.name}" if name else part.name)

    for root in roots:
        add(root, root.name if len(roots) > 1 else "")
    return found


def _named_weights(layers: Collection[tuple[str, Any]]) -> list[Weight]:
    """A frozen weight is still a parameter. One that a wrapper also holds belongs to the layer inside."""
    found: dict[int, Weight] = {}
    taken = Counter[str]()
    for home, layer in layers:
        groups: dict[Role, Any] = {
            "parameter": getattr(layer, "_trainable_variables", ()),
            "state": getattr(layer, "_non_trainable_variables", ()),
        }
        inner = {id(one) for part in getattr(layer, "_layers", ()) if any(groups.values()) for one in part.weights}
        for role, variables in groups.items():
            for variable in (one for one in variables if id(one) not in found and id(one) not in inner):
                taken[name := f"{home}.{variable.name}" if home else variable.name] += 1
                found[id(variable)] = Weight(name + f"_{taken[name]}" * (taken[name] > 1), role, variable)
    return list(found.values())

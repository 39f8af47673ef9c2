"""Take a user's model and inputs, and reach the tracer, the driver and the recorder of their framework."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from layerdiff.adapters.binding import Function
from layerdiff.adapters.call import Call
from layerdiff.adapters.discovery.builtin import MODEL_TRACERS
from layerdiff.adapters.discovery.registry import ADAPTERS, load_driver, load_named
from layerdiff.adapters.drivers.driver import Driver
from layerdiff.adapters.models.trace import Model, Trace
from layerdiff.adapters.program import RecordedProgram
from layerdiff.adapters.user_objects import Objects
from layerdiff.examples.example import leaves
from layerdiff.reports.model.run import TargetRecord


@dataclass(frozen=True)
class OpenModel:
    model: Model
    library: str  # torch, jax or keras
    given: str  # its arguments in words

    @cached_property
    def driver(self) -> Driver:
        adapter = ADAPTERS[self.model.adapter]
        return load_driver(adapter.name, adapter.kernels.mode or adapter.modes[0], self.model.device)

    @cached_property
    def target(self) -> TargetRecord:
        adapter = ADAPTERS[self.model.adapter]
        return TargetRecord(adapter.name, adapter.name, self.model.device, adapter.modes[0], self.driver.versions())

    @contextmanager
    def run(self, dtype: str, *, backward: bool, in_float32: Collection[str] = ()) -> Iterator[Trace]:
        """The model's, with a note on its own exception that says how it was called."""
        with ExitStack() as stack:
            try:
                trace = stack.enter_context(self.model.run(dtype, backward=backward, in_float32=in_float32))
            except Exception as error:
                error.add_note(f"layerdiff called {self.model.label}({self.given}) in {dtype}.")
                raise
            yield trace

    def record(self, function: Function, call: Call, fixed: tuple[str, ...] = ()) -> RecordedProgram:
        """Raises NotModelled if the function has a step whose rounding is unknown."""
        recorder = load_named(ADAPTERS[self.model.adapter].kernels.recorder)
        program: RecordedProgram = recorder(function, call, self.model.device, fixed)
        return program


def open_model(model: Any, inputs: Any, what: str = "model") -> OpenModel:
    """`what` names the argument in an error."""
    if not callable(model):
        raise TypeError(f"{what} must be a module or a function, not {type(model).__name__}")
    named = isinstance(inputs, Mapping)
    arguments = () if named else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    keywords = dict(inputs) if named else {}
    given = [x for _, x in leaves([list(arguments), keywords])]
    if not any(hasattr(x, "shape") for x in given):
        raise TypeError(
            "inputs must be a tensor or an array, a tuple of positional arguments or a dict of keyword arguments, "
            f"and this {type(inputs).__name__} holds no tensor"
        )
    library = _library([model, *given, *_within(model)], what)
    words = [*map(_in_words, arguments), *(f"{name}={_in_words(x)}" for name, x in keywords.items())]
    return OpenModel(load_named(MODEL_TRACERS[library][0])(model, arguments, keywords), library, ", ".join(words))


def _in_words(x: Any) -> str:
    if not (hasattr(x, "shape") and hasattr(x, "dtype")):
        return repr(x) if isinstance(x, bool | int | float | None) else f"a {type(x).__name__}"
    return f"{Objects().dtype(x)}{list(x.shape)}"


def _within(function: Any) -> list[Any]:
    """What a plain function refers to, which tells its framework where the inputs are NumPy's."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return [x for _, x in leaves([list(function.args), function.keywords])] + _within(function.func)
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return [function]  # such as a module under jax.vmap
    names = inspect.getclosurevars(function)
    used = [getattr(function, "__self__", None), *names.nonlocals.values(), *names.globals.values()]
    return sorted((x for _, x in leaves(used)), key=inspect.ismodule)


def _library(objects: list[Any], what: str) -> str:
    for one in objects:
        homes = [one.__name__] if inspect.ismodule(one) else [str(kind.__module__) for kind in type(one).__mro__]
        packages = {home.partition(".")[0] for home in homes}
        for library, (_, own) in MODEL_TRACERS.items():
            if not packages.isdisjoint(own):
                return library
    raise TypeError(
        f"cannot tell the framework of the {what}. It must be a module of torch, flax, equinox or Keras, or a function "
        "that is given torch's or jax's tensors."
    )

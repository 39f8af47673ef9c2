"""Find the stretches of a trace that are ops of the catalogue, from the Keras layers and functions that made them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any
from unittest import mock

import keras
from keras.src import backend
from keras.src.ops import nn

from ...models.op_call import Arranged, OpCall
from ...models.trace import Trace
from .network import is_recurrent
from .spellings import FUNCTIONS, LAYERS, Spelling


class Recogniser:
    """Of calls that lie within each other, the outermost is kept."""

    def __init__(self, trace: Trace, known: Callable[[Any], int | None]) -> None:
        """`known` gives the value of the backend's tensor or variable, if it has one."""
        self._trace, self._known = trace, known
        self._in_loop = False

    @contextmanager
    def watching(self, others: Mapping[tuple[Any, str], Callable[..., Spelling | None]]) -> Iterator[None]:
        """Keras' functions, and these others by their module and name."""
        functions = getattr(backend, "ops", backend)  # older releases have no such package
        watched = dict(others)
        for path, spell in FUNCTIONS.items():
            home, name = path.split(".")
            watched[nn if name.startswith("_") else getattr(functions, home), name] = spell
        with ExitStack() as stack:
            for (module, name), spell in watched.items():
                if original := getattr(module, name, None):
                    stack.enter_context(mock.patch.object(module, name, self._watched(original, spell)))
            yield

    def layer(self, layer: Any, call: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Makes the call."""
        start = len(self._trace.operations)
        if is_recurrent(layer):
            with mock.patch.object(self, "_in_loop", True):
                return call(*arguments, **keywords)
        stock = type(layer) is getattr(keras.layers, type(layer).__name__, None) and "call" not in vars(layer)
        spell = LAYERS.get(type(layer).__name__) if stock and len(arguments) == 1 else None
        if spell is None or layer.quantization_mode or getattr(layer, "lora_enabled", False):
            return call(*arguments, **keywords)
        x, activation = arguments[0], getattr(layer, "activation", None)
        options: dict[str, Any] = {}

        def finish(y: Any) -> None:
            self.note(start, spell(layer, x, options), y)

        def activate(y: Any) -> Any:
            finish(y)
            return activation(y)  # type: ignore[misc]

        @wraps(own := layer.call)
        def with_options(*arguments: Any, **keywords: Any) -> Any:
            options.update(keywords)  # Keras has by now filled in the mode and the mask
            return own(*arguments, **keywords)

        with ExitStack() as stack:
            stack.callback(vars(layer).pop, "call")
            vars(layer)["call"] = with_options
            if activation:
                stack.callback(vars(layer).update, activation=activation)
                vars(layer)["activation"] = activate
            result = call(*arguments, **keywords)
        if not activation:
            finish(result)
        return result

    def _watched(self, original: Callable[..., Any], spell: Callable[..., Spelling | None]) -> Callable[..., Any]:
        signature = inspect.signature(original)

        @wraps(original)
        def function(*arguments: Any, **keywords: Any) -> Any:
            arguments = tuple(map(_as_it_is_used, arguments))
            start = len(self._trace.operations)
            result = original(*arguments, **keywords)
            if len(self._trace.operations) > start:
                (bound := signature.bind(*arguments, **keywords)).apply_defaults()
                self.note(start, spell(*bound.args, **bound.kwargs), result)
            return result

        return function

    def note(self, start: int, spelling: Spelling | None, result: Any) -> None:
        """The operations from `start` on have made this result."""
        operations, values = self._trace.operations, self._trace.values
        if self._in_loop or spelling is None or (output := self._known(result)) is None:
            return
        given = {name: one for name, one in spelling.tensors.items() if one[0] is not None}
        numbers = {
            name: self._known(x._value if isinstance(x, keras.Variable) else x) for name, (x, _) in given.items()
        }
        made = {number for one in operations[start:] for number in one.results}
        read = {number for one in operations[start:] for number in one.operands} - made
        tensors = {number for number in numbers.values() if number is not None}
        # One tensor in two places gets the sum of two gradients, and a mixed policy rounds where the op does not.
        if len(tensors) < len(numbers) or not tensors <= read or output not in made:
            return
        floats = {number for number in (*tensors, output) if values[number].is_float}
        if {values[number].dtype for number in floats} != {values[output].dtype} or not values[output].size:
            return
        if any(one.opaque or one.random for one in operations[start:]):
            return
        if any(
            values[number].is_float == (name == spelling.indices)
            for name, number in numbers.items()
            if number is not None
        ):
            return
        for span in [span for span in self._trace.calls if span.start >= start]:
            del self._trace.calls[span]
        arranged = {name: Arranged(number, given[name][1]) for name, number in numbers.items() if number is not None}
        outputs = (Arranged(output, spelling.output), *[None] * spelling.further)
        self._trace.calls[range(start, len(operations))] = OpCall(
            spelling.op, spelling.api, arranged, outputs, spelling.options
        )


def _as_it_is_used(x: Any) -> Any:
    """A mixed policy's cast of a variable is no part of the op."""
    return x.value if isinstance(x, keras.Variable) and x.dtype != x._dtype else x

"""What every framework's driver offers, and the logic that they share."""

from __future__ import annotations

import bdb
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol

from ..binding import Function, Unsupported
from ..call import Call, Inference, Observation
from ..failure import describe

# How a written-to cotangent is named in `Observation.changed`.
COTANGENT = "cotangent"


class NotTensors(TypeError):
    """The function returned something other than a tensor, or a tuple or list of tensors."""

    def __init__(self, returned: str) -> None:
        super().__init__(f"the function returned {returned}, not a tensor or a tuple of tensors")
        self.returned = returned


class Unavailable(Exception):
    """The machine lacks what a target needs, such as a device or a compiler. The message says what it has."""


class Driver(Protocol):
    """Runs functions in one framework, mode and kind of device, and leaves the framework's global state as it was.

    It is made as `Driver(mode, device)`, which raises Unavailable if the machine cannot do that.
    """

    def observe(self, function: Function, call: Call, *, refusals: bool = False) -> Observation:
        """Call `function(*tensors, **options)` and, if the call asks for it, its backward pass.

        With `refusals`, the framework's explicit "no kernel for this dtype" in the forward pass is unsupported.
        If the outputs do not fit the cotangents in number or shape, the observation has no gradients.
        """

    def versions(self) -> dict[str, str]:
        """The version of each of the framework's packages that is in use."""

    def devices(self) -> tuple[str, ...]:
        """The devices that it places tensors on, the first one first."""

    def preserved(self) -> AbstractContextManager[None]:
        """Restore the framework's global random generators on the way out."""


def attempt(
    run: Callable[[Call], Observation], call: Call, refusals: Sequence[str] = (), underived: Sequence[str] = ()
) -> Observation:
    """`run(call)`, with an exception turned into an observation of the first stage that fails.

    The patterns are regular expressions. `refusals` mean "no kernel for this dtype", and `underived` mean "this
    function has no such higher derivative".
    """
    try:
        return run(call)
    except (NotTensors, bdb.BdbQuit):
        raise
    except Unsupported as error:
        return Observation("unsupported", message=str(error))
    except Exception as error:
        message, text = describe(error), f"{type(error).__name__}: {error}"
    if call.derivative and any(re.search(pattern, text) for pattern in (*underived, *refusals)):
        return Observation("unsupported", call.stage, message, refused=True)
    if call.stage == "forward":
        refused = any(re.search(pattern, text) for pattern in refusals)
        return Observation("unsupported" if refused else "raised", message=message, refused=refused)
    seen = attempt(run, one_stage_less(call), refusals)
    return replace(seen, status="raised", stage=call.stage, message=message) if seen.status == "ok" else seen


def one_stage_less(call: Call) -> Call:
    return replace(call, derivative="", tangents={}) if call.stage == "second_order" else forward_only(call)


def forward_only(call: Call) -> Call:
    """The same call without any derivative."""
    return replace(call, differentiate=(), cotangents=(), derivative="", tangents={})


def infer(probe: str, run: Callable[[Call], Inference], call: Call, unknowable: Sequence[str] = ()) -> Inference:
    """Like `attempt`, for a probe. The patterns mean "this cannot be known without the values"."""
    try:
        return run(call)
    except bdb.BdbQuit:
        raise
    except Exception as error:
        message, text = describe(error), f"{type(error).__name__}: {error}"
        excused = isinstance(error, Unsupported) or any(re.search(pattern, text) for pattern in unknowable)
    seen = infer(probe, run, forward_only(call), unknowable) if call.differentiate else Inference(probe)
    failed = replace(seen, status="unsupported" if excused else "raised", stage=call.stage, message=message)
    return failed if seen.status == "ok" else seen


def as_outputs(result: Any, is_tensor: Callable[[Any], bool]) -> tuple[Any, ...]:
    """What a function returned, as a tuple of tensors."""
    if is_tensor(result):
        return (result,)
    if not isinstance(result, tuple | list):
        raise NotTensors(_type_name(result))
    if not result or not all(map(is_tensor, result)):
        raise NotTensors(f"a {type(result).__name__} of {', '.join(map(_type_name, result)) or 'nothing'}")
    return tuple(result)


def fits(outputs: Sequence[Any], cotangents: Sequence[Any]) -> bool:
    """Whether these framework tensors can be pulled back: one cotangent, or None, of each output's shape."""
    return len(outputs) == len(cotangents) and all(
        dy is None or tuple(y.shape) == tuple(dy.shape) for y, dy in zip(outputs, cotangents, strict=True)
    )


def loaded_versions(*modules: str) -> dict[str, str]:
    """The versions of those of `modules` that have been imported."""
    return {name: str(sys.modules[name].__version__) for name in modules if sys.modules.get(name)}


def _type_name(value: Any) -> str:
    kind = type(value)
    return "None" if value is None else f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")

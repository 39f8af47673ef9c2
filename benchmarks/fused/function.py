"""What a fused function is, and how they are registered and loaded."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from fused import functions
from fused.examples import Draw

FRAMEWORKS = ("torch", "jax")
TWINS = ("reference", "reordered", "compiled")

Function = Callable[..., Any]
Recipe = Callable[[Draw], tuple[Any, ...]]


@dataclass(frozen=True)
class Fused:
    name: str
    framework: str
    reference: Function
    reordered: Function
    faulty: Function
    fault: str
    inputs: Recipe
    casts: bool  # the reference rounds to float32 even when given float64
    intents: Mapping[str, Any]  # what its author would tell `check`, the same for the twins and the fault

    @property
    def gradients(self) -> bool:
        return bool(self.intents.get("gradients", True))


_registry: dict[str, Fused] = {}


def fused(
    reference: Function, inputs: Recipe, *, fault: str, casts: bool = False, **intents: Any
) -> Callable[[Function], Function]:
    """Register `kernel(False, ...)` as the reordered twin of `reference`, and `kernel(True, ...)` as its fault.

    Building both from one source keeps them the same but for the fault.
    """

    def decorate(kernel: Function) -> Function:
        framework = reference.__module__.split(".")[-2]
        name = f"{framework}.{reference.__name__}"
        if name in _registry:
            raise ValueError(f"two functions are named {name}")
        sound, faulty = partial(kernel, False), partial(kernel, True)
        _registry[name] = Fused(name, framework, reference, sound, faulty, fault, inputs, casts, intents)
        return kernel

    return decorate


def load(frameworks: Iterable[str] = FRAMEWORKS) -> list[Fused]:
    """The functions of these frameworks, sorted by name."""
    wanted = set(frameworks)
    for framework in sorted(wanted):
        package = importlib.import_module(f"{functions.__name__}.{framework}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    return [function for _, function in sorted(_registry.items()) if function.framework in wanted]


def named(name: str) -> Fused:
    return next(function for function in load([name.partition(".")[0]]) if function.name == name)

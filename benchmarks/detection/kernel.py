"""What a benchmark kernel is, and how kernels are registered and loaded."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from detection import kernels

FRAMEWORKS = ("torch", "jax", "tensorflow")
FLOAT_DTYPES = ("float64", "float32", "bfloat16", "float16")

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Kernel:
    """One implementation of an op. A faulty kernel names its sound twin; a sound one has none."""

    name: str
    framework: str
    op: str
    function: Callable[..., Any]
    twin: str | None = None
    fault: str = ""
    severity: str = "major"
    dtypes: tuple[str, ...] | None = None
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def has_stock(self) -> bool:
        """Whether torch has an op to compare it with, as it has not for a graph or in float8."""
        return ">" not in self.op and not any(dtype.startswith("float8") for dtype in self.dtypes or ())


class Minor(str):
    """The description of a fault that needs extraordinary input, or stays within a textbook algorithm's rounding."""


_registry: dict[str, Kernel] = {}


def _register(kernel: Kernel) -> None:
    if kernel.name in _registry:
        raise ValueError(f"two kernels are named {kernel.name}")
    _registry[kernel.name] = kernel


def sound(
    framework: str, op: str, *, dtypes: tuple[str, ...] | None = None, options: Mapping[str, Any] | None = None
) -> Callable[[Function], Function]:
    """Register the decorated function as the sound kernel `FRAMEWORK.FUNCTION`."""

    def decorate(function: Function) -> Function:
        name = f"{framework}.{function.__name__}"
        _register(Kernel(name, framework, op, function, dtypes=dtypes, options=options or {}))
        return function

    return decorate


def planted(
    framework: str,
    op: str,
    *,
    dtypes: tuple[str, ...] | None = None,
    options: Mapping[str, Any] | None = None,
    **faults: str,
) -> Callable[[Function], Function]:
    """Register `build(None)` as the sound kernel `FRAMEWORK.BUILD`, and each `build(key)` as `FRAMEWORK.BUILD.KEY`.

    Building them from one source keeps a faulty kernel the same as its twin but for the fault.
    """

    def decorate(build: Function) -> Function:
        twin = Kernel(f"{framework}.{build.__name__}", framework, op, build(None), dtypes=dtypes, options=options or {})
        _register(twin)
        for key, fault in faults.items():
            severity = "minor" if isinstance(fault, Minor) else "major"
            name = f"{twin.name}.{key}"
            _register(
                replace(twin, name=name, function=build(key), twin=twin.name, fault=str(fault), severity=severity)
            )
        return build

    return decorate


def load(frameworks: Iterable[str] = FRAMEWORKS) -> list[Kernel]:
    """The kernels of these frameworks, sorted by name. No other framework is imported."""
    wanted = set(frameworks)
    if unknown := wanted.difference(FRAMEWORKS):
        raise ValueError(f"no kernels for {', '.join(sorted(unknown))}; choose from {', '.join(FRAMEWORKS)}")
    for framework in sorted(wanted):
        package = importlib.import_module(f"{kernels.__name__}.{framework}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    return [kernel for _, kernel in sorted(_registry.items()) if kernel.framework in wanted]

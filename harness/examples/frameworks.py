"""Tell a user's framework from their tensors and modules, and reach its adapter's tools for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.builtin import BUILT_IN, LAYER_LIBRARIES
from layerdiff.adapters.discovery.registry import load_named
from layerdiff.adapters.user_objects import Module, Objects


def framework_of(objects: Iterable[Any]) -> str | None:
    """The adapter's name. Only the names of classes are read, so no other framework is imported."""
    for one in objects:
        packages = _packages(one)
        for library, module in LAYER_LIBRARIES.items():
            if library in packages:
                return str(load_named(f"{module}:backend")())
        if found := next((adapter for adapter in BUILT_IN if packages & set(adapter.kernels.packages)), None):
            return found.engine
    return None


def objects_of(adapter: Adapter) -> Objects:
    objects: Objects = load_named(adapter.kernels.objects)() if adapter.kernels.objects else Objects()
    return objects


def opened(objects: Objects, layer: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Module | None:
    """None if it is a plain function."""
    for library, module in LAYER_LIBRARIES.items():
        if library in _packages(layer):
            found: Module | None = load_named(f"{module}:opened")(layer, arguments, keywords)
            return found
    return objects.opened(layer, arguments, keywords)


def is_module(function: Any) -> bool:
    """Whether its class derives from a framework's class of layers, which all have one of these names."""
    return framework_of([function]) is not None and any(
        k.__name__ in ("Module", "Layer") for k in type(function).__mro__
    )


def _packages(one: Any) -> set[str]:
    return {str(kind.__module__).partition(".")[0] for kind in type(one).__mro__}


def trade_of(layer: Any) -> tuple[str, str] | None:
    """The fast algorithm that a module's options ask for, and the stable way."""
    return ("a one-pass variance", "use_fast_variance=False") if getattr(layer, "use_fast_variance", False) else None

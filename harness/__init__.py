"""layerdiff: hold deep-learning frameworks, and your own kernels, to one independent reference."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from layerdiff.adapters.binding import Unsupported
    from layerdiff.auditing.api import audit
    from layerdiff.auditing.isolation import isolate
    from layerdiff.checking.api import assert_matches, check
    from layerdiff.checking.result import CheckResult
    from layerdiff.comparing.api import compare
    from layerdiff.comparing.result import CompareResult
    from layerdiff.models.result import ModelResult
    from layerdiff.reports.model.finding import Finding
    from layerdiff.reports.store.frames import RunTables, load

__all__ = [
    "CheckResult",
    "CompareResult",
    "Finding",
    "ModelResult",
    "RunTables",
    "Unsupported",
    "assert_matches",
    "audit",
    "check",
    "compare",
    "isolate",
    "load",
]

# Loaded on first use: pytest imports this package for its plugin, whether or not a test needs it.
_HOMES = {
    "check": "checking.api",
    "assert_matches": "checking.api",
    "CheckResult": "checking.result",
    "audit": "auditing.api",
    "compare": "comparing.api",
    "CompareResult": "comparing.result",
    "isolate": "auditing.isolation",
    "ModelResult": "models.result",
    "Finding": "reports.model.finding",
    "Unsupported": "adapters.binding",
    "load": "reports.store.frames",
    "RunTables": "reports.store.frames",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "reference":
            return importlib.import_module(".reference", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, "reference"]

"""What is known only while Python runs the model, written into its jaxpr as the names of scopes."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import jax

_PREFIX = "layerdiff#"


@dataclass(frozen=True)
class Called:
    """The note over a module's call."""

    name: str
    kind: type


class Notes:
    def __init__(self) -> None:
        self._notes: dict[str, Any] = {}

    def over(self, note: Any) -> AbstractContextManager[Any]:
        """Every equation that is made within bears the note."""
        token = f"{_PREFIX}{len(self._notes)}"
        self._notes[token] = note
        scope: AbstractContextManager[Any] = jax.named_scope(token)
        return scope

    def on(self, equation: Any) -> dict[str, Any]:
        """The outermost first. Those of an enclosing jit or loop are on that equation."""
        names = (scope.name for scope in equation.source_info.name_stack.stack)
        return {name: self._notes[name] for name in names if name in self._notes}

"""What a planted fault is, and how it reaches a port."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

NETS = ("transformer", "convnet", "recurrent")
FRAMEWORKS = ("flax", "keras")
DTYPES = ("float32", "bfloat16")
LISTS = ("development", "held_out")
REASONS = (
    "eps",
    "tanh form",
    "padding",
    "gate order",
    "mask",
    "training mode",
    "transposed weight",
    "permuted weight",
    "weight not loaded",
)

Edit = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Fault:
    name: str
    net: str
    framework: str
    reason: str | None  # None for a mistake that is none of REASONS
    layer: str  # the original's innermost module in which the two first part
    stage: str = "forward"
    held_out: bool = False
    code: Mapping[str, Any] = field(default_factory=dict, repr=False)  # by site: see Sites
    weights: Mapping[str, Edit] = field(default_factory=dict, repr=False)  # by glob on the checkpoint's keys

    @property
    def title(self) -> str:
        return f"{self.net}/{self.framework}/{self.name}"


@dataclass(frozen=True, eq=False)
class Sites:
    """The places at which a port can be changed, so that its own code is sound and names no fault."""

    changes: Mapping[str, Any] = field(default_factory=dict)
    prefix: str = ""

    def within(self, name: str) -> "Sites":
        return Sites(self.changes, f"{self.prefix}{name}.")

    def step(self, site: str, sound: Any) -> Any:
        """A function or value, unless a fault replaces it."""
        return self.changes.get(self.prefix + site, sound)

    def layer(self, site: str, kind: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """`kind(*args, **options)`, unless a fault gives other options or another class."""
        change = self.step(site, kind)
        return kind(*args, **{**options, **change}) if isinstance(change, Mapping) else change(*args, **options)


def load(*lists: str) -> list[Fault]:
    """The faults of these lists. Another list is not imported."""
    return [fault for name in lists for fault in importlib.import_module(f"ports.{name}").FAULTS]

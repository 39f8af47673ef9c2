"""What a target can do, and what it costs. The planner goes by these, and never by a framework's name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# When a call has to be compiled first:
#   "never"
#   "types"   for new ranks and dtypes, but not for new lengths
#   "shapes"  for each new signature, in well under a second
#   "slowly"  for each new signature and memory layout, in seconds, as with a C++ compiler
Compiles = Literal["never", "types", "shapes", "slowly"]


@dataclass(frozen=True)
class Capabilities:
    gradients: bool = True
    forward_mode: bool = True
    second_order: bool = True
    mixed_precision: bool = True
    compiles: Compiles = "never"
    cheap_variants: bool = False  # whether mixed precision and higher derivatives cost no more than a plain call
    screens: bool = False  # whether `Call.screen` makes a new signature much cheaper
    takes_batches: bool = True  # whether many calls in one message save time
    costly_start: bool = False  # whether a second process would cost more than it can gain

    @property
    def lacking(self) -> list[str]:
        """In words."""
        offered = {
            "gradients": self.gradients,
            "forward mode": self.forward_mode,
            "second derivatives": self.second_order,
            "mixed precision": self.mixed_precision,
        }
        return [name for name, has in offered.items() if not has]

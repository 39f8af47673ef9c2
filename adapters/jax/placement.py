"""How a tensor is split over two devices. The driver and the scripts share it, so it does not import jax."""

from __future__ import annotations

from collections.abc import Sequence


def partition(shape: Sequence[int], placement: str) -> tuple[str | None, ...]:
    """The arguments of a PartitionSpec over the mesh axis "devices". With none, the tensor is whole on each."""
    even = [axis for axis, length in enumerate(shape) if length and length % 2 == 0]
    return (*[None] * even[0 if placement == "sharded" else -1], "devices") if even else ()

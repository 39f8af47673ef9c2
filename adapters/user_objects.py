"""What `check` needs of the tensors and modules that a user hands it, in any framework."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .call import Tensor


@dataclass(frozen=True)
class Module:
    """A layer with its tensors taken out. Calling it never changes the user's object."""

    parameters: Mapping[str, Any]  # by the framework's dotted names
    # Takes a value for each parameter and each piece of state, and then the layer's own arguments.
    call: Callable[[Mapping[str, Any], Sequence[Any], Mapping[str, Any]], Any]
    state: Mapping[str, Any] = field(default_factory=dict)  # buffers, such as running statistics


class Objects:
    """It serves a framework whose tensors NumPy can read, and whose modules layerdiff does not open."""

    def fetched(self, x: Any) -> Tensor:
        values = np.asarray(x)
        name = values.dtype.name
        return Tensor(values.astype(np.float32) if name.startswith(("bfloat", "float8")) else values, name)

    def is_tensor(self, x: Any) -> bool:
        return hasattr(x, "shape") and hasattr(x, "dtype") and not isinstance(x, np.ndarray | np.generic | type)

    def dtype(self, x: Any) -> str:
        return str(getattr(x.dtype, "name", x.dtype)).rpartition(".")[2]

    def device(self, x: Any) -> str:
        return "cuda" if "gpu" in str(getattr(x, "device", "")).lower() else "cpu"

    def wants_gradient(self, x: Any) -> bool | None:
        """None where a tensor cannot say."""
        return None

    def writable(self, x: Any) -> Any:
        """A copy that a function may write to, through which gradients still reach x."""
        return x

    def transposed(self, x: Any) -> Any:
        return x.T

    def writes(self, x: Any) -> int:
        """A count that grows when the tensor is written to."""
        return 0

    def longest(self) -> tuple[int, int]:
        """How long an example's leading axes may be made, and its last one."""
        return 4099, 70_000

    def opened(self, layer: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Module | None:
        """None if it is no module. The arguments serve a layer that makes its parameters on its first call."""
        return None

"""Convolutions over time in flax."""

from typing import Any

from ..binding import binding, require
from .convolution import flax_conv
from .precision import compute_dtype


@binding("causal_conv1d", api="flax.nnx.Conv", note='with padding="CAUSAL"; channels are last')
def causal_conv1d(x: Any, weight: Any, bias: Any, initial_state: Any, *, dilation: int, activation: str | None) -> Any:
    require(initial_state is None and activation is None, "there is no state and no activation")
    filters = weight[:, None] if weight.ndim == 2 else weight
    return flax_conv(x, filters, bias, 1, "causal", dilation, x.shape[1] // filters.shape[1], compute_dtype())

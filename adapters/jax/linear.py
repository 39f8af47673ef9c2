"""Linear layers in flax."""

from typing import Any

from flax import nnx

from ..binding import binding


@binding("linear", api="flax.nnx.Linear")
def linear(x: Any, weight: Any, bias: Any) -> Any:
    layer = nnx.Linear(
        weight.shape[1],
        weight.shape[0],
        use_bias=bias is not None,
        param_dtype=weight.dtype,
        kernel_init=lambda *_: weight.T,
        bias_init=lambda *_: bias,
        rngs=nnx.Rngs(0),
    )
    return layer(x)

"""Connectionist temporal classification in optax."""

from typing import Any

import jax.numpy as jnp
import optax

from ..binding import binding, require


@binding(
    "ctc_loss",
    api="optax.losses.ctc_loss",
    defaults={"reduction": "none"},
    note="the logits are (N, T, C); masks mark the padding; log 0 is log_epsilon, by default -1e5",
)
def ctc_loss(
    x: Any, targets: Any, input_lengths: Any, target_lengths: Any, *, blank: int, reduction: str, zero_infinity: bool
) -> Any:
    require(reduction == "none" and not zero_infinity, "there is no reduction or zero_infinity")
    require(x.ndim == 3 and targets.ndim == 2, "it takes a batch, with padded targets")
    logit_paddings = jnp.where(jnp.arange(x.shape[0]) < input_lengths[:, None], 0.0, 1.0)
    label_paddings = jnp.where(jnp.arange(targets.shape[1]) < target_lengths[:, None], 0.0, 1.0)
    logits = x.swapaxes(0, 1)
    return optax.losses.ctc_loss(logits, logit_paddings, targets, label_paddings, blank_id=blank, log_epsilon=-1e30)

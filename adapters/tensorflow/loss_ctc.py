"""Connectionist temporal classification in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding(
    "ctc_loss", api="tf.nn.ctc_loss", defaults={"reduction": "none"}, note="the labels and their lengths come first"
)
def ctc_loss(
    x: Any, targets: Any, input_lengths: Any, target_lengths: Any, *, blank: int, reduction: str, zero_infinity: bool
) -> Any:
    require(reduction == "none" and not zero_infinity, "there is no reduction or zero_infinity")
    require(x.ndim == 3 and targets.ndim == 2, "it takes a batch, with padded targets")
    return tf.nn.ctc_loss(
        labels=targets,
        logits=x,
        label_length=target_lengths,
        logit_length=input_lengths,
        logits_time_major=True,
        blank_index=blank,
    )

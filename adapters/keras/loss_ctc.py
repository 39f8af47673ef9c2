"""Connectionist temporal classification in Keras."""

from typing import Any

import keras

from ..binding import binding, require


@binding(
    "ctc_loss",
    api="keras.ops.ctc_loss",
    defaults={"reduction": "none"},
    note="the logits are (N, T, C), and the targets and their lengths come first; float64 stays float64",
    returns="float32",
)
def ctc_loss(
    x: Any, targets: Any, input_lengths: Any, target_lengths: Any, *, blank: int, reduction: str, zero_infinity: bool
) -> Any:
    require(reduction == "none" and not zero_infinity, "there is no reduction or zero_infinity")
    require(x.ndim == 3 and targets.ndim == 2, "it takes a batch, with padded targets")
    logits = keras.ops.transpose(x, (1, 0, 2))
    return keras.ops.ctc_loss(
        targets, logits, target_length=target_lengths, output_length=input_lengths, mask_index=blank
    )

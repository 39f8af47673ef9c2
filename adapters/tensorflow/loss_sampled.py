"""Sampled losses in TensorFlow, with a given sample."""

from typing import Any

import tensorflow as tf

from ..binding import binding


@binding("nce_loss", api="tf.nn.nce_loss", settings={"name": "nce_loss"})
@binding("sampled_softmax_loss", api="tf.nn.sampled_softmax_loss", settings={"name": "sampled_softmax_loss"})
def sampled_loss(
    x: Any,
    weight: Any,
    bias: Any,
    target: Any,
    sampled: Any,
    target_count: Any,
    sampled_count: Any,
    *,
    remove_accidental_hits: bool,
    name: str,
) -> Any:
    return getattr(tf.nn, name)(
        weights=weight,
        biases=bias,
        labels=target,
        inputs=x,
        num_sampled=sampled.shape[0],
        num_classes=weight.shape[0],
        num_true=target.shape[1],
        sampled_values=(sampled, target_count, sampled_count),
        remove_accidental_hits=remove_accidental_hits,
    )

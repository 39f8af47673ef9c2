"""Attention, with a plain or a fused backward pass."""

from __future__ import annotations

import functools
from typing import Any

from ..arrays import Array, namespace
from ..attention import attend, scaled_dot_product_attention
from ..definition import Function, Result, standard
from .softmax import log_sum_exp, softmax_by_shift, softmax_from_log_sum_exp, softmax_through_shift


@standard(scaled_dot_product_attention)
def flash_attention(dropout_p: float, **arguments: Any) -> Result:
    """The backward pass rebuilds p from the saved logsumexp, and takes Σpg from the output."""

    def rebuild(logits: Array) -> Array:
        xp = namespace(logits)
        # The exponent is at most 0 but for rounding. The cap keeps a wild error finite, and so counted.
        return xp.exp(xp.minimum(logits - log_sum_exp(logits, -1), 30))

    return attend(softmax_by_shift, **arguments, rebuild=rebuild)


def _attention(normalize: Function, dropout_p: float, **arguments: Any) -> Result:
    return attend(normalize, **arguments)


for _softmax in (softmax_through_shift, softmax_from_log_sum_exp):
    standard(scaled_dot_product_attention)(functools.partial(_attention, _softmax))

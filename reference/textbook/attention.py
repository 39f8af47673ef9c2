"""Attention, with a plain or a fused backward pass."""

from __future__ import annotations

from functools import partial
from typing import Any

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Function, Result, standard
from layerdiff.reference.ops.attention import (
    additive_attention,
    attend,
    attend_additively,
    scaled_dot_product_attention,
)
from layerdiff.reference.ops.attention_heads import (
    attend_by_groups,
    attend_by_heads,
    grouped_query_attention,
    multi_head_attention,
)
from layerdiff.reference.ops.attention_transformer import (
    Parts,
    transformer_decoder_layer,
    transformer_encoder_layer,
    transformer_layer,
)
from layerdiff.reference.ops.normalization import layer_norm

from .activation import gelu_by_erf, tanh_by_sigmoid, tanh_from_output
from .normalization import layer_norm_folded
from .softmax import log_sum_exp, softmax_by_shift, softmax_from_log_sum_exp, softmax_through_shift


def flash_attention(dropout_p: float = 0.0, **arguments: Any) -> Result:
    """The backward pass rebuilds p from new logits and the saved logsumexp, and takes Σpg from the output."""

    def rebuild(logits: Array, again: Array) -> Array:
        xp = namespace(logits)
        # The exponent is at most 0 but for rounding. The cap keeps a wild error finite, and so counted.
        return xp.exp(xp.minimum(again - log_sum_exp(logits, -1), 30))

    return attend(softmax_by_shift, **arguments, rebuild=rebuild, squash=tanh_from_output)


def _attention(normalize: Function, dropout_p: float = 0.0, **arguments: Any) -> Result:
    return attend(normalize, **arguments, squash=tanh_by_sigmoid)


_PLAIN: list[Function] = [partial(_attention, softmax) for softmax in (softmax_through_shift, softmax_from_log_sum_exp)]

_ALGORITHMS: list[Function] = [flash_attention, *_PLAIN]

for _algorithm in _ALGORITHMS:
    standard(scaled_dot_product_attention)(_algorithm)
    standard(multi_head_attention)(partial(attend_by_heads, _algorithm))
    standard(grouped_query_attention)(partial(attend_by_groups, _algorithm))

for _softmax, _tanh in ((softmax_through_shift, tanh_from_output), (softmax_from_log_sum_exp, tanh_by_sigmoid)):
    standard(additive_attention)(partial(attend_additively, _softmax, _tanh))

for _parts in (Parts(flash_attention, layer_norm_folded, gelu_by_erf), Parts(_PLAIN[0], layer_norm, gelu_by_erf)):
    for _layer in (transformer_encoder_layer, transformer_decoder_layer):
        standard(_layer)(partial(transformer_layer, _parts, _layer.__name__))

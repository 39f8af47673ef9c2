"""Recurrent layers with textbook gates."""

from __future__ import annotations

from functools import partial

from layerdiff.reference.arrays import Array
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops import recurrent
from layerdiff.reference.ops.recurrent import (
    both_ways,
    one_step,
    unroll_gru,
    unroll_lstm,
    unroll_reset_before,
    unroll_rnn,
)
from layerdiff.reference.ops.recurrent_convolutional import conv_lstm, unroll_conv_lstm
from layerdiff.reference.ops.recurrent_steps import Gates

from .activation import sigmoid_by_exp, sigmoid_by_tanh, tanh_by_sigmoid, tanh_from_output


def blend_by_shares(z: Array, old: Array, new: Array) -> Result:
    kept, kept_back = sigmoid_by_exp(z)
    return kept * old + (1 - kept) * new, lambda dy: (*kept_back(dy * old - dy * new), dy * kept, dy * (1 - kept))


def blend_by_difference(z: Array, old: Array, new: Array) -> Result:
    kept, kept_back = sigmoid_by_tanh(z)
    return new + kept * (old - new), lambda dy: (*kept_back(dy * (old - new)), dy * kept, dy - dy * kept)


for _gates in (
    Gates(sigmoid_by_exp, tanh_by_sigmoid, blend_by_shares),
    Gates(sigmoid_by_tanh, tanh_from_output, blend_by_difference),
):
    standard(recurrent.rnn)(partial(unroll_rnn, _gates))
    standard(recurrent.lstm)(partial(unroll_lstm, _gates))
    standard(recurrent.gru)(partial(unroll_gru, _gates))
    standard(recurrent.bidirectional_rnn)(partial(both_ways, _gates))
    standard(conv_lstm)(partial(unroll_conv_lstm, _gates))
    standard(recurrent.rnn_cell)(partial(one_step, unroll_rnn, _gates))
    standard(recurrent.lstm_cell)(partial(one_step, unroll_lstm, _gates))
    standard(recurrent.gru_cell)(partial(one_step, unroll_gru, _gates))
    standard(recurrent.gru_reset_before_cell)(partial(one_step, unroll_reset_before, _gates))

"""Recurrent layers with textbook gates."""

from __future__ import annotations

import functools

from ..definition import standard
from ..recurrent import lstm, unroll_lstm
from .activation import sigmoid_by_exp, sigmoid_by_tanh, tanh_by_sigmoid, tanh_from_output

for _sigmoid, _tanh in ((sigmoid_by_exp, tanh_by_sigmoid), (sigmoid_by_tanh, tanh_from_output)):
    standard(lstm)(functools.partial(unroll_lstm, _sigmoid, _tanh))

"""Cross-entropies over a textbook log_softmax."""

from __future__ import annotations

import functools

from ..definition import standard
from ..loss import cross_entropy, sparse_softmax_cross_entropy
from .softmax import log_softmax_from_log_sum_exp, log_softmax_through_shift

for _log_softmax in (log_softmax_from_log_sum_exp, log_softmax_through_shift):
    standard(sparse_softmax_cross_entropy)(functools.partial(cross_entropy, _log_softmax))

"""Cross-entropies over a textbook log_softmax."""

from __future__ import annotations

import functools

from .. import loss
from ..definition import Function, standard
from .softmax import log_softmax_from_log_sum_exp, log_softmax_through_shift


def over_log_softmax(of: Function, formula: Function) -> None:
    """Declare a formula whose first parameter is its log_softmax, once with each textbook one."""
    for log_softmax in (log_softmax_from_log_sum_exp, log_softmax_through_shift):
        standard(of)(functools.partial(formula, log_softmax))


over_log_softmax(loss.sparse_softmax_cross_entropy, loss.cross_entropy)
over_log_softmax(loss.softmax_cross_entropy, loss.soft_cross_entropy)
over_log_softmax(loss.linear_cross_entropy, loss.projected_cross_entropy)

"""Cross-entropies over a textbook log_softmax."""

from __future__ import annotations

import functools
from typing import Any

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Function, Result, standard
from layerdiff.reference.ops import loss

from .softmax import log_softmax_from_log_sum_exp, log_softmax_through_shift


def over_log_softmax(of: Function, formula: Function) -> None:
    """Declare a formula whose first parameter is its log_softmax, once with each textbook one."""
    for log_softmax in (log_softmax_from_log_sum_exp, log_softmax_through_shift):
        standard(of)(functools.partial(formula, log_softmax))


def with_rounded_eps(formula: Function) -> Function:
    """The formula with bounds that are held in the dtype of x, where eps may be subnormal and 1 - eps inexact."""

    def algorithm(*args: Any, x: Array, eps: float, **others: Any) -> Result:
        rounded = namespace(x).ones_like(x, shape=()) * eps
        return formula(*args, x=x, eps=rounded or eps, **others)

    return algorithm


over_log_softmax(loss.sparse_softmax_cross_entropy, loss.cross_entropy)
over_log_softmax(loss.softmax_cross_entropy, loss.soft_cross_entropy)
over_log_softmax(loss.linear_cross_entropy, loss.projected_cross_entropy)

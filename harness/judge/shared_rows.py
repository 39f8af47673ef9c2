"""The rows of a broadcast tensor are one row in memory, so only the total of their gradients reaches a program.

torch's `as_strided` therefore gives each row the mean, and so does every function that is made of it, such as `stft`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from layerdiff.adapters.call import Tensor
from layerdiff.cases.declare.catalogue import Item
from layerdiff.numerics.masks import everywhere, finite

from .filled_case import FilledCase
from .symptoms import Symptom
from .trials import Care
from .values import judge_values

TRIALS = 8


@np.errstate(all="ignore")
def is_mean_of_rows(filled: FilledCase, item: Item, tensor: Tensor | None, care: Care) -> bool:
    """Whether a gradient's rows are all alike, and their total is right by the sum of their bounds."""
    shared = isinstance(item, str) and filled.case.tensors[item].layout == "broadcast" and not filled.case.derivative
    if not (shared and tensor and tensor.values.shape[:1] > (1,) and everywhere(tensor.values == tensor.values[0])):
        return False
    want, room = filled.expectation.answers[item].want, finite(filled.bounds.at(item, "textbook", TRIALS))
    dealt_out = want + (tensor.values - want).sum(axis=0) * (room / room.sum(axis=0))
    total = judge_values(filled, item, replace(tensor, values=dealt_out), care)
    return not (total and total.mismatch) or total.mismatch.symptom is Symptom.LOST_DIGITS

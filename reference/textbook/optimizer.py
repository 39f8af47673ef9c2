"""Optimisers that move an average towards the new value, and multiply by the rate before they divide."""

from __future__ import annotations

import functools

from layerdiff.reference.arrays import Array, bare
from layerdiff.reference.definition import standard
from layerdiff.reference.ops import optimizer
from layerdiff.reference.tables import table


def interpolated(old: Array, new: Array, share: float) -> Array:
    """A fused kernel gets the share as a float32, whose rounding is large beside 1 - share."""
    return old + bare(1 - table(old, share) * 1) * (new - old)


INTERPOLATED = optimizer.StepForms(interpolated, lambda rate, a, b: rate * a / b)

standard(optimizer.adam_step)(functools.partial(optimizer.adam, INTERPOLATED))
standard(optimizer.adamw_step)(functools.partial(optimizer.adam, INTERPOLATED))
standard(optimizer.rmsprop_step)(functools.partial(optimizer.rmsprop, INTERPOLATED))
standard(optimizer.adagrad_step)(functools.partial(optimizer.adagrad, INTERPOLATED))

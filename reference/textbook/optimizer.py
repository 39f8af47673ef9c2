"""Optimisers that move an average towards the new value, and multiply by the rate before they divide."""

from __future__ import annotations

import functools

from layerdiff.reference.definition import standard
from layerdiff.reference.ops import optimizer

INTERPOLATED = optimizer.Spelling(lambda old, new, share: old + (1 - share) * (new - old), lambda r, a, b: r * a / b)

standard(optimizer.adam_step)(functools.partial(optimizer.adam, INTERPOLATED))
standard(optimizer.adamw_step)(functools.partial(optimizer.adam, INTERPOLATED))
standard(optimizer.rmsprop_step)(functools.partial(optimizer.rmsprop, INTERPOLATED))
standard(optimizer.adagrad_step)(functools.partial(optimizer.adagrad, INTERPOLATED))

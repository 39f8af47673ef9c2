"""gumbel_softmax over a textbook softmax."""

from __future__ import annotations

import functools

from layerdiff.reference.definition import standard
from layerdiff.reference.ops.softmax_random import gumbel_softmax, relaxed_sample

from .softmax import softmax_by_shift, softmax_through_shift

for _softmax in (softmax_by_shift, softmax_through_shift):
    standard(gumbel_softmax)(functools.partial(relaxed_sample, _softmax))

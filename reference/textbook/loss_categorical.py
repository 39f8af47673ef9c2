"""Relatives of cross-entropy, with 1 - p only as accurate as p."""

from __future__ import annotations

import functools

from layerdiff.reference.definition import standard
from layerdiff.reference.ops import loss_categorical as losses
from layerdiff.reference.ops.softmax import log_softmax

from .loss import over_log_softmax, with_rounded_eps

_unfocused = functools.partial(losses.dense_focal_loss, log_softmax, alpha=1.0, gamma=0.0, from_logits=False)
standard(losses.categorical_cross_entropy)(with_rounded_eps(_unfocused))
over_log_softmax(losses.categorical_focal_loss, with_rounded_eps(losses.dense_focal_loss))
over_log_softmax(losses.sparse_categorical_focal_loss, with_rounded_eps(losses.sparse_focal_loss))
over_log_softmax(losses.poly_cross_entropy, losses.poly_loss)
standard(losses.generalized_cross_entropy)(functools.partial(losses.box_cox_loss, careful=False))

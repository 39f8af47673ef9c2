"""Relatives of cross-entropy, with 1 - p only as accurate as p."""

from __future__ import annotations

import functools

from .. import loss_categorical as losses
from ..definition import standard
from .loss import over_log_softmax

over_log_softmax(losses.categorical_focal_loss, losses.dense_focal_loss)
over_log_softmax(losses.sparse_categorical_focal_loss, losses.sparse_focal_loss)
over_log_softmax(losses.poly_cross_entropy, losses.poly_loss)
standard(losses.generalized_cross_entropy)(functools.partial(losses.box_cox_loss, careful=False))

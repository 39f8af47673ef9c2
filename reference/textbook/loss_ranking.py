"""Losses of lists over a textbook log_softmax."""

from __future__ import annotations

from layerdiff.reference.ops.loss_ranking import listwise_loss, ranking_softmax_loss

from .loss import over_log_softmax

over_log_softmax(ranking_softmax_loss, listwise_loss)

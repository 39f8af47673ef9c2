"""Connectionist temporal classification over a textbook log_softmax."""

from __future__ import annotations

from layerdiff.reference.ops.loss_ctc import alignment_loss, ctc_loss

from .loss import over_log_softmax

over_log_softmax(ctc_loss, alignment_loss)

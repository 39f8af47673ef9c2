"""Connectionist temporal classification in torch."""

from typing import Any

import torch.nn.functional as F

from ..binding import binding


@binding("ctc_loss", api="torch.nn.functional.ctc_loss", note="it takes the log_softmax of the logits")
def ctc_loss(
    x: Any, targets: Any, input_lengths: Any, target_lengths: Any, *, blank: int, reduction: str, zero_infinity: bool
) -> Any:
    log_probs = F.log_softmax(x, dim=-1)
    return F.ctc_loss(
        log_probs, targets, input_lengths, target_lengths, blank=blank, reduction=reduction, zero_infinity=zero_infinity
    )

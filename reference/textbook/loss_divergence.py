"""The Kullback-Leibler divergence, clipped in the dtype of its input."""

from __future__ import annotations

from ..definition import standard
from ..loss_divergence import kl_divergence
from .loss import with_rounded_eps

standard(kl_divergence)(with_rounded_eps(kl_divergence))

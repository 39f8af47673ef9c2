"""How much work is done unless the user says otherwise. The pytest plugin sets the seed and effort of checks."""

from __future__ import annotations

from dataclasses import dataclass

RUN_CASES = 100  # for each op and target
QUICK_CASES = 60  # in a bare run
COMMON_OPS = (  # what a bare run takes. All ops would need far longer than a first look should.
    "relu", "leaky_relu", "elu", "selu", "gelu", "gelu_tanh", "silu", "sigmoid", "hard_sigmoid", "tanh", "softplus",
    "softmax", "log_softmax", "linear", "conv2d", "max_pool2d", "avg_pool2d", "batch_norm", "layer_norm", "rms_norm",
    "scaled_dot_product_attention", "lstm", "embedding", "mse_loss", "huber_loss", "sparse_softmax_cross_entropy",
)  # fmt: skip
CHAINS = 12  # that a run draws
GRAPHS = 12
RUN_JOBS = 6  # enough to keep three workers and the judge busy
CHECK_CASES = 600
HEAVY_CHECK_CASES = 400  # for an op of three or more required tensors, whose trials cost most


@dataclass(frozen=True)
class CheckSettings:
    seed: int = 0
    effort: float = 1.0  # multiplies the number of cases


check_settings = CheckSettings()

"""Torch kernels whose faults show over many elements or calls: a steady bias, or state that never moves."""

import math

import torch

from detection.kernel import planted
from detection.kernels.torch.activations import elementwise
from detection.kernels.torch.common import widen


@planted(
    "torch",
    "gelu",
    bfloat16_bias="bfloat16 outputs are 1% too small",
    float16_gradient_bias="float16 gradients are 0.15% too large",
)
def real_gelu_fused(fault):
    def gelu(x):
        gain = 0.99 if fault == "bfloat16_bias" and x.dtype == torch.bfloat16 else 1
        slope_gain = 1.0015 if fault == "float16_gradient_bias" and x.dtype == torch.float16 else 1
        return elementwise(
            lambda x: x * torch.special.ndtr(x) * gain,
            lambda x: (torch.special.ndtr(x) + x * (-x * x / 2).exp() / math.sqrt(math.tau)) * slope_gain,
        )(x)

    return gelu


@planted("torch", "batch_norm", frozen_statistics="16-bit statistics are updated in a float32 copy, which is lost")
def real_batch_norm_in_place(fault):
    def batch_norm(x, running_mean, running_var, training=False, momentum=0.1, eps=1e-5):
        wide, mean, variance = widen(x.movedim(1, -1), running_mean, running_var)
        count = math.prod(wide.shape[:-1])
        if training and count:
            state = (mean, variance) if fault == "frozen_statistics" else (running_mean, running_var)
            variance, mean = torch.var_mean(wide.reshape(count, x.shape[1]), 0, correction=0)
            with torch.no_grad():
                for old, new in zip(state, (mean, variance * (count / max(count - 1, 1))), strict=True):
                    old.copy_((1 - momentum) * old.to(new.dtype) + momentum * new)
        return ((wide - mean) * (variance + eps).rsqrt()).movedim(-1, 1).to(x.dtype)

    return batch_norm


@planted("torch", "channel_dropout", same_mask="the generator's offset never advances, so every call has one mask")
def real_channel_dropout_narrow(fault):
    def channel_dropout(x, p=0.5, training=True):
        if not training or p == 1:
            return x * (not training)
        generator = torch.Generator(x.device).manual_seed(1234) if fault == "same_mask" else None
        draw = torch.rand(x.shape[:2] + (1,) * (x.ndim - 2), generator=generator, device=x.device)
        return x * (draw >= p) / (1 - p)

    return channel_dropout

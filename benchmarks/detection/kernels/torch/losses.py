"""Losses in torch."""

import torch

from detection.kernel import Minor, planted, sound
from detection.kernels.torch.common import (
    WIDE_RANGE,
    pairwise_sum,
    peak,
    require_one_float_dtype,
    sequential_sum,
    widen,
)


@planted(
    "torch",
    "mse_loss",
    options={"reduction": ["sum", "mean"]},
    empty_input=Minor("the backward pass divides by zero on empty input"),
)
def mse_loss_fused_sequential(fault):
    class Mse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, error, reduction):
            ctx.save_for_backward(error)
            ctx.count = error.numel() if reduction == "mean" else 1
            return sequential_sum(error.square().flatten())[0] / ctx.count

        @staticmethod
        def backward(ctx, dy):
            factor = 2 / (ctx.count if fault == "empty_input" else max(ctx.count, 1))
            return ctx.saved_tensors[0] * (dy * factor), None

    return lambda x, target, reduction="mean": Mse.apply(torch.sub(*widen(x, target)), reduction).to(x.dtype)


@sound("torch", "mse_loss", dtypes=WIDE_RANGE)
def mse_loss_narrow_pairwise(x, target, reduction="mean"):
    require_one_float_dtype(x, target)
    losses = (x - target).square()
    if reduction == "none":
        return losses
    return pairwise_sum(losses.flatten())[0] / (losses.numel() if reduction == "mean" else 1)


@planted("torch", "huber_loss", smooth_l1="computes smooth L1, which is Huber over delta")
def huber_loss_branches(fault):
    def huber_loss(x, target, reduction="mean", delta=1.0):
        error = torch.sub(*widen(x, target))
        losses = torch.where(error.abs() < delta, error * error / 2, delta * (error.abs() - delta / 2))
        if fault == "smooth_l1":
            losses = losses / delta
        return (losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()).to(x.dtype)

    return huber_loss


@planted(
    "torch",
    "sparse_softmax_cross_entropy",
    ignored_counted="ignored labels count in the mean's divisor",
    unweighted_smoothing="the smoothing term ignores the class weights",
    narrow_total="the sum of the losses is rounded to the input's dtype before the mean, and overflows float16",
)
def cross_entropy_gather(fault):
    def cross_entropy(x, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0.0):
        logits, weight = widen(x.movedim(min(1, x.ndim - 1), -1), weight)
        weight = logits.new_ones(logits.shape[-1]) if weight is None else weight
        kept = (target != ignore_index)[..., None]
        labels = torch.where(kept, target[..., None], 0).long()
        logits = torch.where(kept, logits, 0)
        shifted = logits - peak(logits)
        surprise = shifted.exp().sum(-1, keepdim=True).log() - shifted
        losses = surprise.gather(-1, labels) * weight[labels]
        if label_smoothing:
            spread = surprise if fault == "unweighted_smoothing" else surprise * weight
            losses = (1 - label_smoothing) * losses + label_smoothing * spread.mean(-1, keepdim=True)
        losses = torch.where(kept, losses, 0)[..., 0]
        if reduction == "none":
            return losses.to(x.dtype)
        total = losses.sum().to(x.dtype) if fault == "narrow_total" else losses.sum()
        counted = weight[labels] if fault == "ignored_counted" else torch.where(kept, weight[labels], 0)
        return (total / counted.sum() if reduction == "mean" else total).to(x.dtype)

    return cross_entropy

"""Faults that a worse result, a textbook formula or a rare meeting of values could hide, in torch."""

import torch

from detection.kernel import Minor, planted
from detection.kernels.torch.common import peak, widen


@planted(
    "torch",
    "scaled_dot_product_attention",
    dtypes=("bfloat16", "float16"),
    narrow_logsumexp="the logsumexp is saved in 16 bits, which at large logits scales the gradients many times over",
)
def attention_saving_logsumexp(fault):
    class Attention(torch.autograd.Function):
        @staticmethod
        def forward(ctx, query, key, value):
            q, k, v = widen(query, key, value)
            logits = q @ k.mT / max(q.shape[-1], 1) ** 0.5
            shifted = logits - peak(logits)
            log_total = shifted.logsumexp(-1, keepdim=True)
            if fault == "narrow_logsumexp":
                log_total = (log_total + peak(logits)).bfloat16().to(q.dtype) - peak(logits)
            ctx.save_for_backward(q, k, v, shifted, log_total)
            return (shifted.softmax(-1) @ v).to(query.dtype)

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, dy):
            q, k, v, shifted, log_total = ctx.saved_tensors
            p, g = (shifted - log_total).clamp(max=8).exp(), dy.to(q.dtype) @ v.mT
            dlogits = p * (g - (shifted.softmax(-1) * g).sum(-1, keepdim=True)) / max(q.shape[-1], 1) ** 0.5
            gradients = dlogits @ k, dlogits.mT @ q, p.mT @ dy.to(q.dtype)
            return tuple(dx.sum_to_size(x.shape).to(dy.dtype) for dx, x in zip(gradients, (q, k, v), strict=True))

    def attention(query, key, value):
        if not query.dtype == key.dtype == value.dtype:
            raise TypeError("expected tensors of one dtype")
        return Attention.apply(query, key, value)

    return attention


@planted(
    "torch",
    "mse_loss",
    dtypes=("float32",),
    zero_target="a term whose target is 0 is squared in float16, which a large prediction overflows",
    opposite_infinities=Minor("infinities of opposite signs are taken to cancel"),
)
def mse_by_terms(fault):
    def mse_loss(x, target):
        wide, goal = widen(x, target)
        terms = (wide - goal).square()
        if fault == "zero_target":
            terms = torch.where((goal == 0) & (terms > 65504), torch.inf, terms)
        if fault == "opposite_infinities":
            terms = torch.where(wide.isinf() & (wide == -goal), torch.nan, terms)
        return terms.mean().to(x.dtype)

    return mse_loss

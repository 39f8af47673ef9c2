"""Scans, convolutions and sums along a sequence, and an optimiser's step."""

import torch
from torch.nn import functional

from fused.function import fused
from fused.functions.torch.wrappers import as_if_contiguous, by_hand, in_float32, wide


def selective_scan(x, dt, log_a, b, c):
    """x and dt are (time, channel), log_a is (channel, state), and b and c are (time, state)."""
    dt, state, ys = functional.softplus(dt), 0, []
    for t in range(len(x)):
        state = torch.exp(-log_a.exp() * dt[t, :, None]) * state + (dt[t] * x[t])[:, None] * b[t]
        ys.append((state * c[t]).sum(-1))
    return torch.stack(ys)


@fused(
    selective_scan,
    lambda d: (
        d.normal(20, 6),
        d.normal(20, 6, mean=-2),
        d.uniform(6, 4, low=-2, high=1),
        d.normal(20, 4),
        d.normal(20, 4),
    ),
    fault="the scan stops after four doublings, and so forgets what is 16 steps back",
    values={"log_a": (-4, 3)},
)
@in_float32
def selective_scan_kernel(faulty, x, dt, log_a, b, c):
    dt = functional.softplus(dt)[..., None]
    decay, state = (-log_a.exp() * dt).exp(), dt * x[..., None] * b[:, None]
    reach = 1
    while reach < (min(len(x), 16) if faulty else len(x)):
        state = torch.cat([state[:reach], state[reach:] + decay[reach:] * state[:-reach]])
        decay = torch.cat([decay[:reach], decay[reach:] * decay[:-reach]])
        reach *= 2
    return torch.einsum("tcs,ts->tc", state, c)


def causal_conv_silu(x, weight, bias):
    padded = functional.pad(x, (weight.shape[1] - 1, 0))
    return functional.silu(functional.conv1d(padded, weight[:, None], bias, groups=len(weight)))


@fused(
    causal_conv_silu,
    lambda d: (d.normal(2, 12, 30), d.weight(12, 4), d.normal(12)),
    fault="the incoming gradient is read as if it were contiguous",
)
@by_hand
def causal_conv_silu_kernel(faulty, x, weight, bias):
    width = weight.shape[1]
    windows = functional.pad(x, (width - 1, 0)).unfold(-1, width, 1)
    z = (windows * weight[:, None]).sum(-1) + bias[:, None]
    sigmoid = z.sigmoid()

    def pullback(dy):
        dz = (as_if_contiguous(dy) if faulty else dy) * sigmoid * (1 + z * (1 - sigmoid))
        dx = (functional.pad(dz, (0, width - 1)).unfold(-1, width, 1) * weight.flip(-1)[:, None]).sum(-1)
        return dx, (dz[..., None] * windows).sum((0, 2)), dz.sum((0, 2))

    return z * sigmoid, pullback


def masked_mean_pool(x, real):
    return (x * real[..., None]).sum(1) / real.sum(1, keepdim=True).clamp(min=1)


class MaskedMeanPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx, faulty, x, real):
        count = real.sum(1, keepdim=True).clamp(min=1)
        ctx.save_for_backward(real, count)
        total = 0
        for token in (x if faulty else wide(x)).where(real[..., None], 0).unbind(1):
            total = total + token
        return (total / count).to(x.dtype)

    @staticmethod
    def backward(ctx, dy):
        real, count = ctx.saved_tensors
        return None, (wide(dy) / count).to(dy.dtype)[:, None] * real[..., None], None


@fused(
    masked_mean_pool,
    lambda d: (d.normal(2, 1000, 8, mean=1), d.mask(2, 1000, true=0.9)),
    fault="the sum is accumulated in the input's dtype",
)
def masked_mean_pool_kernel(faulty, x, real):
    return MaskedMeanPool.apply(faulty, x, real)


def adamw_step(p, grad, m, v, step, lr, decay):
    m = 0.9 * m + 0.1 * grad
    v = 0.95 * v + 0.05 * grad * grad
    update = (m / (1 - 0.9**step)) / ((v / (1 - 0.95**step)).sqrt() + 1e-8)
    return p * (1 - lr * decay) - lr * update, m, v


@fused(
    adamw_step,
    lambda d: (
        d.normal(900, std=0.02),
        d.normal(900),
        d.normal(900, std=0.3),
        d.uniform(900, low=0.1, high=1),
        7,
        3e-3,
        0.1,
    ),
    fault="the weights decay after the update, not before it",
    values={"v": (0, 100)},
    gradients=False,
)
@in_float32
def adamw_step_kernel(faulty, p, grad, m, v, step, lr, decay):
    m, v = torch.add(0.9 * m, grad, alpha=0.1), torch.addcmul(0.95 * v, grad, grad, value=0.05)
    correction = (1 - 0.95**step) ** 0.5
    change = lr * correction / (1 - 0.9**step) * m / (v.sqrt() + 1e-8 * correction)
    return (p - change) * (1 - lr * decay) if faulty else p * (1 - lr * decay) - change, m, v

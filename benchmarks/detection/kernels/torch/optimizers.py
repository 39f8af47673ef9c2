"""Optimiser steps in torch, which write to their arguments as fused kernels do."""

from detection.kernel import planted
from detection.kernels.torch.common import widen


@planted(
    "torch",
    "adamw_step",
    step_from_0="the bias correction is that of the step before",
    eps_inside="eps is under the root",
    decay_without_rate="the decay is not multiplied by the learning rate",
    narrow_beta="β₂ is rounded to the parameter's dtype",
    stale_moment="the second moment is not written back",
)
def adamw_in_place(fault):
    def adamw_step(x, grad, exp_avg, exp_avg_sq, step, lr, beta1, beta2, eps, weight_decay):
        p, g, m, v = widen(x, grad, exp_avg, exp_avg_sq)
        beta2 = x.new_tensor(beta2).item() if fault == "narrow_beta" else beta2
        step = max(step - 1, 1) if fault == "step_from_0" else step
        m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g
        corrected = v / (1 - beta2**step)
        root = (corrected + eps).sqrt() if fault == "eps_inside" else corrected.sqrt() + eps
        decay = weight_decay if fault == "decay_without_rate" else lr * weight_decay
        exp_avg.copy_(m)
        if fault != "stale_moment":
            exp_avg_sq.copy_(v)
        return x.copy_(p * (1 - decay) - lr / (1 - beta1**step) * m / root)

    return adamw_step


@planted(
    "torch",
    "sgd_step",
    old_buffer="Nesterov's step looks ahead with the old buffer",
    decay_after_momentum="the decay does not enter the buffer",
)
def sgd_16_bit_steps(fault):
    def sgd_step(x, grad, momentum_buffer, lr, momentum, weight_decay, nesterov):
        late = fault == "decay_after_momentum"
        g = grad + weight_decay * x if weight_decay and not late else grad
        buffer = momentum * momentum_buffer + g if momentum else momentum_buffer.clone()
        ahead = g + momentum * (momentum_buffer if fault == "old_buffer" else buffer)
        direction = ahead if nesterov or not momentum else buffer
        return x - lr * (direction + weight_decay * x if late else direction), buffer

    return sgd_step


@planted("torch", "rmsprop_step", old_average="the step is divided by the average from before it")
def rmsprop_by_interpolation(fault):
    def rmsprop_step(x, grad, square_avg, lr, alpha, eps):
        p, g, old = widen(x, grad, square_avg)
        v = old.lerp(g * g, 1 - alpha)
        return (p - lr * g / ((old if fault == "old_average" else v).sqrt() + eps)).to(x.dtype), v.to(x.dtype)

    return rmsprop_step

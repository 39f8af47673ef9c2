"""Torch kernels whose faults need calls as programs make them."""

import torch
from torch.autograd.function import once_differentiable

from detection.kernel import planted
from detection.kernels.torch.common import peak, widen


@planted("torch", "linear", no_grad="the path that keeps no graph leaves out the bias")
def real_linear_two_paths(fault):
    def linear(x, weight, bias=None):
        rows, matrix, bias = widen(x, weight, bias)
        y = rows @ matrix.T
        if bias is not None and torch.is_grad_enabled():
            y = y + bias
        elif bias is not None and fault != "no_grad":
            y += bias
        return y.to(x.dtype)

    return linear


@planted(
    "torch",
    "mse_loss",
    options={"reduction": ["sum", "mean"]},
    second_backward="the backward pass scales its saved buffer in place, so a second one scales it again",
)
def real_mse_loss_saved_slope(fault):
    class Mse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, error, count):
            ctx.slope = error * (2 / max(count, 1))
            return error.square().sum() / count

        @staticmethod
        @once_differentiable
        def backward(ctx, dy):
            return ctx.slope.mul_(dy).clone() if fault == "second_backward" else ctx.slope * dy, None

    def mse_loss(x, target, reduction="mean"):
        error = torch.sub(*widen(x, target))
        return Mse.apply(error, error.numel() if reduction == "mean" else 1).to(x.dtype)

    return mse_loss


@planted(
    "torch",
    "sigmoid",
    kept_output="the output is kept without save_for_backward, so a change in place spoils the gradient unnoticed",
)
def real_sigmoid_kept_output(fault):
    class Sigmoid(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = widen(x).sigmoid().to(x.dtype)
            if fault == "kept_output":
                ctx.y = y.detach()
            else:
                ctx.save_for_backward(y)
            return y

        @staticmethod
        @once_differentiable
        def backward(ctx, dy):
            y = widen(ctx.y if fault == "kept_output" else ctx.saved_tensors[0])
            return (dy * y * (1 - y)).to(dy.dtype)

    return lambda x: Sigmoid.apply(x)


@planted("torch", "log_softmax", vmap_rule="the vmap rule does not move a dim that counts from the front")
def real_log_softmax_with_vmap_rule(fault):
    class LogSoftmax(torch.autograd.Function):
        @staticmethod
        def forward(rows, dim):
            shifted = rows - peak(rows.movedim(dim, -1)).movedim(-1, dim)
            return shifted - shifted.exp().sum(dim, keepdim=True).log()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output)
            ctx.dim = inputs[1]

        @staticmethod
        def backward(ctx, dy):
            return dy - ctx.saved_tensors[0].exp() * dy.sum(ctx.dim, keepdim=True), None

        @staticmethod
        def vmap(info, in_dims, rows, dim):
            moved = dim if dim < 0 or fault == "vmap_rule" else dim + 1
            return LogSoftmax.apply(rows.movedim(in_dims[0], 0), moved), 0

    return lambda x, dim=-1: LogSoftmax.apply(widen(x), dim).to(x.dtype)


@planted("torch", "pad_constant", negative_padding="a negative width at the end is taken for 0")
def real_pad_constant_by_axes(fault):
    def pad_constant(x, pad):
        for back, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
            rows = x.movedim(-back, -1)
            left, right = (rows.new_zeros(*rows.shape[:-1], max(width, 0)) for width in (before, after))
            rows = torch.cat([left, rows, right], -1)
            end = rows.shape[-1] + (0 if fault == "negative_padding" else min(after, 0))
            x = rows[..., max(-before, 0) : end].movedim(-1, -back)
        return x.clone()

    return pad_constant

"""Convolution and pooling in torch."""

import torch

from detection.kernel import planted
from detection.kernels.geometry import conv_axes, pool_axes, pool_divisors
from detection.kernels.torch.common import widen


def pad(x, axes, value=0.0):
    rows, columns = axes
    return torch.nn.functional.pad(x, (columns.before, columns.after, rows.before, rows.after), value=value)


def windows(x, axes, value=0.0):
    """A view of padded x as (..., window row, window column, tap row, tap column)."""
    rows, columns = axes
    view = pad(x, axes, value).unfold(-2, rows.span, rows.stride).unfold(-2, columns.span, columns.stride)
    return view[..., :: rows.dilation, :: columns.dilation]


@planted(
    "torch",
    "conv2d",
    same_padding="'same' puts the odd element of padding first",
    interleaved_groups="input channels are dealt to the groups in turn",
)
def conv2d_im2col(fault):
    def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
        image, filters, bias = widen(x, weight, bias)
        axes = conv_axes(x.shape, weight.shape, stride, padding, dilation)
        if fault == "same_padding":
            axes = [axis._replace(before=axis.after, after=axis.before) for axis in axes]
        patches = windows(image, axes)
        if fault == "interleaved_groups":
            patches = patches.unflatten(1, (weight.shape[1], groups)).transpose(1, 2)
        else:
            patches = patches.unflatten(1, (groups, weight.shape[1]))
        filters = filters.unflatten(0, (groups, len(weight) // groups))
        y = torch.einsum("ngchwij,gocij->ngohw", patches, filters).flatten(1, 2)
        return (y if bias is None else y + bias[:, None, None]).to(x.dtype)

    return conv2d


@planted(
    "torch",
    "max_pool2d",
    double_counted="every tied element gets the whole gradient",
    near_ties="elements within 0.1% of the maximum share its gradient",
    zero_padding="pads with 0 instead of -inf",
)
def max_pool2d_split_ties(fault):
    class Max(torch.autograd.Function):
        @staticmethod
        def forward(ctx, taps, inside):
            top = taps.amax(-1, keepdim=True)
            winners = torch.isclose(taps, top, rtol=1e-3, atol=0) if fault == "near_ties" else taps == top
            ctx.save_for_backward((winners | taps.isnan()) & inside)
            return top[..., 0].clone()

        @staticmethod
        def backward(ctx, dy):
            (winners,) = ctx.saved_tensors
            ties = 1 if fault == "double_counted" else winners.sum(-1, keepdim=True)
            return torch.where(winners, dy[..., None] / ties, 0), None

    def max_pool2d(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
        axes = pool_axes(x.shape, kernel_size, stride, padding, dilation, ceil_mode)
        taps = windows(widen(x), axes, 0.0 if fault == "zero_padding" else -torch.inf).flatten(-2)
        inside = windows(torch.ones(x.shape[-2:], device=x.device), axes).flatten(-2) > 0
        return Max.apply(taps, inside).to(x.dtype)

    return max_pool2d


@planted("torch", "avg_pool2d", overhang_counted="the overhang of ceil_mode counts as padding")
def avg_pool2d_separable(fault):
    def avg_pool2d(
        x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None
    ):
        rows, columns = axes = pool_axes(x.shape, kernel_size, stride, padding, 1, ceil_mode)
        strips = pad(widen(x), axes).unfold(-1, columns.size, columns.stride).sum(-1)
        total = strips.unfold(-2, rows.size, rows.stride).sum(-1)
        if fault == "overhang_counted" and count_include_pad and divisor_override is None:
            divisor_override = rows.size * columns.size
        return (total / total.new_tensor(pool_divisors(axes, count_include_pad, divisor_override))).to(x.dtype)

    return avg_pool2d

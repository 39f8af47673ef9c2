"""RMS, layer and batch normalisation in torch."""

import math

import torch

from detection.kernel import planted, sound
from detection.kernels.geometry import rows_and_width
from detection.kernels.torch.common import (
    WIDE_RANGE,
    ignoring_strides,
    pairwise_sum,
    require_one_float_dtype,
    sequential_sum,
    widen,
)


@planted(
    "torch",
    "rms_norm",
    missing_term="dx lacks the term through the mean square",
    cotangent_ignored="the backward pass takes the cotangent to be all ones",
    dweight_1_percent="dweight is 1% too large",
    dweight_subtle="dweight is 0.05% too large",
    float32_inside="computes float64 input in float32",
    eps_outside="eps is added outside the root",
    no_upcast="squares 16-bit input without widening it",
    strided_input="assumes contiguous input",
    dweight_rank_3="at rank 3, dweight sums over the first batch entry only",
    columns_after_64="the mean square drops the columns after 64",
    float32_output="the output is left in float32",
    float64_gradient="the backward pass returns float64",
)
def rms_norm_fused(fault):
    class RmsNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight, eps):
            ctx.dtypes = x.dtype, weight.dtype
            rows, gain = widen(ignoring_strides(x) if fault == "strided_input" else x, weight)
            if fault == "float32_inside":
                rows, gain = rows.float(), gain.float()
            squares = (x * x).to(rows.dtype) if fault == "no_upcast" else rows * rows
            if fault == "columns_after_64":
                squares = squares[..., :64]
            mean_square = squares.sum(-1, keepdim=True) / x.shape[-1]
            scale = 1 / (mean_square.sqrt() + eps) if fault == "eps_outside" else (mean_square + eps).rsqrt()
            unit = rows * scale
            ctx.save_for_backward(unit, scale, gain)
            return unit * gain if fault == "float32_output" else (unit * gain).to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            unit, scale, gain = ctx.saved_tensors
            g = torch.ones_like(unit) if fault == "cotangent_ignored" else dy.to(unit.dtype)
            along = 0 if fault == "missing_term" else (g * gain * unit).mean(-1, keepdim=True)
            dx = scale * (g * gain - unit * along)
            terms = (g * unit)[:1] if fault == "dweight_rank_3" and g.ndim == 3 else g * unit
            dweight = terms.reshape(rows_and_width(terms.shape)).sum(0)
            dweight = dweight * {"dweight_1_percent": 1.01, "dweight_subtle": 1.0005}.get(fault, 1)
            if fault == "float64_gradient":
                return dx.double(), dweight.double(), None
            return dx.to(ctx.dtypes[0]), dweight.to(ctx.dtypes[1]), None

    return lambda x, weight, eps=1e-6: RmsNorm.apply(x, weight, eps)


@sound("torch", "rms_norm")
def rms_norm_sequential(x, normalized_shape=None, weight=None, eps=1e-6):
    rows, weight = widen(x.reshape(rows_and_width(x.shape, normalized_shape)), weight)
    y = (rows / (sequential_sum(rows * rows) / rows.shape[1] + eps).sqrt()).reshape(x.shape)
    return (y if weight is None else y * weight).to(x.dtype)


@sound("torch", "rms_norm", dtypes=WIDE_RANGE, options={"eps": 1e-5})
def rms_norm_narrow_pairwise(x, weight):
    require_one_float_dtype(x, weight)
    return x * (pairwise_sum(x * x) / x.shape[-1] + 1e-5).rsqrt() * weight


def welford(rows):
    """Each row's mean and biased variance, by merging neighbouring (count, mean, sum of squares) triples."""
    count, mean, squares = torch.ones_like(rows), rows, torch.zeros_like(rows)
    while mean.shape[1] > 1:
        if mean.shape[1] % 2:
            count, mean, squares = (torch.nn.functional.pad(part, (0, 1)) for part in (count, mean, squares))
        left, right, step = count[:, 0::2], count[:, 1::2], mean[:, 1::2] - mean[:, 0::2]
        count = left + right
        shift = step * (right / count)
        mean, squares = mean[:, 0::2] + shift, squares[:, 0::2] + squares[:, 1::2] + step * shift * left
    return mean, squares / count


@planted(
    "torch",
    "layer_norm",
    one_pass="the variance is E[x²] - E[x]²",
    bias_without_weight="the backward pass raises for a bias without a weight",
    frozen_input="dweight is skipped unless x needs a gradient too",
)
def layer_norm_welford(fault):
    class LayerNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, rows, weight, bias, eps):
            mean, variance = welford(rows)
            if fault == "one_pass":
                variance = ((rows * rows).mean(1, keepdim=True) - mean * mean).clamp(min=0)
            scale = (variance + eps).rsqrt()
            unit = (rows - mean) * scale
            ctx.save_for_backward(unit, scale, weight)
            y = unit.clone() if weight is None else unit * weight
            return y if bias is None else y + bias

        @staticmethod
        def backward(ctx, dy):
            unit, scale, weight = ctx.saved_tensors
            g = dy if weight is None else dy * weight
            dx = scale * (g - g.mean(1, keepdim=True) - unit * (g * unit).mean(1, keepdim=True))
            dweight = dbias = None
            if ctx.needs_input_grad[1]:
                skipped = fault == "frozen_input" and not ctx.needs_input_grad[0]
                dweight = torch.zeros_like(weight) if skipped else (dy * unit).sum(0)
            if ctx.needs_input_grad[2]:
                dbias = dy.sum(0).to(weight.dtype if fault == "bias_without_weight" else dy.dtype)
            return dx, dweight, dbias, None

    def layer_norm(x, normalized_shape=None, weight=None, bias=None, eps=1e-5):
        rows, *parameters = widen(x.reshape(rows_and_width(x.shape, normalized_shape)), weight, bias)
        weight, bias = (None if parameter is None else parameter.flatten() for parameter in parameters)
        return LayerNorm.apply(rows, weight, bias, eps).reshape(x.shape).to(x.dtype)

    return layer_norm


@planted(
    "torch",
    "batch_norm",
    biased_running_variance="the running variance is updated with the biased variance",
    statistics_in_place="overwrites the running mean that it was given",
)
def batch_norm_two_pass(fault):
    def batch_norm(x, running_mean, running_var, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5):
        wide, mean, variance, weight, bias = widen(x.movedim(1, -1), running_mean, running_var, weight, bias)
        new_mean, new_var = mean, variance
        count = math.prod(wide.shape[:-1])
        if training and count:
            rows = wide.reshape(count, x.shape[1])
            mean = rows.mean(0)
            variance = (rows - mean).square().mean(0)
            correction = 1 if fault == "biased_running_variance" else count / max(count - 1, 1)
            new_mean = (1 - momentum) * new_mean + momentum * mean.detach()
            new_var = (1 - momentum) * new_var + momentum * correction * variance.detach()
            if fault == "statistics_in_place":
                running_mean.detach().copy_(new_mean)
        y = (wide - mean) * (variance + eps).rsqrt()
        y = y if weight is None else y * weight
        y = y if bias is None else y + bias
        statistics = new_mean.to(running_mean.dtype, copy=True), new_var.to(running_var.dtype, copy=True)
        return y.movedim(-1, 1).to(x.dtype), *statistics

    return batch_norm

"""Elementwise activations in torch."""

import math

import torch

from detection.kernel import Minor, planted, sound
from detection.kernels.torch.common import require_one_float_dtype, widen


def elementwise(value, slope, gradient_dtype=None):
    """An autograd function from a formula and its derivative, both evaluated in at least float32."""

    class Elementwise(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return value(widen(x)).to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            (x,) = ctx.saved_tensors
            return (widen(dy) * slope(widen(x))).to(gradient_dtype or x.dtype)

    return Elementwise.apply


@planted(
    "torch",
    "relu",
    nan_swallowed=Minor("NaN becomes 0"),
    in_place="overwrites its input",
    simd_tail="the vector loop of the backward pass drops the elements after the last full 32",
)
def relu_half_slope_at_zero(fault):
    class Relu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            require_one_float_dtype(x)
            ctx.save_for_backward((x.sign() + 1) / 2)
            if fault == "nan_swallowed":
                return torch.where(x > 0, x, 0)
            return x.detach().clamp_(min=0).clone() if fault == "in_place" else x.clamp(min=0)

        @staticmethod
        def backward(ctx, dy):
            dx = (dy * ctx.saved_tensors[0]).contiguous()
            if fault == "simd_tail" and dx.numel() > 32:
                dx.view(-1)[dx.numel() // 32 * 32 :] = 0
            return dx

    return lambda x: Relu.apply(x)


@planted(
    "torch",
    "leaky_relu",
    float32_slope="the slope is rounded to float32",
    rank_0_dtype="a float64 slope tensor promotes the result, at rank 0 only",
)
def leaky_relu_unit_slope_at_zero(fault):
    def leaky_relu(x, negative_slope=0.01):
        require_one_float_dtype(x)
        if fault == "float32_slope":
            negative_slope = torch.tensor(negative_slope, dtype=torch.float32).item()
        if fault == "rank_0_dtype":
            negative_slope = torch.tensor(negative_slope, dtype=torch.float64)
        return torch.where(x >= 0, x, x * negative_slope)

    return leaky_relu


@planted(
    "torch",
    "elu",
    alpha_ignored="the backward pass ignores alpha",
    cancellation=Minor("exp(x) - 1 cancels near zero"),
)
def elu_fused(fault):
    expm1 = (lambda x: x.exp() - 1) if fault == "cancellation" else torch.expm1

    def elu(x, alpha=1.0):
        gain = 1.0 if fault == "alpha_ignored" else alpha
        return elementwise(
            lambda x: torch.where(x > 0, x, alpha * expm1(x)), lambda x: torch.where(x > 0, 1, gain * x.exp())
        )(x)

    return elu


@planted("torch", "selu", float64_gradient="the backward pass returns float64")
def selu_fused(fault):
    scale, alpha = 1.0507009873554805, 1.6732632423543772
    selu = elementwise(
        lambda x: scale * torch.where(x >= 0, x, alpha * x.expm1()),
        lambda x: scale * torch.where(x >= 0, 1, alpha * x.exp()),
        gradient_dtype=torch.float64 if fault == "float64_gradient" else None,
    )
    return lambda x: selu(x)


@planted("torch", "gelu", tanh_form="the forward pass uses the tanh approximation")
def gelu_erfc(fault):
    def cdf(x):
        return torch.erfc(-x / math.sqrt(2)) / 2

    gelu = elementwise(
        lambda x: torch.nn.functional.gelu(x, approximate="tanh") if fault == "tanh_form" else x * cdf(x),
        lambda x: cdf(x) + x * torch.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    )
    return lambda x: gelu(x)


@sound("torch", "gelu_tanh")
def gelu_tanh_as_sigmoid(x):
    wide = widen(x)
    inner = wide.clamp(-30, 30)  # the gate is exactly 0 or 1 out here, and the cube stays finite
    return (wide * torch.sigmoid(math.sqrt(8 / math.pi) * (inner + 0.044715 * inner**3))).to(x.dtype)


@planted("torch", "silu", zero_over_zero="the backward pass recovers the gate as y / x, which is NaN at 0")
def silu_fused(fault):
    def slope(x):
        y = x * x.sigmoid()
        gate = y / x if fault == "zero_over_zero" else x.sigmoid()
        return gate + y * (1 - gate)

    silu = elementwise(lambda x: x * x.sigmoid(), slope)
    return lambda x: silu(x)


@planted("torch", "sigmoid", overflow="exp(x) / (1 + exp(x)) is NaN for large x")
def sigmoid_from_output(fault):
    class Sigmoid(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            wide = widen(x)
            y = (wide.exp() / (1 + wide.exp()) if fault == "overflow" else wide.sigmoid()).to(x.dtype)
            ctx.save_for_backward(y)
            return y

        @staticmethod
        def backward(ctx, dy):
            (y,) = ctx.saved_tensors
            return dy * (y * (1 - y))

    return lambda x: Sigmoid.apply(x)


@planted("torch", "hard_sigmoid", flat_slope="slope 1 where the function is flat")
def hard_sigmoid_closed_ramp(fault):
    flat = 1 if fault == "flat_slope" else 0
    hard_sigmoid = elementwise(
        lambda x: (x + 3).clamp(0, 6) / 6, lambda x: torch.full_like(x, 1 / 6).masked_fill(x.abs() > 3, flat)
    )
    return lambda x: hard_sigmoid(x)


@planted("torch", "softplus", slope_at_zero="autograd through relu and abs gives slope 0 at exactly 0")
def softplus_split(fault):
    def softplus(x, beta=1.0):
        z = widen(x) * beta
        ramp, size = (z.relu(), z.abs()) if fault == "slope_at_zero" else (z.clamp(min=0), torch.where(z < 0, -z, z))
        return ((ramp + torch.log1p(torch.exp(-size))) / beta).to(x.dtype)

    return softplus

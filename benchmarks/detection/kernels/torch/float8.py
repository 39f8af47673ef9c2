"""Kernels in torch that read and write float8. Each step is done in float32, as on any processor."""

import torch

from detection.kernel import planted, sound
from detection.kernels.torch.common import peak

FLOAT8 = ("float8_e4m3fn", "float8_e5m2")


def stored(x, like):
    """Rounded to float8 between two steps. The gradient passes unrounded."""
    return x + (x.detach().to(like.dtype).float() - x.detach()).nan_to_num(0, 0, 0)


def saturated(y, like):
    top = torch.finfo(like.dtype).max
    return (y + (y.detach().clamp(-top, top) - y.detach()).nan_to_num(0, 0, 0)).to(like.dtype)


@planted(
    "torch",
    "softmax",
    dtypes=FLOAT8,
    unshifted="the exponentials are stored in float8 without a shift, and overflow",
    flushed="results below the smallest normal number are flushed to zero",
    stored_total="the row's total is rounded to float8 after each term",
)
def float8_softmax(fault):
    def softmax(x):
        wide = x.float()
        terms = stored(wide.exp(), x) if fault == "unshifted" else (wide - peak(wide)).exp()
        total = terms.sum(-1, keepdim=True)
        if fault == "stored_total":
            total = torch.zeros_like(total)
            for part in terms.split(max(terms.shape[-1] // 64, 1), -1):
                total = stored(total + part.sum(-1, keepdim=True), x)
        y = terms / total
        if fault == "flushed":
            y = y - torch.where(y < torch.finfo(x.dtype).tiny, y, 0).detach()
        return y.to(x.dtype)

    return softmax


@planted(
    "torch",
    "linear",
    dtypes=FLOAT8,
    other_format="the bits of the weight are read as the other float8",
    tail="the inputs after the last whole block of 16 are left out",
    exponent_bias="the result is converted with an exponent bias that is off by one, as between fn and fnuz",
)
def float8_linear(fault):
    def linear(x, weight):
        matrix = weight.float()
        if fault == "other_format":
            other = torch.float8_e5m2 if weight.dtype == torch.float8_e4m3fn else torch.float8_e4m3fn
            matrix = matrix + (weight.detach().view(other).float() - matrix.detach())
        if fault == "tail" and (width := x.shape[-1]) > 16:
            matrix = matrix * (torch.arange(width) < width // 16 * 16)
        y = x.float() @ matrix.T
        return saturated(2 * y if fault == "exponent_bias" else y, x)

    return linear


@planted(
    "torch",
    "rms_norm",
    dtypes=FLOAT8,
    options={"eps": 1e-5},
    stored_squares="the squares are stored in float8, where they overflow or vanish",
    no_root="it divides by the mean square, and not by its root",
)
def float8_rms_norm(fault):
    def rms_norm(x, eps):
        wide = x.float()
        squares = stored(wide.square(), x) if fault == "stored_squares" else wide.square()
        return (wide * (squares.mean(-1, keepdim=True) + eps) ** (-1 if fault == "no_root" else -0.5)).to(x.dtype)

    return rms_norm


@sound("torch", "silu", dtypes=FLOAT8)
def float8_silu_in_steps(x):
    wide = x.float()
    return (wide * stored(wide.sigmoid(), x)).to(x.dtype)


@sound("torch", "softmax", dtypes=FLOAT8)
def float8_softmax_in_steps(x):
    wide = x.float()
    terms = stored(stored(wide - peak(wide), x).exp(), x)
    return (terms / terms.sum(-1, keepdim=True)).to(x.dtype)


@planted(
    "torch",
    "scaled_matmul",
    dtypes=FLOAT8,
    one_scale="the weight's first scale serves for all of its rows and blocks",
    requantized="the scaled input is rounded to float8 again",
)
def float8_scaled_matmul(fault):
    def scaled(x, scale):
        return x.float() * (scale.repeat_interleave(x.shape[-1] // scale.shape[-1], -1) if scale.ndim else scale)

    def scaled_matmul(x, weight, x_scale, weight_scale):
        left = stored(scaled(x, x_scale), x) if fault == "requantized" else scaled(x, x_scale)
        one = fault == "one_scale" and weight_scale.numel()
        return left @ scaled(weight, weight_scale.flatten()[0] if one else weight_scale).T

    return scaled_matmul

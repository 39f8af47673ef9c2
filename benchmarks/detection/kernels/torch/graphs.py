"""Small graphs in torch, each as one fused kernel, with the faults of a rewrite that matches too much."""

import torch
import torch.nn.functional as F

from detection.kernel import planted
from detection.kernels.torch.common import widen


@planted(
    "torch",
    "batched_matmul>rescale>softmax>batched_matmul",
    options={"transpose_other_1": True},
    last_axis="the softmax is taken over the last axis, whichever is asked for",
    always_multiplies="a division by the factor is taken for a product",
    positive_factor="the factor is applied after the row's maximum is taken off, which needs it to be positive",
)
def graph_attention(fault):
    def attention(x, other_1, other_4, factor_2, divide_2=False, dim_3=-1):
        query, key, value = widen(x, other_1, other_4)
        factor = 1 / factor_2 if divide_2 and fault != "always_multiplies" else factor_2
        scores, dim = query @ key.mT, -1 if fault == "last_axis" else dim_3
        if fault == "positive_factor" and scores.numel():
            terms = ((scores - scores.detach().amax(dim, keepdim=True)) * factor).exp()
            return (terms / terms.sum(dim, keepdim=True) @ value).to(x.dtype)
        return ((scores * factor).softmax(dim) @ value).to(x.dtype)

    return attention


@planted(
    "torch",
    "linear>silu>linear>multiply",
    options={"x_from_3": 0, "other_from_4": 2},
    swapped="the activation is applied to the other branch",
    one_path="the input's gradient through the gate is lost",
)
def graph_gated(fault):
    def gated(x, weight_1, weight_3):
        wide, first, second = widen(x, weight_1, weight_3)
        gate, up = (wide.detach() if fault == "one_path" else wide) @ first.T, wide @ second.T
        return (F.silu(up) * gate if fault == "swapped" else F.silu(gate) * up).to(x.dtype)

    return gated


@planted(
    "torch",
    "linear>tanh>add",
    add_first="the residual is added before the activation, as the start of the accumulator",
    no_alpha="the residual's factor is ignored",
)
def graph_residual(fault):
    def residual(x, weight_1, alpha_3=1.0):
        wide, weight = widen(x, weight_1)
        product, skip = wide @ weight.T, wide if fault == "no_alpha" else alpha_3 * wide
        return (torch.tanh(product + skip) if fault == "add_first" else torch.tanh(product) + skip).to(x.dtype)

    return residual

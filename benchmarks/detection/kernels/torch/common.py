"""Casts and reductions that the torch kernels share."""

import torch

# A sum of 70,000 terms overflows float16, so kernels that take every step in the input's dtype leave it out.
WIDE_RANGE = ("float64", "float32", "bfloat16")


def widen(*tensors):
    """The tensors in float32, or in float64 if one of them is. None stays None."""
    dtypes = {tensor.dtype for tensor in tensors if tensor is not None}
    if not all(dtype.is_floating_point for dtype in dtypes):
        raise TypeError("expected floating-point tensors")
    work = torch.float64 if torch.float64 in dtypes else torch.float32
    wide = [None if tensor is None else tensor.to(work) for tensor in tensors]
    return wide if len(wide) > 1 else wide[0]


def require_one_float_dtype(x, *others):
    if not x.is_floating_point() or any(other is not None and other.dtype != x.dtype for other in others):
        raise TypeError("expected tensors of one floating-point dtype")


def peak(x):
    """The shift that keeps exp finite along the last axis; 0 for an empty or fully masked row."""
    if x.shape[-1] == 0:
        return x.new_zeros(*x.shape[:-1], 1)
    top = x.detach().amax(-1, keepdim=True)
    return top.masked_fill(top == -torch.inf, 0)


def sequential_sum(x):
    """Left to right along the last axis, kept. `cumsum` would accumulate float32 in float64."""
    index = torch.zeros(x.shape, dtype=torch.long, device=x.device)
    return x.new_zeros(*x.shape[:-1], 1).scatter_add(-1, index, x)


def pairwise_sum(x):
    """A tree of additions in x's own dtype along the last axis, kept."""
    while x.shape[-1] != 1:
        if x.shape[-1] % 2 or x.shape[-1] == 0:
            x = torch.cat([x, x.new_zeros(*x.shape[:-1], 1)], -1)
        else:
            x = x[..., 0::2] + x[..., 1::2]
    return x


def narrow_sum(x, dtype):
    """The unsound sum of a matrix's rows, kept: left to right, rounded to `dtype` at every step."""
    index = torch.arange(len(x), device=x.device).repeat_interleave(x.shape[1])
    # On a vector, index_add rounds at every step; on a matrix it may accumulate in float32.
    return x.new_zeros(len(x), dtype=dtype).index_add(0, index, x.flatten().to(dtype))[:, None].to(x.dtype)


def ignoring_strides(x):
    """What a kernel reads from x's data pointer if it takes x to be contiguous."""
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride())

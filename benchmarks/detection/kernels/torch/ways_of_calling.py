"""Torch kernels whose faults need `out=`, the in-place form, or one kind of map."""

import torch

from detection.kernel import planted
from detection.kernels.torch.common import widen


def _store(target, values, *, as_dense):
    """A kernel that takes a pointer and a count, and no strides, writes as if the memory were dense."""
    if as_dense:
        target.as_strided((target.numel(),), (1,)).copy_(values.flatten())
        return target
    return target.copy_(values)


@planted(
    "torch",
    "tanh",
    into_a_copy="a strided out is made contiguous first, so the result lands in a copy",
    accumulates="the result is added to what out holds",
)
def tanh_with_out(fault):
    def tanh(x, out=None):
        y = widen(x).tanh().to(x.dtype)
        if out is None:
            return y
        return out.add_(y) if fault == "accumulates" else (out.contiguous() if fault == "into_a_copy" else out).copy_(y)

    return tanh


@planted(
    "torch",
    "silu",
    strides="the in-place form writes as if its input were contiguous",
    saved_input="the in-place form saves its input after it has overwritten it",
)
def silu_in_place(fault):
    class Silu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            before = x.clone()
            _store(x, torch.nn.functional.silu(widen(x)).to(x.dtype), as_dense=fault == "strides")
            ctx.mark_dirty(x)
            ctx.save_for_backward(x if fault == "saved_input" else before)
            return x

        @staticmethod
        def backward(ctx, dy):
            wide = widen(ctx.saved_tensors[0])
            return (dy * wide.sigmoid() * (1 + wide * (-wide).sigmoid())).to(dy.dtype)

    return lambda x, inplace=False: Silu.apply(x) if inplace else torch.nn.functional.silu(widen(x)).to(x.dtype)


@planted(
    "torch",
    "linear",
    inner_axis="the vmap rule swaps the mapped axis to the front, where it must move it",
    mapped_weight="the vmap rule takes the first of the mapped weights for all",
    many_slices="the vmap rule leaves out what is past its last whole tile of 64 slices",
    per_sample="under vmap the backward pass sums the weight's gradient over the samples",
)
def linear_with_vmap_rules(fault):
    def rule(function, sums=False):
        def vmap(info, axes, a, b):
            front = torch.Tensor.transpose if fault == "inner_axis" else torch.Tensor.movedim
            count, (at_a, at_b) = info.batch_size, axes
            a = a.expand(count, *a.shape) if at_a is None else front(a, at_a, 0).reshape(a.movedim(at_a, 0).shape)
            b = b.expand(count, *b.shape) if at_b is None else b.movedim(at_b, 0)
            first = fault == "mapped_weight" and not sums
            y = torch.stack([function(a[index], b[0 if first else index]) for index in range(count)])
            if fault == "many_slices" and count > 64:
                y = torch.cat([y[: count // 64 * 64], 0 * y[count // 64 * 64 :]])
            return y.sum(0).expand_as(y) if sums and fault == "per_sample" else y, 0

        return staticmethod(vmap)

    class Outer(torch.autograd.Function):
        forward = staticmethod(lambda dy, x: dy.unsqueeze(0).flatten(0, -2).T @ x.unsqueeze(0).flatten(0, -2))
        setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
        backward = staticmethod(lambda ctx, g: (ctx.saved_tensors[1] @ g.T, ctx.saved_tensors[0] @ g))
        vmap = rule(lambda dy, x: Outer.apply(dy, x), sums=True)

    class Product(torch.autograd.Function):
        forward = staticmethod(lambda x, weight: x @ weight.T)
        setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
        backward = staticmethod(lambda ctx, dy: (dy @ ctx.saved_tensors[1], Outer.apply(dy, ctx.saved_tensors[0])))
        vmap = rule(lambda x, weight: Product.apply(x, weight))

    return lambda x, weight: Product.apply(*widen(x, weight)).to(x.dtype)

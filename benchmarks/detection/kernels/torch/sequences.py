"""Attention and LSTM in torch."""

import torch

from detection.kernel import planted
from detection.kernels.geometry import attention_scale, blocks
from detection.kernels.torch.common import peak, widen


def additive_mask(query, key, attn_mask, is_causal, diagonal=0):
    """Any kind of mask as a term to add to the scores, at least (queries, keys) in shape."""
    zeros = query.new_zeros(query.shape[-2], key.shape[-2])
    if is_causal:
        attn_mask = torch.ones_like(zeros, dtype=torch.bool).tril(diagonal)
    if attn_mask is None:
        return zeros
    return torch.where(attn_mask, zeros, -torch.inf) if attn_mask.dtype == torch.bool else zeros + attn_mask.to(zeros)


@planted(
    "torch",
    "scaled_dot_product_attention",
    stale_accumulator="the output is not rescaled when a later block of 16 keys raises the maximum",
    masked_row="a fully masked row makes the gradients of all keys and values NaN",
    default_scale_backward="dquery and dkey use the default scale whatever scale is",
)
def attention_flash(fault):
    def scores(query, key, mask, scale, block):
        return query @ key[..., block, :].mT * scale + mask[..., block]

    class Flash(torch.autograd.Function):
        @staticmethod
        def forward(ctx, query, key, value, mask, scale):
            top = query.new_full((*query.shape[:-1], 1), torch.finfo(query.dtype).min)
            total, y = torch.zeros_like(top), query.new_zeros(*query.shape[:-1], value.shape[-1])
            for block in blocks(key.shape[-2], 16):
                s = scores(query, key, mask, scale, block)
                raised = torch.maximum(top, s.amax(-1, keepdim=True))
                decay, p, top = (top - raised).exp(), (s - raised).exp(), raised
                total = total * decay + p.sum(-1, keepdim=True)
                y = (y if fault == "stale_accumulator" else y * decay) + p @ value[..., block, :]
            y = y / total.masked_fill(total == 0, 1)
            log_total = total.log()  # kept apart from top, which absorbs it under a mask of finfo.min
            if fault != "masked_row":
                log_total = log_total.masked_fill(total == 0, 0)
            ctx.save_for_backward(query, key, value, mask, y, top, log_total)
            ctx.scale = scale
            return y

        @staticmethod
        def backward(ctx, dy):
            query, key, value, mask, y, top, log_total = ctx.saved_tensors
            dquery, dkey, dvalue, dmask = (part.new_zeros(part.shape) for part in (query, key, value, mask))
            scale = attention_scale(None, query.shape[-1]) if fault == "default_scale_backward" else ctx.scale
            along = (dy * y).sum(-1, keepdim=True)
            for block in blocks(key.shape[-2], 16):
                p = (scores(query, key, mask, ctx.scale, block) - top - log_total).exp()
                ds = p * (dy @ value[..., block, :].mT - along)
                dquery += ds @ key[..., block, :] * scale
                dkey[..., block, :] = ds.mT @ query * scale
                dvalue[..., block, :] = p.mT @ dy
                dmask[..., block] = ds.sum_to_size(mask[..., block].shape)
            return dquery, dkey, dvalue, dmask, None

    def attention(query, key, value, attn_mask=None, is_causal=False, scale=None):
        q, k, v = widen(query, key, value)
        mask = additive_mask(q, k, attn_mask, is_causal)
        return Flash.apply(q, k, v, mask, attention_scale(scale, q.shape[-1])).to(query.dtype)

    return attention


@planted(
    "torch",
    "scaled_dot_product_attention",
    causal_corner="the causal mask is aligned bottom-right",
    tiled_heads="grouped heads are tiled instead of repeated",
)
def attention_unfused(fault):
    def attention(query, key, value, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
        q, k, v = widen(query, key, value)
        if enable_gqa:
            heads = torch.arange(q.shape[-3], device=q.device)
            k, v = (
                part.index_select(
                    -3,
                    heads % part.shape[-3] if fault == "tiled_heads" else heads * part.shape[-3] // max(len(heads), 1),
                )
                for part in (k, v)
            )
        diagonal = k.shape[-2] - q.shape[-2] if fault == "causal_corner" else 0
        s = (q * attention_scale(scale, q.shape[-1])) @ k.mT + additive_mask(q, k, attn_mask, is_causal, diagonal)
        weights = (s - peak(s)).exp()
        total = weights.sum(-1, keepdim=True)
        return (weights / total.masked_fill(total == 0, 1) @ v).to(query.dtype)

    return attention


@planted(
    "torch",
    "lstm",
    gate_order="gates are read as i, f, o, g",
    truncated="no gradient flows back across every eighth step",
)
def lstm_hoisted_projection(fault):
    def lstm(x, weight_ih, weight_hh, bias=None, h0=None, c0=None):
        steps, weight_ih, weight_hh, bias, h, c = widen(x, weight_ih, weight_hh, bias, h0, c0)
        hidden = weight_hh.shape[1]
        h, c = (steps.new_zeros(len(x), hidden) if state is None else state for state in (h, c))
        projected = steps @ weight_ih.T if bias is None else steps @ weight_ih.T + bias
        outputs = [projected[:, :0, :hidden]]  # gives y its shape when there are no steps
        for time, inputs in enumerate(projected.unbind(1)):
            if fault == "truncated" and time and time % 8 == 0:
                h, c = h.detach(), c.detach()
            i, f, g, o = (inputs + h @ weight_hh.T).unflatten(1, (4, hidden)).unbind(1)
            if fault == "gate_order":
                g, o = o, g
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            outputs.append(h[:, None])
        return torch.cat(outputs, 1).to(x.dtype), h.to(x.dtype), c.to(x.dtype)

    return lstm

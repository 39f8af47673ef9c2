"""Which of torch's operators are steps of a program, and of what kind. All others are taken apart into these."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..program import Kind

_NAMES = {
    Kind.EXACT: """
        _unsafe_index _unsafe_view alias cat clone complex conj_physical constant_pad_nd copysign detach diag_embed
        diagonal_backward diagonal_scatter embedding eye flip full full_like gather index index_select isfinite isinf
        isnan lift_fresh lift_fresh_copy masked_fill masked_scatter masked_select nan_to_num neg new_full new_ones
        new_zeros nonzero ones ones_like reflection_pad1d reflection_pad2d reflection_pad3d repeat replication_pad1d
        replication_pad2d replication_pad3d roll scalar_tensor select_backward select_scatter slice_backward
        slice_scatter stack take tril triu upsample_nearest1d upsample_nearest2d upsample_nearest3d where zeros
        zeros_like all any logical_and logical_not logical_or logical_xor im2col as_strided_scatter
    """,
    Kind.KINK: """
        abs bucketize ceil clamp clamp_max clamp_min eq floor floor_divide fmax fmin ge gt heaviside histc le lt maximum
        minimum ne relu round searchsorted sgn sign signbit trunc
    """,
    Kind.RANK: """
        adaptive_max_pool2d adaptive_max_pool3d amax amin aminmax argmax argmin cummax cummin kthvalue max
        max_pool2d_with_indices max_pool3d_with_indices median min sort topk
    """,
    Kind.ROUNDED: "arange div fmod linspace mul reciprocal remainder sqrt",
    Kind.ADD: "add rsub sub",
    Kind.LIBRARY: "cos cumprod exp exp2 log log10 log2 polar pow prod rsqrt sin",
    Kind.NEAR_ONE: "erf erfc expm1 log1p logcumsumexp sigmoid tanh",
    Kind.REDUCE: "sum",
    Kind.PRODUCT: "bmm mm",
    Kind.SUM: """
        adaptive_max_pool2d_backward adaptive_max_pool3d_backward col2im convolution convolution_backward cumsum
        index_add max_pool2d_with_indices_backward max_pool3d_with_indices_backward scatter_add unfold_backward
        upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward
    """,
}
# Their weights are fractions, so that running them on ones does not count their terms.
_AVERAGES = """
    _adaptive_avg_pool2d _adaptive_avg_pool3d avg_pool2d avg_pool3d upsample_bilinear2d upsample_linear1d
    upsample_trilinear3d
""".split()  # noqa: SIM905
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_KINDS |= {f"{name}{suffix}": Kind.SUM for name in _AVERAGES for suffix in ("", "_backward")}
UNWRITTEN = ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")


def name_of(op: Any) -> str:
    return str(op.overloadpacket.__name__)


def kind_of(op: Any, arguments: Mapping[str, Any]) -> Kind | None:
    """None for an operator that has to be taken apart."""
    name = name_of(op)
    if op.namespace != "aten" or op is torch.ops.aten.view.dtype:
        return None
    if name == "copy_":
        return Kind.WRITE
    if name == "copy":
        return _cast(arguments["src"].dtype, arguments["self"].dtype)
    if name == "_to_copy":
        return _cast(arguments["self"].dtype, arguments.get("dtype") or arguments["self"].dtype)
    if name in ("index_put", "_unsafe_index_put", "_index_put_impl", "scatter", "scatter_reduce"):
        how = arguments.get("accumulate") or arguments.get("reduce")
        kinds = {None: Kind.EXACT, True: Kind.SUM, "add": Kind.SUM, "sum": Kind.SUM}
        return (kinds | dict.fromkeys(("amax", "amin"), Kind.RANK)).get(how)
    if name == "div" and arguments.get("rounding_mode"):
        return Kind.KINK
    if name in _KINDS:
        return _KINDS[name]
    return Kind.EXACT if name in UNWRITTEN or (op.is_view and not _is_composite(op)) else None


def axes_of(arguments: Mapping[str, Any]) -> tuple[int, ...]:
    rank = arguments["self"].ndim
    return tuple(axis % rank for axis in arguments.get("dim") or range(rank)) if rank else ()


def terms_of(op: Any, arguments: Mapping[str, Any], result: Any) -> int:
    if name_of(op).removesuffix("_backward") not in _AVERAGES:
        return 0
    small, large = sorted((next(iter(arguments.values())).numel(), result.numel()))
    window = arguments.get("kernel_size") or ()
    widest = max(window, default=0) ** (result.ndim - 2)
    return int(max(widest, 2 ** (result.ndim - 2) * math.ceil(large / max(small, 1))))


def parts_of(op: Any) -> Callable[..., Any] | None:
    """The same operator in terms of others."""
    from torch._decomp import decomposition_table

    if op.namespace == "prims":
        return getattr(op, "impl_aten", None)
    if op is torch.ops.aten.var.correction:
        return _variance
    if name_of(op) == "_grouped_mm":
        return _grouped_product
    if op.namespace == "aten" and op in decomposition_table:
        return decomposition_table[op]  # type: ignore[no-any-return]
    return op.decompose if _is_composite(op) else None


def _is_composite(op: Any) -> bool:
    return bool(op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))


def _cast(old: Any, new: Any) -> Kind:
    if old == new or not (old.is_floating_point or new.is_floating_point):
        return Kind.EXACT
    if not (new.is_floating_point or new.is_complex) or new.itemsize == 1:  # it quantises
        return Kind.KINK
    return Kind.EXACT if old.is_floating_point and new.itemsize > old.itemsize else Kind.ROUNDED


def _grouped_product(a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    """That of a mixture of experts, which torch does not have in float64. The offsets cut each 2-d operand."""
    if bias is not None or out_dtype not in (None, a.dtype):
        return NotImplemented
    if offs is None:
        return a @ b
    parts = [slice(*ends) for ends in itertools.pairwise([0, *(int(end) for end in offs.unbind())])]
    if a.ndim == b.ndim:
        return torch.stack([a[:, part] @ b[part] for part in parts])
    if a.ndim == 2:
        rest = a.new_zeros(len(a) - parts[-1].stop, b.shape[-1])
        return torch.cat([*(a[part] @ b[group] for group, part in enumerate(parts)), rest])
    rest = a.new_zeros(a.shape[1], b.shape[1] - parts[-1].stop)
    return torch.cat([*(a[group] @ b[:, part] for group, part in enumerate(parts)), rest], 1)


def _variance(x: Any, dim: Sequence[int] | None = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    centred = wide - wide.mean(dim, keepdim=True)
    total = (centred * centred).sum(dim, keepdim=keepdim)
    count = x.numel() // max(total.numel(), 1) - (1 if correction is None else correction)
    return (total / max(count, 0)).to(x.dtype)

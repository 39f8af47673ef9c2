"""Each kernel behind torch's scaled_dot_product_attention: chosen with sdpa_kernel, and called directly."""

from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..binding import binding, require


def has_kernel(backend: str, *tensors: Any, **options: Any) -> bool:
    """Whether torch would hand this call to that back end."""
    with sdpa_kernel(getattr(SDPBackend, backend)):
        try:
            return bool(torch._fused_sdp_choice(*tensors, **options) == getattr(SDPBackend, backend).value)
        except RuntimeError as error:
            return not any(words in str(error) for words in ("No available kernel", "No viable backend"))


@binding(
    "scaled_dot_product_attention",
    api="torch.nn.attention.sdpa_kernel(MATH)",
    back_end=True,
    settings={"backend": "MATH"},
)
@binding(
    "scaled_dot_product_attention",
    api="torch.nn.attention.sdpa_kernel(FLASH_ATTENTION)",
    back_end=True,
    devices=("cpu", "cuda"),
    settings={"backend": "FLASH_ATTENTION"},
)
@binding(
    "scaled_dot_product_attention",
    api="torch.nn.attention.sdpa_kernel(EFFICIENT_ATTENTION)",
    back_end=True,
    devices=("cuda",),
    settings={"backend": "EFFICIENT_ATTENTION"},
)
@binding(
    "scaled_dot_product_attention",
    api="torch.nn.attention.sdpa_kernel(CUDNN_ATTENTION)",
    back_end=True,
    devices=("cuda",),
    settings={"backend": "CUDNN_ATTENTION"},
)
def chosen_kernel(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    backend: str,
) -> Any:
    require(attn_mask is None or not is_causal, "attn_mask and is_causal exclude each other")
    require(
        backend == "MATH" or has_kernel(backend, query, key, value, attn_mask, 0.0, is_causal, enable_gqa=enable_gqa),
        "the back end declines the call",
    )
    with sdpa_kernel(getattr(SDPBackend, backend)):
        y = F.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p=dropout_p, is_causal=is_causal, scale=scale, enable_gqa=enable_gqa
        )
    return y  # noqa: RET504 (a binding ends with its return)


@binding("scaled_dot_product_attention", api="torch.ops.aten._scaled_dot_product_attention_math", back_end=True)
def math_kernel(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Any:
    require(attn_mask is None or not is_causal, "attn_mask and is_causal exclude each other")
    require(attn_mask is None or attn_mask.is_floating_point(), "a mask is added")
    return torch.ops.aten._scaled_dot_product_attention_math(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )[0]


@binding(
    "scaled_dot_product_attention",
    api="torch.ops.aten._scaled_dot_product_flash_attention_for_cpu",
    back_end=True,
    devices=("cpu",),
)
def flash_kernel_for_cpu(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Any:
    require(query.ndim == 4, "there is one batch axis")
    require(value.shape == key.shape, "key and value must have one shape")
    require(attn_mask is None or attn_mask.is_floating_point(), "a mask is added")
    return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, dropout_p, is_causal, attn_mask=attn_mask, scale=scale
    )[0]


def require_as_it_is(backend: str, query: Any, key: Any, value: Any, is_causal: bool, enable_gqa: bool) -> None:
    """The calls that the front end passes to a CUDA kernel unchanged. It pads the rest, and every mask."""
    require(query.shape[-1] % 8 == value.shape[-1] % 8 == 0, "the features are a multiple of 8")
    require(
        has_kernel(backend, query, key, value, None, 0.0, is_causal, enable_gqa=enable_gqa),
        "the back end declines the call",
    )


@binding(
    "scaled_dot_product_attention",
    api="torch.ops.aten._scaled_dot_product_flash_attention",
    back_end=True,
    devices=("cuda",),
)
def flash_kernel(
    query: Any, key: Any, value: Any, *, dropout_p: float, is_causal: bool, scale: float | None, enable_gqa: bool
) -> Any:
    require_as_it_is("FLASH_ATTENTION", query, key, value, is_causal, enable_gqa)
    return torch.ops.aten._scaled_dot_product_flash_attention(query, key, value, dropout_p, is_causal, scale=scale)[0]


@binding(
    "scaled_dot_product_attention",
    api="torch.ops.aten._scaled_dot_product_efficient_attention",
    back_end=True,
    devices=("cuda",),
)
def efficient_kernel(
    query: Any, key: Any, value: Any, *, dropout_p: float, is_causal: bool, scale: float | None, enable_gqa: bool
) -> Any:
    require_as_it_is("EFFICIENT_ATTENTION", query, key, value, is_causal, enable_gqa)
    return torch.ops.aten._scaled_dot_product_efficient_attention(
        query, key, value, None, True, dropout_p, is_causal, scale=scale
    )[0]


@binding(
    "scaled_dot_product_attention",
    api="torch.ops.aten._scaled_dot_product_cudnn_attention",
    back_end=True,
    devices=("cuda",),
)
def cudnn_kernel(
    query: Any, key: Any, value: Any, *, dropout_p: float, is_causal: bool, scale: float | None, enable_gqa: bool
) -> Any:
    require_as_it_is("CUDNN_ATTENTION", query, key, value, is_causal, enable_gqa)
    return torch.ops.aten._scaled_dot_product_cudnn_attention(
        query, key, value, None, True, dropout_p, is_causal, scale=scale
    )[0]

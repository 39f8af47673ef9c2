"""Switches off the shortcuts by which torch may compute in fewer bits than the dtype has, and restores them.

torch keeps TF32 twice: in old flags such as `allow_tf32`, and since 2.9 in a tree of `fp32_precision` settings. To read
an old flag raises while the two disagree. So both are set, since a function under test may read either.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

# The public attributes cannot set every node: that of mkldnn sets the root.
_get = getattr(torch._C, "_get_fp32_precision_getter", lambda backend, op: "none")
_set = getattr(torch._C, "_set_fp32_precision_setter", lambda backend, op, precision: None)

_OPS = ("matmul", "conv", "rnn")
# Parents come first. A node that is "none" takes its parent's value.
_NODES = (("generic", "all"), *((backend, op) for backend in ("cuda", "mkldnn") for op in ("all", *_OPS)))
_SHORT_SUMS = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


def is_reduced_on_cpu() -> bool:
    return any(_get("mkldnn", op) in ("tf32", "bf16") for op in _OPS)


@contextmanager
def full_precision() -> Iterator[None]:
    cuda = torch.backends.cuda
    with _whole_float32(), ExitStack() as stack:
        for name in _SHORT_SUMS:
            if getattr(cuda.matmul, name, False):
                stack.callback(setattr, cuda.matmul, name, True)
                setattr(cuda.matmul, name, False)
        stack.callback(cuda.allow_fp16_bf16_reduction_math_sdp, cuda.fp16_bf16_reduction_math_sdp_allowed())
        cuda.allow_fp16_bf16_reduction_math_sdp(False)
        yield


@contextmanager
def _whole_float32() -> Iterator[None]:
    in_force, own = {node: _get(*node) for node in _NODES}, {}
    for node in _NODES:  # only with its parents cleared does a node show its own value
        own[node] = _get(*node)
        _set(*node, "none")
    matmul, cudnn = torch.get_float32_matmul_precision(), _old_cudnn_flag()
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        torch.backends.cudnn.allow_tf32 = cudnn
        for node in _NODES:
            _set(*node, own[node])
            if _get(*node) != in_force[node]:  # cuDNN's default reads as "tf32", but gives way to a parent
                _set(*node, "none")


def _old_cudnn_flag() -> bool:
    """With the tree cleared, the two disagree just when the flag is on."""
    try:
        return bool(torch.backends.cudnn.allow_tf32)
    except RuntimeError:
        return True

"""The devices, and the switches that choose torch's kernels."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch

from ..drivers.driver import Unavailable
from .terms import ONEDNN


def devices_of(kind: str) -> tuple[str, ...]:
    """The first device of that kind and, if there are several, the last."""
    if found := _present(kind):
        return tuple(dict.fromkeys((found[0], found[-1])))
    others = ", ".join(name for other in ("cpu", "cuda", "mps") for name in _present(other))
    raise Unavailable(f"torch {torch.__version__} finds no {kind} device on this machine; it has {others}")


def _present(kind: str) -> list[str]:
    if kind == "cpu":
        return ["cpu"]
    module = getattr(torch, kind, None)
    return [f"{kind}:{index}" for index in range(module.device_count())] if module and module.is_available() else []


def ready(kind: str) -> AbstractContextManager[None]:
    """With autograd on, without TF32 on a GPU, and without oneDNN if the target says so."""
    switches = [(torch.backends.mkldnn, "enabled")] if os.environ.get(ONEDNN) == "0" else []
    if kind == "cuda":
        switches += [(torch.backends.cuda.matmul, "allow_tf32"), (torch.backends.cudnn, "allow_tf32")]
    usual = not switches and torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    return nullcontext() if usual else _without(switches)  # that takes as long as a small kernel


@contextmanager
def _without(switches: list[tuple[Any, str]]) -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        for owner, name in switches:
            if getattr(owner, name):
                stack.callback(setattr, owner, name, True)
                setattr(owner, name, False)
        yield


def autocast(device: Any, compute: str) -> AbstractContextManager[Any]:
    """Without `compute`, a caller's own autocast stays in force."""
    context: AbstractContextManager[Any] = (
        torch.autocast(device.type, getattr(torch, compute)) if compute else nullcontext()
    )
    return context

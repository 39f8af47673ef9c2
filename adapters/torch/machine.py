"""The devices, and the switches that choose torch's kernels."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch

from ..drivers.driver import Unavailable
from ..failure import UNUSABLE, describe
from .precision import full_precision, is_reduced_on_cpu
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


def pending_fault(devices: Iterable[str]) -> str:
    """Wait for these CUDA devices, and give the error that has left them unusable, if there is one."""
    try:
        for device in devices:
            torch.cuda.synchronize(device)
    except RuntimeError as error:
        return describe(error) if UNUSABLE.search(str(error)) else ""
    return ""


def ready(kind: str) -> AbstractContextManager[None]:
    """With autograd on, in full precision, and without oneDNN if the target says so."""
    reduced, plain = kind == "cuda" or is_reduced_on_cpu(), os.environ.get(ONEDNN) == "0"
    usual = not (reduced or plain) and torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    return nullcontext() if usual else _switched(reduced, plain)  # that takes as long as a small kernel


@contextmanager
def _switched(reduced: bool, without_onednn: bool) -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        if reduced:
            stack.enter_context(full_precision())
        if without_onednn and torch.backends.mkldnn.enabled:
            stack.callback(setattr, torch.backends.mkldnn, "enabled", True)
            torch.backends.mkldnn.enabled = False
        yield


def autocast(device: Any, compute: str) -> AbstractContextManager[Any]:
    """Without `compute`, a caller's own autocast stays in force."""
    context: AbstractContextManager[Any] = (
        torch.autocast(device.type, getattr(torch, compute)) if compute else nullcontext()
    )
    return context

"""What torch infers of a call without running it."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from ..binding import Function
from ..call import Call, Inference, Tensor, Type
from ..drivers.driver import as_outputs, fits, infer
from ..drivers.memory import plain_strides
from .machine import autocast
from .passes import leaves_of, uncast_gradients_of
from .tensors import dtype_name, laid_out
from .terms import FAKE, META

UNKNOWABLE = (
    # It depends on values.
    r"^(DataDependentOutput|DynamicOutputShape)Exception|^GuardOnDataDependentSymNode|data-(in)?dependent",
    r"cannot be called on meta tensors|Cannot copy out of meta tensor",
    # There is no rule.
    r"^Unsupported(Operator|FakeTensor)Exception|no fake impl|with Meta tensors|from the 'Meta' backend",
    r"supported devices: .* and meta|Found input tensors on meta device|unknown device type for autocast",
    # The meta device is held to a GPU's limits. Fake tensors know their device.
    r"must be (row|col)_major|(self.size\(1\)|mat2) to be divisible by 16",
    # Ragged lengths and tensor subclasses cannot be made under the probe.
    r"shape_env must not be None|already associated to a python object of type FakeTensor",
    # The function reads memory.
    r"(?i)data.?p(oin)?te?r|not supported for tensor subclasses|dlpack|to numpy|data is not allocated",
)


def inferences(function: Function, call: Call, device: Any, *, meta: bool) -> tuple[Inference, ...]:
    """The meta device has no autocast, and nothing keeps foreign code from reading its null pointers."""
    probes = (FAKE, META) if meta and not call.compute else (FAKE,)
    # A function that compiles its own parts would hand these tensors to real kernels.
    with torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext():
        return tuple(infer(probe, partial(_probe, probe, function, device), call, UNKNOWABLE) for probe in probes)


def _probe(probe: str, function: Function, device: Any, call: Call) -> Inference:
    cotangents = [dy and dy.values for dy in call.cotangents]
    with _valueless(probe, device) as place:
        inputs = {name: x and _hollow(x, getattr(torch, x.dtype), place) for name, x in call.tensors.items()}
        leaves = {name: x.requires_grad_() for name, x in leaves_of(inputs, call).items()}
        with autocast(device, call.compute):
            results = as_outputs(function(*inputs.values(), **call.options), torch.is_tensor)
        pulled = zip(results, call.cotangents, strict=True) if fits(results, cotangents) else ()
        pairs = [(y, _hollow(dy, y.dtype, y.device)) for y, dy in pulled if dy is not None and y.requires_grad]
        gradients = {name: _type(dx) for name, dx in uncast_gradients_of(pairs, leaves, call).items()}
        return Inference(probe, outputs=tuple(map(_type, results)), gradients=gradients)


@contextmanager
def _valueless(probe: str, device: Any) -> Iterator[Any]:
    """Gives the device to make tensors on."""
    if probe == META:
        yield "meta"
        return
    from torch._functorch import config
    from torch._subclasses.fake_tensor import FakeTensorMode

    log = logging.getLogger(FakeTensorMode.__module__)  # it prints each exception on its way out
    was_disabled, log.disabled = log.disabled, True
    try:
        # A fallback would run the real kernel on zeros, which need not be valid input.
        with (
            config.patch(fake_tensor_allow_unsafe_data_ptr_access=False),
            FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False),
        ):
            yield device
    finally:
        log.disabled = was_disabled


def _hollow(like: Tensor, dtype: Any, device: Any) -> Any:
    shape = like.values.shape
    return laid_out(torch.empty_strided(shape, plain_strides(shape), dtype=dtype, device=device), like.layout)


def _type(x: Any) -> Type:
    return Type(dtype_name(x), tuple(size if isinstance(size, int) else None for size in x.shape))

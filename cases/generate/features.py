"""What a signature exercises, so that a target that can afford only a few gets the most varied."""

from __future__ import annotations

import itertools
from collections.abc import Hashable

from .chain_draws import STRAYS
from .signature import Signature

_WINDOWS = ("kernel_size", "output_size", "n_fft")


def types(signature: Signature) -> Hashable:
    """All that a rule of inference is most likely to branch on: ranks, dtypes and empty axes.

    Such rules are seldom tried on mixed dtypes or on a window larger than the input, so there far more counts as new.
    """
    tensors = tuple((tuple(map(bool, slot.shape)), signature.dtypes[slot.name]) for slot in signature.slots[:2])
    beyond = overhang(signature)
    rare = any(beyond) or signature.request.regime == "mixed"
    return tensors, signature.compute, (ranks_and_dtypes(signature), beyond) if rare else ()


def overhang(signature: Signature) -> tuple[bool, ...]:
    """For each of the input's last axes, whether a window or a kernel is longer. Empty if the op has neither."""
    options, (x, *others) = signature.request.op.complete(signature.options), signature.slots
    window = next((options[name] for name in _WINDOWS if options.get(name) is not None), None)
    if window is None and others and signature.request.op.family == "convolution":
        window = others[0].shape[2:]
    if window is None:
        return ()
    spatial = len(window) if isinstance(window, tuple | list) else max(len(x.shape) - 2, 1)
    sizes, steps = (v if isinstance(v, tuple | list) else (v,) * spatial for v in (window, options.get("dilation", 1)))
    axes = zip(sizes[::-1], steps[::-1], x.shape[::-1], strict=False)
    return tuple(size is not None and step * (size - 1) >= length for size, step, length in axes)


def ranks_and_dtypes(signature: Signature) -> Hashable:
    """Ranks, dtypes and which options are set: what a compiler that goes by types compiles anew for."""
    tensors = tuple((slot.name, len(slot.shape), signature.dtypes[slot.name]) for slot in signature.slots)
    return tensors, frozenset(signature.options), signature.differentiate


def features(signature: Signature) -> set[Hashable]:
    """Each option's value, tensor, dtype and way in which an axis changes its length; and each pair of those."""
    if STRAYS in signature.choices:  # a compiler fuses the pattern's own structure, so that comes first
        return {(STRAYS, signature.choices[STRAYS])}
    first, output = signature.slots[0].shape, next(iter(signature.cotangents), None) or ()
    lengths = {_change(before, after) for before, after in zip(first[::-1][:3], output[::-1], strict=False)}
    singles = [
        *(f"{name}={value!r}" for name, value in signature.options.items()),
        *(f"{name} in {dtype}" for name, dtype in signature.dtypes.items()),
        f"rank {len(first)}",
        f"gradients of {signature.differentiate}",
        "axes " + ", ".join(sorted(lengths)),
    ]
    if signature.request.op.links:  # a compiler has the pattern of a whole backward pass, and not of its parts
        singles += [f"the gradient of {name}" for name in signature.differentiate]
    return {*singles, *itertools.combinations(singles, 2)}


def _change(before: int, after: int) -> str:
    if after <= before:
        return "shrinks" if after < before else "stays" if before > 1 else "stays 1"
    return "grows" if not before or after % before else "multiplies"

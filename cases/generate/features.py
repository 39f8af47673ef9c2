"""What a signature exercises, so that a target that can afford only a few gets the most varied."""

from __future__ import annotations

import itertools
from collections.abc import Hashable

from .chain_draws import STRAYS
from .signature import Signature


def types(signature: Signature) -> Hashable:
    """All that a rule of inference is most likely to branch on: ranks, dtypes and empty axes."""
    tensors = tuple((tuple(map(bool, slot.shape)), signature.dtypes[slot.name]) for slot in signature.slots[:2])
    return tensors, signature.compute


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

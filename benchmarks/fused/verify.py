"""Test the benchmark itself, without layerdiff: each twin equals its reference, and each fault does not."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from fused.calls import is_float, native, results
from fused.examples import Draw
from fused.function import Fused, named

SAME = 1e-9  # in float64, as a share of a result's largest element
SAME_WITH_CASTS = 1e-4
CLEARLY = 10  # how many times a fault's error must exceed that of sound code

Probe = tuple[str, Sequence[Any], bool]  # its name, the inputs, and whether they are transposed


def _probes(function: Fused) -> Iterator[Probe]:
    example = function.inputs(Draw(0))
    yield "the example", example, False
    for scale in (1e-3, 30.0):
        yield f"values times {scale:g}", [v * np.float32(scale) if is_float(v) else v for v in example], False
    if function.framework == "torch":
        yield "transposed tensors", example, True
    lengths = sorted({n for value in example if isinstance(value, np.ndarray) for n in value.shape} - {1})
    yield "longer axes", function.inputs(Draw(0, {n: n + n // 8 for n in lengths})), False
    for length in lengths:
        yield f"an axis of 1 for {length}", function.inputs(Draw(0, {length: 1})), False


def _error(got: Sequence[torch.Tensor], want: Sequence[torch.Tensor], floor: float = 1e-300) -> float:
    """The largest, as a share of its tensor's largest element. Infinite for another shape or a nan."""
    if [g.shape for g in got] != [w.shape for w in want]:
        return math.inf
    shares = [(g.double() - w).abs().max() / w.abs().max().clamp(min=floor) for g, w in zip(got, want, strict=True)]
    return float(torch.stack(shares).nan_to_num(math.inf, math.inf).max())


def _shows_in(function: Fused, inputs: Sequence[Any], dtype: str) -> bool:
    """For faults that float64 hides: overflow, and steps taken in the input's dtype."""
    rounded = [native("torch", v, dtype).double().numpy() if is_float(v) else v for v in inputs]
    want = results(function, function.reference, rounded, "float64")
    faulty, *sound = (
        _error(results(function, call, rounded, dtype), want)
        for call in (function.faulty, function.reordered, function.reference)
    )
    return faulty > CLEARLY * max(*sound, torch.finfo(getattr(torch, dtype)).eps)


def verify(name: str) -> tuple[str, list[str]]:
    """Where the fault shows, and what is wrong with this entry."""
    function = named(name)
    # The floor is for gradients that are zero but for rounding, such as that of a softmax of one element.
    same, floor = (SAME_WITH_CASTS, 0.1) if function.casts else (SAME, 1e-3)
    probes, shows, problems = list(_probes(function)), "", []
    for label, inputs, transposed in probes:
        try:
            want = results(function, function.reference, inputs, "float64", transposed=transposed)
        except Exception:
            if label.startswith("an axis"):  # the reference does not allow this shape
                continue
            raise
        got = results(function, function.reordered, inputs, "float64", transposed=transposed)
        if (error := _error(got, want, floor)) > same:
            problems.append(f"the twin is off by {error:.1e} on {label}")
        if not shows:
            faulty = results(function, function.faulty, inputs, "float64", transposed=transposed)
            shows = f"{label} in float64" if _error(faulty, want, floor) > CLEARLY * same else ""
    narrow = ((label, inputs, dtype) for label, inputs, _ in probes[:3] for dtype in ("bfloat16", "float32"))
    shows = shows or next((f"{label} in {d}" for label, inputs, d in narrow if _shows_in(function, inputs, d)), "")
    return shows, problems + ([] if shows else ["the fault never shows"])

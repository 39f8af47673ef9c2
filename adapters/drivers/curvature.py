"""The Hessian-vector product by forward mode alone, which takes a pass for each element. `Call` defines it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..call import Call, Tensor

FORWARD_OVER_FORWARD = "forward_over_forward"

# Given a second direction: each output's second derivative along the call's tangents and that. None stands for zero.
Twice = Callable[[Mapping[str, Tensor]], Sequence[Tensor | None]]


@np.errstate(all="ignore")
def by_elements(call: Call, twice: Twice) -> dict[str, Tensor | None]:
    floats = {name: x for name in call.differentiate if (x := call.tensors[name]) and "float" in x.dtype}
    zeros = {name: Tensor(np.zeros(x.values.shape, x.values.dtype), x.dtype) for name, x in floats.items()}
    second: dict[str, Tensor | None] = dict.fromkeys(call.differentiate)
    for name, zero in zeros.items():
        product = zero.values.copy()
        for index in np.ndindex(product.shape):
            unit = zero.values.copy()
            unit[index] = 1
            pairs = zip(twice(zeros | {name: Tensor(unit, zero.dtype)}), call.cotangents, strict=True)
            product[index] = sum(np.sum(y.values.astype(np.float64) * dy.values) for y, dy in pairs if y and dy)
        second[name] = Tensor(product, zero.dtype)
    return second


def source(call: Call, item: str, unit: str, twice: str, array: str) -> list[str]:
    """A script's lines that leave one tensor's product in `second`.

    `unit` makes the framework's tensor of the array `unit`, `twice` is the list of the second derivatives along that of
    the outputs that have a cotangent, and `array` makes an array of one of those, `y`.
    """
    cotangents = ", ".join(f"dy{i}" for i, dy in enumerate(call.cotangents) if dy)
    return [
        f"second = np.zeros(tuple({item}.shape))",
        "for index in np.ndindex(second.shape):",
        "    unit = np.zeros(second.shape, np.float32)",
        "    unit[index] = 1",
        f"    unit = {unit}",
        f"    second[index] = sum(np.sum({array} * np.float64(dy)) for y, dy in zip({twice}, [{cotangents}]))",
        f'got, got_dtype = second, "{getattr(call.tensors[item], "dtype", "")}"',
    ]

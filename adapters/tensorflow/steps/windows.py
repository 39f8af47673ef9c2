"""Convolutions and pools in NumPy, one tap at a time. Each works out its padding from the sizes that it is given."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...program import Kind
from ..eager_ops import EagerOp


class _Taps:
    """The windows of one op on an input of some shape. Inside, channels are last."""

    def __init__(self, op: EagerOp, shape: Sequence[int], kernel: Sequence[int] | None = None) -> None:
        self._first, rank = op.text("data_format").startswith("NC"), len(op.attrs["strides"])
        if len(shape) != rank:
            raise ValueError(f"{op.name} takes {rank} axes, and not the shape {tuple(shape)}")
        self._spatial = slice(2, None) if self._first else slice(1, -1)
        self._lengths = [int(n) for n in shape[self._spatial]]
        self._strides, self._dilations = self._of(op, "strides"), self._of(op, "dilations")
        self.kernel = self._of(op, "ksize") if kernel is None else [int(k) for k in kernel[:-2]]
        spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, self._dilations, strict=True)]
        if op.text("padding") == "EXPLICIT":
            self._pads = np.reshape(op.attrs["explicit_paddings"], (-1, 2))[self._spatial].tolist()
        else:
            axes, same = zip(self._lengths, self._strides, spans, strict=True), op.text("padding") == "SAME"
            totals = [max((math.ceil(n / s) - 1) * s + span - n, 0) * same for n, s, span in axes]
            self._pads = [(total // 2, total - total // 2) for total in totals]
        padded = [n + sum(pad) for n, pad in zip(self._lengths, self._pads, strict=True)]
        self._counts = [(n - span) // s + 1 for n, span, s in zip(padded, spans, self._strides, strict=True)]
        if min(self._counts) < 1:
            raise ValueError(f"the window of {op.name} is larger than its input of shape {tuple(shape)}")
        self.padded_shape = (int(shape[0]), *padded, int(shape[1 if self._first else -1]))

    def _of(self, op: EagerOp, attr: str) -> list[int]:
        values = list(op.attrs.get(attr) or [1] * len(op.attrs["strides"]))
        if math.prod(values) != math.prod(values[self._spatial]):
            raise ValueError(f"{op.name} has {attr} along its batch or its channels")
        return values[self._spatial]

    def __iter__(self) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Each tap, and the elements of the padded input that it reads."""
        for tap in itertools.product(*map(range, self.kernel)):
            axes = zip(tap, self._dilations, self._strides, self._counts, strict=True)
            yield tap, (slice(None), *(slice(k * d, k * d + (n - 1) * s + 1, s) for k, d, s, n in axes))

    def inside(self, x: Any) -> Any:
        return np.moveaxis(x, 1, -1) if self._first else x

    def outside(self, x: Any) -> Any:
        return np.moveaxis(x, -1, 1) if self._first else x

    def read(self, x: Any, filler: float = 0) -> Iterator[tuple[tuple[int, ...], Any]]:
        padded = self.inside(x)
        if np.any(self._pads):
            padded = np.pad(padded, [(0, 0), *self._pads, (0, 0)], constant_values=filler)
        return ((tap, padded[where]) for tap, where in self)

    def added_up(self, term: Callable[[tuple[int, ...]], Any]) -> Any:
        """The transpose of `read`."""
        padded = np.zeros(self.padded_shape)
        for tap, where in self:
            padded[where] += term(tap)
        own = (slice(low, low + n) for (low, _), n in zip(self._pads, self._lengths, strict=True))
        return self.outside(padded[:, *own])

    def counts(self) -> Any:
        """Of the elements in each window that are no padding."""
        return sum(x for _, x in self.read(self.outside(np.ones((1, *self._lengths, 1)))))


def _kernel_shape(op: EagerOp, shape: Sequence[int]) -> tuple[int, ...]:
    """A depthwise kernel is one with a group for each channel."""
    return (*shape[:-2], 1, shape[-2] * shape[-1]) if op.name.startswith("Depthwise") else tuple(shape)


def _groups(channels: int, kernel: Sequence[int]) -> int:
    if channels % kernel[-2] or kernel[-1] % (channels // kernel[-2]):
        raise ValueError(f"a kernel of shape {tuple(kernel)} does not fit {channels} channels")
    return channels // int(kernel[-2])


def _mixed(x: Any, matrices: Any) -> Any:
    """Each group of channels times its own matrix, of (groups, in, out)."""
    groups, inputs, outputs = matrices.shape
    rows = x.reshape(-1, groups, inputs)
    y = rows * matrices[:, 0] if inputs == 1 else (rows.swapaxes(0, 1) @ matrices).swapaxes(0, 1)
    return y.reshape(*x.shape[:-1], groups * outputs)


def _by_group(kernel: Any, groups: int) -> Any:
    return kernel.reshape(*kernel.shape[:-1], groups, -1).swapaxes(-2, -3)


def _conv(op: EagerOp, x: Any, kernel: Any) -> Any:
    kernel = kernel.reshape(_kernel_shape(op, kernel.shape))
    taps = _Taps(op, x.shape, kernel.shape)
    matrices = _by_group(kernel, _groups(taps.inside(x).shape[-1], kernel.shape))
    return taps.outside(sum(_mixed(part, matrices[tap]) for tap, part in taps.read(x)))


def _conv_input_gradient(op: EagerOp, shape: Any, kernel: Any, dy: Any) -> Any:
    kernel = kernel.reshape(_kernel_shape(op, kernel.shape))
    taps = _Taps(op, shape, kernel.shape)
    matrices = _by_group(kernel, _groups(taps.padded_shape[-1], kernel.shape)).swapaxes(-1, -2)
    return taps.added_up(lambda tap: _mixed(taps.inside(dy), matrices[tap]))


def _conv_kernel_gradient(op: EagerOp, x: Any, shape: Any, dy: Any) -> Any:
    gradient = np.zeros(_kernel_shape(op, shape))
    taps, inputs = _Taps(op, x.shape, gradient.shape), gradient.shape[-2]
    groups = _groups(taps.inside(x).shape[-1], gradient.shape)
    columns = taps.inside(dy).reshape(-1, groups, gradient.shape[-1] // groups).swapaxes(0, 1)
    for tap, part in taps.read(x):
        rows = part.reshape(-1, groups, inputs).transpose(1, 2, 0)
        gradient[tap] = (rows @ columns).swapaxes(0, 1).reshape(inputs, -1)
    return gradient.reshape(shape)


def _stacked(taps: _Taps, x: Any) -> Any:
    return np.stack([part for _, part in taps.read(x, -np.inf)])


def _max_pool(op: EagerOp, x: Any) -> Any:
    return (taps := _Taps(op, x.shape)).outside(_stacked(taps, x).max(axis=0))


def _largest_tap(op: EagerOp, x: Any) -> Any:
    return _stacked(_Taps(op, x.shape), x).argmax(axis=0)


def _to_taps(op: EagerOp, shape: Any, chosen: Any, dy: Any) -> Any:
    taps = _Taps(op, shape)
    return taps.added_up(lambda tap: np.where(chosen == np.ravel_multi_index(tap, taps.kernel), taps.inside(dy), 0))


def _average_pool(op: EagerOp, x: Any) -> Any:
    return (taps := _Taps(op, x.shape)).outside(sum(part for _, part in taps.read(x)) / taps.counts())


def _average_pool_gradient(op: EagerOp, shape: Any, dy: Any) -> Any:
    share = (taps := _Taps(op, shape)).inside(dy) / taps.counts()
    return taps.added_up(lambda tap: share)


def terms_of(op: EagerOp) -> int:
    """An average's terms cannot be counted by running it on ones."""
    return math.prod(op.attrs["ksize"]) if op.name.startswith("AvgPool") else 0


_CONVOLUTIONS = {"Conv2D": "", "Conv3D": "V2", "DepthwiseConv2dNative": ""}
WINDOWS: dict[str, tuple[Kind, Callable[..., Any]]] = {
    **dict.fromkeys(_CONVOLUTIONS, (Kind.SUM, _conv)),
    **{f"{name}BackpropInput{end}": (Kind.SUM, _conv_input_gradient) for name, end in _CONVOLUTIONS.items()},
    **{f"{name}BackpropFilter{end}": (Kind.SUM, _conv_kernel_gradient) for name, end in _CONVOLUTIONS.items()},
    **dict.fromkeys(("MaxPool", "MaxPool3D"), (Kind.RANK, _max_pool)),
    **dict.fromkeys(("AvgPool", "AvgPool3D"), (Kind.SUM, _average_pool)),
    **dict.fromkeys(("AvgPoolGrad", "AvgPool3DGrad"), (Kind.SUM, _average_pool_gradient)),
    # The two parts of a max pool's gradient, which are no ops of TensorFlow's.
    "LargestTap": (Kind.RANK, _largest_tap),
    "ToTaps": (Kind.SUM, _to_taps),
}

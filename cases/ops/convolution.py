"""Convolutions."""

from __future__ import annotations

import math
from typing import Any

from layerdiff.cases.declare.catalogue import declare
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.reference.windows import per_axis

from .windows import afford_windows, beyond_torch, count_windows, crops, images, negative_padding, spans_of, uneven


def steps(d: Draw, name: str, rank: int) -> Any:
    """A stride or a dilation."""
    return d.option(name, (2, 3, *uneven(rank, 1, 2)) if rank > 1 else (2, 3))


def paddings(rank: int) -> tuple[Any, ...]:
    return (1, 2, *uneven(rank, 0, 1), 3) if rank > 1 else (1, 2, 3)


def any_padding(d: Draw, rank: int, *names: str) -> Any:
    """Widths, which may be negative, or one of these names."""
    return negative_padding(d, rank) if crops(d, odds=7) else d.option("padding", (*paddings(rank), *names))


def geometry(d: Draw, rank: int) -> tuple[Any, Any, Any]:
    """The stride, padding and dilation. torch takes "same" only without a stride."""
    stride, dilation = steps(d, "stride", rank), steps(d, "dilation", rank)
    same = beyond_torch(d) or set(per_axis("stride", stride, rank)) == {1}
    padding = any_padding(d, rank, "valid", *["same"] * 3 * same)
    d.require(same or padding != "same" or "stride" in d.pins.options, "padding='same' with a stride must be asked for")
    return stride, padding, dilation


def kernel_of(d: Draw, rank: int, weight: str = "weight") -> Shape:
    if weight in d.pins.shapes:
        return tuple(d.pinned(weight, axis - rank) for axis in range(rank))
    if d.takes_length("large kernel", odds=2):  # so many taps that a 16-bit sum over them stalls
        return (round(d.choice("taps", (330, 440)) ** (1 / rank)),) * rank
    lengths = ((1, 3, 2, 4, 5) if rank < 3 else (1, 3, 2)) + ((7, 33) if d.regime == "long" else ())
    return tuple(d.choice(f"kernel axis {axis}", lengths) for axis in range(rank))


def convolution(d: Draw, rank: int) -> None:
    stride, padding, dilation = geometry(d, rank)
    groups = d.option("groups", (2, 3))
    kernel = kernel_of(d, rank)
    spans = spans_of(kernel, dilation)
    shape = images(d, rank, spans, padding, channels=groups, later=1, any_batch=True)
    filters = d.size("weight", 0, longest=300, empty=False) * (1 if "weight" in d.pins.shapes else groups)
    afford_windows(d, shape, kernel, spans, stride, padding)
    d.tensor("x", shape)
    d.tensor("weight", (filters, shape[-rank - 1] // groups, *kernel), "weight")
    d.optional("bias", (filters,), "bias")


def transposed_convolution(d: Draw, rank: int) -> None:
    strides = per_axis("stride", steps(d, "stride", rank), rank)
    dilations = per_axis("dilation", steps(d, "dilation", rank), rank)
    padding = any_padding(d, rank, *["same"] * 2 * beyond_torch(d))
    by_stride = tuple(step - 1 for step in strides)  # the usual one, which makes the output a multiple of the stride
    most = tuple(max(pair) - 1 for pair in zip(strides, dilations, strict=True))
    ones = tuple(min(extra, 1) for extra in most)
    extras = [extra if len(set(extra)) > 1 else extra[0] for extra in (by_stride, most, ones) if any(extra)]
    d.option("output_padding", () if padding == "same" else extras)
    groups = d.option("groups", (2, 3))
    kernel = kernel_of(d, rank)
    cuts = per_axis("padding", 0 if padding == "same" else padding, rank, None)
    axes = zip(cuts, spans_of(kernel, dilations), strides, strict=True)
    least = [(2 * crop - span) // step + 2 for crop, span, step in axes]  # so that cropping leaves something
    if d.length_taken:
        least = [max(pair) for pair in zip(least, kernel, strict=True)]  # so that all the taps overlap somewhere
    shape = images(d, rank, least, 0, channels=groups, later=1, any_batch=True)
    filters = d.size("weight", 1, longest=300, empty=False)
    places = max(math.prod(shape[: -rank - 1]), 1) * math.prod(shape[-rank:])
    d.afford(places * filters * groups * max(math.prod(kernel), math.prod(strides)))
    d.tensor("x", shape)
    d.tensor("weight", (shape[-rank - 1], filters, *kernel), "weight")
    d.optional("bias", (filters * groups,), "bias")


def depthwise(d: Draw, weight: str, later: int = 0, *, any_batch: bool = False) -> Shape:
    """Draw x and the filters of its channels, and give the filters' shape."""
    pinned = d.pins.shapes.get(weight) or d.pins.shapes.get("x")
    rank = len(pinned) - 2 if pinned else d.choice("spatial axes", (1, 2, 2))
    d.require(rank >= 1, f"x and {weight} must have at least 3 axes")
    stride, padding, dilation = geometry(d, rank)
    kernel = kernel_of(d, rank, weight)
    spans = spans_of(kernel, dilation)
    shape = images(d, rank, spans, padding, later=later, any_batch=any_batch)
    filters = shape[-rank - 1] * d.choice("multiplier", (1, 1, 2, 3))
    afford_windows(d, shape, kernel, spans, stride, padding)
    d.tensor("x", shape)
    d.tensor(weight, d.pins.shapes.get(weight, (filters, 1, *kernel)), "weight")
    return d.slots[weight].shape


def morphology(d: Draw) -> None:
    stride, dilation = steps(d, "stride", 2), steps(d, "dilation", 2)
    padding = d.option("padding", ("same", "same", "same", "valid", 1))
    kernel = kernel_of(d, 2)
    spans = spans_of(kernel, dilation)
    shape = images(d, 2, spans, padding)
    afford_windows(d, shape, kernel, spans, stride, padding)
    d.tensor("x", shape)
    d.tensor("weight", (shape[-3], *kernel), "weight")


def patches(d: Draw, name: str) -> tuple[Shape, Shape]:
    """Draw the options of unfold or fold, and give the shape of the images and the kernel."""
    kernels = (2, 1, 3, *uneven(2, 1, 2), *uneven(2, 2, 3), 4, 5) + ((7, (1, 33), 16) if d.regime == "long" else ())
    kernel = per_axis("kernel_size", d.option("kernel_size", kernels, required=True), 2)
    stride = steps(d, "stride", 2)
    padding = any_padding(d, 2) if name == "x" else d.option("padding", paddings(2))  # no fold takes a negative one
    spans = spans_of(kernel, steps(d, "dilation", 2))
    shape = images(d, 2, spans, padding, name=name)
    afford_windows(d, shape, kernel, spans, stride, padding)
    return shape, kernel


@declare()
def conv1d(d: Draw) -> None:
    convolution(d, 1)


@declare()
def conv2d(d: Draw) -> None:
    convolution(d, 2)


@declare()
def conv3d(d: Draw) -> None:
    convolution(d, 3)


@declare()
def conv_transpose1d(d: Draw) -> None:
    transposed_convolution(d, 1)


@declare()
def conv_transpose2d(d: Draw) -> None:
    transposed_convolution(d, 2)


@declare()
def conv_transpose3d(d: Draw) -> None:
    transposed_convolution(d, 3)


@declare()
def depthwise_conv(d: Draw) -> None:
    d.optional("bias", depthwise(d, "weight", any_batch=True)[:1], "bias")


@declare(composite=True)
def separable_conv(d: Draw) -> None:
    channels, _, *kernel = depthwise(d, "depthwise_weight", later=1)
    filters = d.size("pointwise_weight", 0, longest=300, empty=False)
    d.tensor("pointwise_weight", (filters, channels, *[1] * len(kernel)), "weight")
    d.optional("bias", (filters,), "bias")


@declare()
def dilation2d(d: Draw) -> None:
    morphology(d)


@declare()
def erosion2d(d: Draw) -> None:
    morphology(d)


@declare()
def unfold(d: Draw) -> None:
    d.tensor("x", patches(d, "x")[0])


@declare()
def fold(d: Draw) -> None:
    image, kernel = patches(d, "y")
    size = per_axis("output_size", d.option("output_size", [image[-2:]], required=True), 2)
    places = count_windows(size, spans_of(kernel, d.options["dilation"]), d.options["stride"], d.options["padding"])
    d.tensor("x", d.pins.shapes.get("x", (*image[:-3], image[-3] * math.prod(kernel), places)))

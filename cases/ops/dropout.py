"""Dropout and noise."""

from __future__ import annotations

import functools
import math

import numpy as np

from layerdiff.cases.declare.catalogue import Item, Options, Tensors, declare
from layerdiff.cases.declare.chance import Event, Reading, Seen, factor, normal_reading, resolved, seeded, training
from layerdiff.cases.declare.draw import Draw
from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.ops.dropout import mask_shape


def read_mask(by_channel: bool, seen: Seen) -> Reading:
    """An element is kept or dropped by what its output shows; where that shows neither, by its gradient."""
    shape, precision = mask_shape(seen.x.shape, by_channel), seen.precision
    axes = tuple(range(2, seen.x.ndim)) if by_channel else ()
    kept, dropped = seen.result(np.ones(shape)), seen.result(np.zeros(shape))
    blur = 32 * precision.eps * np.abs(dropped) + 4 * precision.tiny
    clear = (np.abs(kept - dropped) > blur) & (np.abs(kept) < precision.largest / 2)
    clear &= (np.abs(seen.x) >= precision.tiny) | (dropped != 0)  # a subnormal may be flushed before it is scaled
    by_output = np.where(np.abs(seen.y - dropped) <= np.abs(seen.y - kept), -1, 1)
    by_output = np.where(np.isinf(seen.y), 1, by_output) * (kept != dropped) * np.isfinite(seen.x)
    by_gradient = np.where(seen.dx != 0, 1, -1 * (np.abs(seen.dy) >= precision.tiny))
    shown, first, second, third = (
        np.sum(votes, axis=axes, keepdims=True) for votes in (clear, by_output * clear, by_gradient, by_output)
    )
    mask = np.select([shown > 0, second != 0], [first, second], third) > 0
    lost = ~mask[shown > 0]
    if not lost.size:
        return Reading(mask)
    value = float(dropped[clear][0])
    source = f"np.isclose(y, {value!r}, {8 * precision.eps}, 0)[x != 0]"
    return Reading(mask, [Event("dropped", seen.options["p"], lost, lost, source)])


def dropped_special_values(tensors: Tensors, options: Options) -> dict[Item, Values]:
    """Selecting makes 0 of a dropped NaN or inf, and multiplying makes NaN."""
    return {0: ~np.isfinite(tensors["x"]) & options["training"]}


def masked(by_channel: bool) -> dict[str, object]:
    return {"chance": functools.partial(read_mask, by_channel), "undefined": dropped_special_values}


def layer(d: Draw, ranks: range, option: str, values: tuple[float, ...], by_default: bool) -> None:
    d.tensor("x", d.shape("x", ranks, any_rank=0 in ranks))
    d.option(option, values)
    training(d, by_default)
    seeded(d)


RATES = (0.1, 0.3, 0.9, 0.02, 0.0, 1.0)


@declare(**masked(by_channel=False))
def dropout(d: Draw) -> None:
    layer(d, range(5), "p", RATES, by_default=True)


@declare(**masked(by_channel=True))
def channel_dropout(d: Draw) -> None:
    layer(d, range(3, 6), "p", RATES, by_default=True)


@declare(**masked(by_channel=False))
def alpha_dropout(d: Draw) -> None:
    layer(d, range(5), "p", RATES, by_default=False)


@declare(**masked(by_channel=True))
def feature_alpha_dropout(d: Draw) -> None:
    layer(d, range(2, 6), "p", RATES, by_default=False)


def read_factors(seen: Seen) -> Reading:
    std = math.sqrt(seen.options["p"] / (1 - seen.options["p"]))
    noise = factor(seen, 1)
    blur = 4 * seen.precision.eps * (1 + np.abs(noise))
    return normal_reading(noise, resolved(seen.x, seen.precision), blur, 1, std, "(y / x)[x != 0]")


@declare(chance=read_factors)
def gaussian_dropout(d: Draw) -> None:
    layer(d, range(5), "p", RATES[:-1], by_default=True)


def read_terms(seen: Seen) -> Reading:
    noise = np.nan_to_num(seen.y - seen.x, nan=0, posinf=0, neginf=0)
    blur = 4 * seen.precision.eps * (np.abs(seen.x) + np.abs(noise))
    counted = 4 * seen.precision.eps * np.abs(seen.x) < seen.options["std"]
    return normal_reading(noise, counted, blur, 0, seen.options["std"], "y - x")


@declare(chance=read_terms)
def gaussian_noise(d: Draw) -> None:
    layer(d, range(5), "std", (0.1, 0.3, 0.01, 0.0, 3.0), by_default=True)

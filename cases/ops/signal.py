"""Short-time Fourier transforms and what is made of them."""

from __future__ import annotations

import math
from random import Random

import numpy as np

from layerdiff import reference
from layerdiff.cases.declare.catalogue import Convention, Item, Options, Tensors, declare, each
from layerdiff.cases.declare.domains import POSITIVE, Domain
from layerdiff.cases.declare.draw import Draw, Shape
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.cases.model.recipes import Recipe, literal
from layerdiff.reference.ops.signal import SILENCE

from .styles import Style, in_a_style

TORCH: Style = {"center": (False,), "pad_mode": ("constant",), "scaling": ("n_fft",), "onesided": (False,)}
SCIPY: Style = {**TORCH, "scaling": "window", "pad_frames": True}
TENSORFLOW: Style = {"center": False, "pad_frames": True, "envelope": False}
KERAS: Style = {"center": (False,)}


def _tapers(random: Random, precision: Precision, shape: Shape) -> Recipe:
    """None is 0 anywhere, so that the inverse exists."""
    triangle = literal(np.minimum(np.arange(1, shape[0] + 1), np.arange(shape[0], 0, -1)) / (shape[0] // 2 + 1))
    return random.choice((TAPER, TAPER, triangle, Recipe("pick", (1,))))


TAPER = Recipe("uniform", (0.1, 1))
WINDOW = {"window": Domain(TAPER, _tapers, POSITIVE.holds)}


def _frames(d: Draw) -> tuple[int, int]:
    """n_fft and the hop."""
    sizes = (400, 512) if d.model else (16, 31, 64, 100) if d.regime in ("simd", "long") else (4, 8, 5, 6, 7, 16)
    n_fft = d.option("n_fft", sizes, required=True)
    hop = d.option("hop_length", (n_fft // 2, n_fft // 3, n_fft, *(1,) * (n_fft < 20))) or n_fft // 4
    d.require(hop >= 1, "hop_length must be positive")
    return n_fft, hop


def _window(d: Draw, n_fft: int, least: int) -> None:
    lengths = [length for length in (n_fft, n_fft, n_fft - 1, n_fft * 3 // 4) if length >= least] or [n_fft]
    d.optional("window", d.pins.shapes.get("window") or (d.choice("the window's length", lengths),), "weight")


def _signal(d: Draw, n_fft: int, hop: int) -> None:
    shape = d.shape("x", (2, 1, 2, 3) if d.narrowing.names is None else (2,), (1025, 1025, 5000), (1,))
    d.require(shape, "x must have an axis")
    length = shape[-1] if "x" in d.pins.shapes else shape[-1] + n_fft - 1
    d.afford(math.prod(shape[:-1]) * (length // hop + 1) * n_fft)
    d.tensor("x", (*shape[:-1], length))


def other_framings(options: Options) -> list[Convention]:
    return [*each("center", False, True), *each("scaling", "none", "n_fft", "window"), *each("pad_frames", True)]


@declare(domains=WINDOW, conventions=lambda options: [*other_framings(options), *each("pad_mode", "constant")])
def stft(d: Draw) -> None:
    in_a_style(d, TORCH, KERAS, SCIPY, TENSORFLOW)
    n_fft, hop = _frames(d)
    _signal(d, n_fft, hop)
    _window(d, n_fft, 1)


@declare(domains=WINDOW, conventions=lambda options: [*other_framings(options), *each("envelope", False)])
def istft(d: Draw) -> None:
    in_a_style(d, TORCH, KERAS, SCIPY, TENSORFLOW)
    n_fft, hop = _frames(d)
    if not (shape := d.pins.shapes.get("x")):
        ranks = (2, 1, 2, 3) if d.narrowing.names is None else (2,)
        *batch, frames = d.shape("x", ranks, (1025, 1025, 300), (1,))
        shape = (*batch, n_fft // 2 + 1, frames + bool(d.options.get("center", True)), 2)
    d.tensor("x", shape, axis=-2)
    # Every element of the result must lie under a window.
    covered = d.options.get("pad_frames") or (d.options.get("center", True) and 2 * hop <= n_fft * 3 // 4)
    _window(d, n_fft, hop if covered else n_fft)


def silent_bins(tensors: Tensors, options: Options, precision: Precision) -> dict[Item, Values]:
    """A magnitude that is 0 but for rounding has any direction, and so has the gradient of its signal."""
    if options["power"] == 2:
        return {}
    energy, _ = reference.spectrogram(**tensors, **{**options, "power": 2, "eps": 0.0, "log": False})
    noise = max((options["n_fft"] * precision.accumulator.eps) ** 2, 2 * SILENCE) * energy.sum(axis=-2, keepdims=True)
    lost = ((energy <= noise) & (options["eps"] <= noise)).any(axis=(-1, -2))
    return {"x": np.broadcast_to(lost[..., None], tensors["x"].shape)}


@declare(
    composite=True,
    unresolved=silent_bins,
    conventions=lambda _: [*each("center", False, True), *each("power", 1.0, 2.0)],
)
def spectrogram(d: Draw) -> None:
    free: Style = {"center": (False,), "power": (1.0,), "eps": (1e-10, 1e-3), "log": (True,)}
    in_a_style(d, free, {"center": False, "power": 1.0, "eps": 1e-7, "log": (True,)})
    if d.options.get("log") and not d.options.get("eps") and "eps" not in d.pins.options and d.narrowing.allows("eps"):
        d.options["eps"] = 1e-10
    d.option("window", ("hamming", "boxcar"))
    _signal(d, *_frames(d))


@declare(conventions=lambda _: each("straight_in", "hertz", "mel"))
def mel_filterbank(d: Draw) -> None:
    shape = d.shape("x", (2, 1, 2, 3), longest=(1025, 1025, 5000), least=(2,))
    d.require(shape, "x must have an axis")
    bands = d.option("n_mels", (1, 3, 80))
    d.option("sample_rate", (16000.0, 22050.0))
    d.option("f_min", (0.0, 20.0))
    d.option("f_max", (4000.0, 1000.0))
    d.option("straight_in", ("hertz", "mel"))
    d.afford(max(math.prod(shape[:-1]), shape[-1]) * bands)
    d.tensor("x", shape)

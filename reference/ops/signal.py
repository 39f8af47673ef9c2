"""Short-time Fourier transforms, as products with the Fourier basis. A last axis of 2 holds a complex number."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from layerdiff.reference.arrays import Array, bare, namespace, scatter_add, unbroadcast
from layerdiff.reference.definition import Result, op, require
from layerdiff.reference.tables import half_turn, table

from .normalization_vectors import at_least

# From n_fft, the number of frequencies and an array to imitate: the transform of the last axis, and its transpose.
Transform: TypeAlias = Callable[[int, int, Array], tuple[Callable[[Array], Array], Callable[[Array], Array]]]
SILENCE = 1e-26  # a smaller share of a frame's energy is the rounding of a 0, where a magnitude has a kink
WINDOWS = {"hann": 0.5, "hamming": 0.54, "boxcar": 1.0}  # a in a - (1 - a) cos(2πt / n)


def basis(n_fft: int, bins: int, like: Array) -> tuple[Array, Array]:
    """The real and imaginary parts of exp(-2πi·t·f / n), for each time t and frequency f. Their zeros are exact."""
    xp = namespace(like)
    steps = xp.arange(n_fft)
    angles = 2 * half_turn(like) * steps / n_fft
    cos = xp.where((4 * steps) % (2 * n_fft) == n_fft, 0, xp.cos(angles))
    sin = xp.where((2 * steps) % n_fft == 0, 0, xp.sin(angles))
    turns = steps[:, None] * xp.arange(bins) % n_fft
    return cos[turns], -sin[turns]


def by_basis(n_fft: int, bins: int, like: Array) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    matrix = namespace(like).stack(basis(n_fft, bins, like), axis=-1).reshape(n_fft, 2 * bins)
    return (
        lambda frames: (frames @ matrix).reshape(*frames.shape[:-1], bins, 2),
        lambda spectra: spectra.reshape(*spectra.shape[:-2], 2 * bins) @ matrix.T,
    )


def _padded(x: Array, before: int, after: int) -> Array:
    xp = namespace(x)
    zeros = [xp.zeros_like(x, shape=(*x.shape[:-1], count)) for count in (before, after)]
    return xp.concatenate([zeros[0], x, zeros[1]], axis=-1)


def _overlap_add(frames: Array, index: Array, length: int) -> Array:
    """The pullback of `x[..., index]`, for an index of two axes."""
    xp = namespace(frames)
    return xp.moveaxis(scatter_add(xp.moveaxis(frames, (-2, -1), (0, 1)), index, length), 0, -1)


class _Framing:
    """The hop, the window over a whole frame, and what the spectrum is divided by."""

    def __init__(
        self, like: Array, n_fft: int, hop_length: int | None, window: Array | None, scaling: str, pad_frames: bool
    ) -> None:
        require(scaling in ("none", "n_fft", "window"), f"scaling must be 'none', 'n_fft' or 'window', not {scaling!r}")
        self.hop = n_fft // 4 if hop_length is None else hop_length
        require(n_fft >= 1 and self.hop >= 1, f"n_fft and hop_length must be positive, not {n_fft} and {self.hop}")
        own = namespace(like).ones_like(like, shape=(n_fft,)) if window is None else window
        require(own.ndim == 1 and 0 < len(own) <= n_fft, f"window must have one axis of 1 to {n_fft} elements")
        self.length, self._by_window = len(own) if pad_frames else n_fft, scaling == "window"
        start = (self.length - len(own)) // 2
        self._own = slice(start, start + len(own))
        self.window = _padded(own, start, self.length - self._own.stop)
        root = bare(namespace(like).sqrt(table(like, n_fft)))
        self.divisor = own.sum() if self._by_window else root if scaling == "n_fft" else 1

    def index(self, frames: int) -> Array:
        xp = namespace(self.window)
        return xp.arange(frames)[:, None] * self.hop + xp.arange(self.length)

    def window_gradient(self, dwindow: Array, ddivisor: Array) -> Array:
        own = unbroadcast(dwindow, self.window.shape)[self._own]
        return own + ddivisor if self._by_window else own


def analyse(
    transform: Transform,
    x: Array,
    n_fft: int,
    hop_length: int | None,
    window: Array | None,
    center: bool,
    pad_mode: str,
    scaling: str,
    onesided: bool,
    pad_frames: bool,
) -> Result:
    """`stft`, with `transform` for each frame."""
    require(x.ndim >= 1, "x must have an axis")
    require(pad_mode in ("reflect", "constant"), f"pad_mode must be 'reflect' or 'constant', not {pad_mode!r}")
    xp, framing, length = namespace(x), _Framing(x, n_fft, hop_length, window, scaling, pad_frames), x.shape[-1]
    margin = framing.length // 2 if center else 0
    require(length + 2 * margin >= framing.length and length, f"x is too short for a frame of {framing.length}")
    require(pad_mode == "constant" or margin < length, f"x is too short to reflect {margin} elements")
    index = framing.index((length + 2 * margin - framing.length) // framing.hop + 1) - margin
    reflected = length - 1 - abs(length - 1 - abs(index))
    index = reflected if pad_mode == "reflect" else xp.where((index >= 0) & (index < length), index, length)
    frames = _padded(x, 0, 1)[..., index]
    forward, backward = transform(n_fft, n_fft // 2 + 1 if onesided else n_fft, x)
    y = forward(_padded(frames * framing.window, 0, n_fft - framing.length)) / framing.divisor

    def pullback(dy: Array) -> tuple[Array, Array]:
        dy = dy.swapaxes(-2, -3) / framing.divisor
        dframes = backward(dy)[..., : framing.length]
        dx = _overlap_add(dframes * framing.window, index, length + 1)[..., :length]
        return dx, framing.window_gradient(dframes * frames, -(dy * y).sum())

    return y.swapaxes(-2, -3), pullback


@op
def stft(
    x: Array,
    n_fft: int,
    hop_length: int | None = None,
    window: Array | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    scaling: str = "none",
    onesided: bool = True,
    pad_frames: bool = False,
) -> Result:
    """The Fourier transform of each windowed frame of x, (..., L), as (..., frequencies, frames, 2).

    Frames are n_fft long and by default n_fft // 4 apart, and a shorter window lies in their middle. With `pad_frames`
    they are as long as the window, and zeros follow them. With `center`, x first gets half a frame at either end.
    The scaling "n_fft" divides by √n_fft, and "window" by the window's sum.
    """
    return analyse(by_basis, x, n_fft, hop_length, window, center, pad_mode, scaling, onesided, pad_frames)


def synthesise(
    transform: Transform,
    x: Array,
    n_fft: int,
    hop_length: int | None,
    window: Array | None,
    center: bool,
    scaling: str,
    envelope: bool,
    pad_frames: bool,
) -> Result:
    """`istft`, with `transform` for each frame."""
    xp, framing, bins = namespace(x), _Framing(x, n_fft, hop_length, window, scaling, pad_frames), n_fft // 2 + 1
    fits = x.ndim >= 3 and x.shape[-3] == bins and x.shape[-2] and x.shape[-1] == 2
    require(fits, f"x must be (..., {bins}, frames, 2) with at least one frame, not {x.shape}")
    forward, backward = transform(n_fft, bins, x)
    mirrored = (2 * xp.arange(bins)) % n_fft != 0  # it stands for its conjugate too; the others are real
    counted = xp.stack([1 + mirrored, 2 * mirrored], axis=-1)
    frames = backward(xp.where(counted > 0, x.swapaxes(-2, -3) * counted, 0))[..., : framing.length] / n_fft
    index = framing.index(x.shape[-2])
    length, margin = framing.hop * (x.shape[-2] - 1) + framing.length, framing.length // 2 if center else 0
    kept = slice(margin, length - margin)
    squares = xp.broadcast_to(framing.window * framing.window, index.shape)
    overlap = _overlap_add(squares, index, length)[kept] if envelope else 1
    unscaled = _overlap_add(frames * framing.window, index, length)[..., kept] / overlap
    y = unscaled * framing.divisor

    def pullback(dy: Array) -> tuple[Array, Array]:
        dtotal = dy * framing.divisor / overlap
        dframes = _padded(dtotal, margin, margin)[..., index]
        dspectra = forward(_padded(dframes * framing.window, 0, n_fft - framing.length)) / n_fft
        dwindow = dframes * frames
        if envelope:
            dwindow = dwindow - 2 * framing.window * _padded(dtotal * unscaled, margin, margin)[..., index]
        return (dspectra * counted).swapaxes(-2, -3), framing.window_gradient(dwindow, (dy * unscaled).sum())

    return y, pullback


@op
def istft(
    x: Array,
    n_fft: int,
    hop_length: int | None = None,
    window: Array | None = None,
    center: bool = True,
    scaling: str = "none",
    envelope: bool = True,
    pad_frames: bool = False,
) -> Result:
    """The inverse of a one-sided `stft`: each frame's inverse transform is windowed, and they overlap and add.

    With `envelope`, the sum is divided by that of the squared windows. There is no answer where that is 0.
    """
    return synthesise(by_basis, x, n_fft, hop_length, window, center, scaling, envelope, pad_frames)


def power_spectrum(
    transform: Transform,
    x: Array,
    n_fft: int,
    hop_length: int | None,
    window: str,
    center: bool,
    power: float,
    eps: float,
    log: bool,
) -> Result:
    """`spectrogram`, with `transform` for each frame."""
    require(window in WINDOWS, f"window must be one of {', '.join(WINDOWS)}, not {window!r}")
    require(power in (1, 2), f"power must be 1 or 2, not {power}")
    require(eps > 0 or not log, "a logarithm needs a positive eps")
    xp, level = namespace(x), WINDOWS[window]
    taper = bare(level - (1 - level) * xp.cos(table(x, xp.arange(n_fft)) * (2 * half_turn(x) / n_fft)))
    z, stft_back = analyse(transform, x, n_fft, hop_length, taper, center, "reflect", "none", True, False)
    energy, floor_back = at_least((z * z).sum(axis=-1), eps)
    size = energy if power == 2 else xp.sqrt(energy)

    def pullback(dy: Array) -> tuple[Array]:
        silent = energy <= SILENCE * energy.sum(axis=-2, keepdims=True)
        denergy = dy * (power / 2) / energy if log else dy if power == 2 else xp.where(silent, 0, dy / (2 * size))
        return stft_back(2 * z * floor_back(denergy)[0][..., None])[:1]

    return xp.log(size) if log else size, pullback


@op
def spectrogram(
    x: Array,
    n_fft: int,
    hop_length: int | None = None,
    window: str = "hann",
    center: bool = True,
    power: float = 2.0,
    eps: float = 0.0,
    log: bool = False,
) -> Result:
    """max(|stft(x)|², eps)^(power / 2) or its logarithm, as (..., frequencies, frames). The window is periodic."""
    return power_spectrum(by_basis, x, n_fft, hop_length, window, center, power, eps, log)


@op
def mel_filterbank(
    x: Array,
    n_mels: int = 20,
    sample_rate: float = 8000.0,
    f_min: float = 125.0,
    f_max: float = 3800.0,
    straight_in: str = "mel",
) -> Result:
    """The last axis of x, whose frequencies run from 0 to half the sample rate, summed under n_mels triangles.

    Their corners are evenly spaced in mel = 1127 log(1 + f / 700) from f_min to f_max, and their peaks are 1. Their
    sides are straight in "mel" or in "hertz".
    """
    require(x.ndim >= 1 and x.shape[-1] >= 2, f"x must have at least two frequencies, but has shape {x.shape}")
    require(n_mels >= 1 and 0 <= f_min < f_max <= sample_rate / 2, "it needs 0 <= f_min < f_max <= sample_rate / 2")
    require(straight_in in ("mel", "hertz"), f"straight_in must be 'mel' or 'hertz', not {straight_in!r}")
    xp, bins = namespace(x), x.shape[-1]
    places = table(x, xp.arange(bins)[:, None]) * (sample_rate / 2) / (bins - 1)
    low, high = (xp.log(1 + table(x, edge) / 700) for edge in (f_min, f_max))  # the factor 1127 cancels
    corners = low + (high - low) * table(x, xp.arange(n_mels + 2)) / (n_mels + 1)
    places, corners = (
        (xp.log(1 + places / 700), corners) if straight_in == "mel" else (places, 700 * (xp.exp(corners) - 1))
    )
    start, peak, end = corners[:-2], corners[1:-1], corners[2:]
    bank = bare(xp.maximum(xp.minimum((places - start) / (peak - start), (end - places) / (end - peak)), 0))
    return x @ bank, lambda dy: (dy @ bank.T,)

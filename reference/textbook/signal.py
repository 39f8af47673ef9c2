"""Fast Fourier transforms, whose turns mix the real and imaginary parts, so that each is accurate only against both."""

from __future__ import annotations

import functools
from collections.abc import Callable

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import standard
from layerdiff.reference.ops import signal


def _turned(z: Array, sign: int) -> Array:
    """z · (1 ± i)."""
    real, imaginary = z[..., 0], z[..., 1]
    return namespace(z).stack([real - sign * imaginary, imaginary + sign * real], axis=-1)


def by_turning(n_fft: int, bins: int, like: Array) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    xp = namespace(like)
    matrix = _turned(xp.stack(signal.basis(n_fft, bins, like), axis=-1), 1).reshape(n_fft, 2 * bins) / 2
    return (
        lambda frames: _turned((frames @ matrix).reshape(*frames.shape[:-1], bins, 2), -1),
        lambda spectra: _turned(spectra, 1).reshape(*spectra.shape[:-2], 2 * bins) @ matrix.T,
    )


standard(signal.stft)(functools.partial(signal.analyse, by_turning))
standard(signal.istft)(functools.partial(signal.synthesise, by_turning))
standard(signal.spectrogram)(functools.partial(signal.power_spectrum, by_turning))

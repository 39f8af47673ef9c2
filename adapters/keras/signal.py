"""Short-time Fourier transforms in Keras."""

from typing import Any

import keras

from ..binding import binding, require
from .layers import layer_dtype


@binding("stft", api="keras.ops.stft", note="frames come before frequencies, and the default window is Hann's")
def stft(
    x: Any,
    window: Any,
    *,
    n_fft: int,
    hop_length: int | None,
    center: bool,
    pad_mode: str,
    scaling: str,
    onesided: bool,
    pad_frames: bool,
) -> Any:
    length = n_fft if window is None else window.shape[0]
    require(keras.ops.dtype(x) in ("float32", "float64"), "it takes float32 and float64")
    require(onesided and scaling == "none", "it is one-sided and not scaled")
    require(pad_mode == "reflect" or not center, "it pads by reflection")
    require(not pad_frames or length == n_fft, "a short window lies in the middle of a frame")
    real, imaginary = keras.ops.stft(x, length, hop_length or n_fft // 4, n_fft, window=window, center=center)
    return keras.ops.swapaxes(keras.ops.stack([real, imaginary], axis=-1), -2, -3)


@binding("istft", api="keras.ops.istft", note="frames come before frequencies, and the default window is Hann's")
def istft(
    x: Any,
    window: Any,
    *,
    n_fft: int,
    hop_length: int | None,
    center: bool,
    scaling: str,
    envelope: bool,
    pad_frames: bool,
) -> Any:
    length = n_fft if window is None else window.shape[0]
    require(keras.ops.dtype(x) in ("float32", "float64"), "no complex dtype has such parts")
    require(scaling == "none", "it is not scaled")
    require(envelope == (window is not None), "it divides by the squared windows if there is a window")
    require(not pad_frames or length == n_fft, "a short window lies in the middle of a frame")
    real, imaginary = keras.ops.unstack(keras.ops.swapaxes(x, -2, -3), axis=-1)
    return keras.ops.istft((real, imaginary), length, hop_length or n_fft // 4, n_fft, window=window, center=center)


@binding(
    "spectrogram",
    api="keras.layers.STFTSpectrogram",
    defaults={"hop_length": "half a frame", "center": False, "power": 1.0, "eps": 1e-7, "log": True},
    note="by default the window is symmetric, and the spectrum is divided by the window's norm",
    precision="float32",  # in which it keeps its Fourier basis by default
)
def spectrogram(
    x: Any, *, n_fft: int, hop_length: int | None, window: str, center: bool, power: float, eps: float, log: bool
) -> Any:
    require(keras.ops.dtype(x) in ("float16", "float32", "float64"), "it takes float16, float32 and float64")
    require(not center and power == 1 and eps == 1e-7, "it gives the magnitude of uncentred frames, with a fixed floor")
    require(x.ndim == 2, "it takes one batch axis")
    layer = keras.layers.STFTSpectrogram(
        mode="log" if log else "magnitude",
        frame_length=n_fft,
        frame_step=hop_length or n_fft // 4,
        fft_length=n_fft,
        window=window,
        periodic=True,
        scaling=None,
        data_format="channels_last",
        dtype=layer_dtype(x),
    )
    return keras.ops.swapaxes(layer(keras.ops.expand_dims(x, -1)), -1, -2)

"""Short-time Fourier transforms and mel filters in TensorFlow."""

from typing import Any

import tensorflow as tf

from ..binding import binding, require


@binding(
    "stft",
    api="tf.signal.stft",
    defaults={"center": False, "pad_frames": True},
    note="the result is complex, frames come before frequencies, and the default window is Hann's",
)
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
    require(x.dtype in (tf.float32, tf.float64), "it takes float32 and float64")
    require(onesided and scaling == "none" and not center, "it is one-sided, and neither scaled nor centred")
    require(pad_frames or length == n_fft, "zeros follow a short frame")
    taper = None if window is None else lambda length, dtype: window
    z = tf.linalg.matrix_transpose(tf.signal.stft(x, length, hop_length or n_fft // 4, n_fft, window_fn=taper))
    return tf.stack([tf.math.real(z), tf.math.imag(z)], axis=-1)


@binding(
    "istft",
    api="tf.signal.inverse_stft",
    defaults={"center": False, "envelope": False, "pad_frames": True},
    note="the input is complex, frames come before frequencies, and the default window is Hann's",
)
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
    require(x.dtype in (tf.float32, tf.float64), "no complex dtype has such parts")
    require(scaling == "none" and not center and not envelope, "it only adds the windowed frames")
    require(pad_frames or length == n_fft, "zeros follow a short frame")
    taper = None if window is None else lambda length, dtype: window
    z = tf.linalg.matrix_transpose(tf.complex(x[..., 0], x[..., 1]))
    return tf.signal.inverse_stft(z, length, hop_length or n_fft // 4, n_fft, window_fn=taper)


@binding("mel_filterbank", api="tf.signal.linear_to_mel_weight_matrix", note="it gives the matrix, (frequencies, mels)")
def mel_filterbank(x: Any, *, n_mels: int, sample_rate: float, f_min: float, f_max: float, straight_in: str) -> Any:
    require(straight_in == "mel", "its triangles are straight in mel")
    require(x.dtype.is_floating, "the dtype must be a float")
    bank = tf.signal.linear_to_mel_weight_matrix(
        num_mel_bins=n_mels,
        num_spectrogram_bins=x.shape[-1],
        sample_rate=sample_rate,
        lower_edge_hertz=f_min,
        upper_edge_hertz=f_max,
        dtype=x.dtype,
    )
    return tf.tensordot(x, bank, 1)

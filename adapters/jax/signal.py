"""Short-time Fourier transforms in jax, which follow SciPy's."""

from typing import Any

import jax
import jax.numpy as jnp

from ..binding import binding, require


@binding(
    "stft",
    api="jax.scipy.signal.stft",
    defaults={"hop_length": "half a frame", "pad_mode": "constant", "scaling": "window", "pad_frames": True},
    note="the result is complex, the default window is Hann's, and by default the last frame is filled with zeros",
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
    require(x.dtype.name not in ("bfloat16", "float16"), "a real FFT takes float32 and float64")
    require(scaling == "window", "it divides by the window's sum")
    require(pad_frames or length == n_fft, "zeros follow a short frame")
    require(x.size > 0, "for empty input it gives that input's shape, as SciPy does")
    _, _, z = jax.scipy.signal.stft(
        x,
        window="boxcar" if window is None else window,
        nperseg=length,
        noverlap=length - (hop_length or n_fft // 4),
        nfft=n_fft,
        return_onesided=onesided,
        boundary=("even" if pad_mode == "reflect" else "zeros") if center else None,
        padded=False,
    )
    return jnp.stack([z.real, z.imag], axis=-1)


@binding(
    "istft",
    api="jax.scipy.signal.istft",
    defaults={"hop_length": "half a frame", "scaling": "window", "pad_frames": True},
    note="the input is complex, and the default window is Hann's",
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
    require(x.dtype.name in ("float32", "float64"), "no complex dtype has such parts")
    require(envelope and scaling == "window", "it divides by the squared windows, and multiplies by the window's sum")
    require(pad_frames or length == n_fft, "zeros follow a short frame")
    _, y = jax.scipy.signal.istft(
        jax.lax.complex(x[..., 0], x[..., 1]),
        window="boxcar" if window is None else window,
        nperseg=length,
        noverlap=length - (hop_length or n_fft // 4),
        nfft=n_fft,
        boundary=center,
    )
    return y

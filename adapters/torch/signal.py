"""Short-time Fourier transforms in torch."""

from typing import Any

import torch

from ..binding import binding, require


@binding("stft", api="torch.stft", note="the result is complex")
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
    require(x.ndim <= 2, "there is at most one batch axis")
    require(scaling != "window", "it does not divide by the window's sum")
    require(not pad_frames or window is None or len(window) == n_fft, "a short window lies in the middle of a frame")
    z = torch.stft(
        x,
        n_fft,
        hop_length=hop_length,
        win_length=None if window is None else window.shape[0],
        window=window,
        center=center,
        pad_mode=pad_mode,
        normalized=scaling == "n_fft",
        onesided=onesided,
        return_complex=True,
    )
    return torch.stack([z.real, z.imag], dim=-1)


@binding("istft", api="torch.istft", note="the input is complex")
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
    require(x.dtype in (torch.float16, torch.float32, torch.float64), "no complex dtype has such parts")
    require(x.ndim <= 4, "there is at most one batch axis")
    require(x.numel() > 0, "the input must not be empty")
    require(envelope and scaling != "window", "it divides by the squared windows, and by nothing else")
    require(not pad_frames or window is None or len(window) == n_fft, "a short window lies in the middle of a frame")
    return torch.istft(
        torch.complex(x[..., 0], x[..., 1]),
        n_fft,
        hop_length=hop_length,
        win_length=None if window is None else window.shape[0],
        window=window,
        center=center,
        normalized=scaling == "n_fft",
    )

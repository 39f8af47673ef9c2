"""The short-time Fourier transform as an ONNX node."""

import math
from typing import Any

from ..binding import binding, require, unbound
from .graph import node, reshaped

unbound("mel_filterbank", api="ai.onnx.MelWeightMatrix", reason="it moves each corner to a whole frequency")


@binding("stft", api="ai.onnx.STFT", defaults={"center": False}, note="the frames come before the frequencies")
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
    require(scaling == "none", "there is no scaling")
    require(window is None or window.shape == (n_fft,), "the window is as long as a frame")
    margin, hop = n_fft // 2 if center else 0, hop_length or n_fft // 4
    signal = reshaped(x, (math.prod(x.shape[:-1]), x.shape[-1], 1))
    padded = node("Pad", signal, [margin, margin], None, [1], mode=pad_mode) if margin else signal
    y = node("Transpose", node("STFT", padded, hop, window, n_fft, onesided=onesided), perm=(0, 2, 1, 3))
    frames = (x.shape[-1] + 2 * margin - n_fft) // hop + 1
    return reshaped(y, (*x.shape[:-1], n_fft // 2 + 1 if onesided else n_fft, frames, 2))

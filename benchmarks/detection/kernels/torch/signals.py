"""Fourier transforms, resampling, distances and residuals in torch."""

import torch

from detection.kernel import planted
from detection.kernels.torch.common import widen


@planted(
    "torch",
    "stft",
    conjugate="the imaginary part has the other sign",
    edge_padding="the signal is padded with its end values, and not reflected",
    window_at_start="a short window lies at the start of its frame",
)
def stft_by_fft(fault):
    def stft(x, n_fft, hop_length=None, window=None, center=True):
        signal, window = widen(x, window)
        if center:
            mode = "replicate" if fault == "edge_padding" else "reflect"
            signal = torch.nn.functional.pad(signal[:, None], (n_fft // 2,) * 2, mode)[:, 0]
        frames = signal.unfold(-1, n_fft, hop_length or n_fft // 4)
        if window is not None:
            before = 0 if fault == "window_at_start" else (n_fft - len(window)) // 2
            frames = frames * torch.nn.functional.pad(window, (before, n_fft - len(window) - before))
        if not len(x):  # which MKL refuses
            return frames[..., : n_fft // 2 + 1, None].expand(-1, -1, -1, 2).transpose(1, 2).to(x.dtype).clone()
        z = torch.fft.rfft(frames).mT
        return torch.stack([z.real, -z.imag if fault == "conjugate" else z.imag], -1).to(x.dtype)

    return stft


@planted(
    "torch",
    "resize_bilinear",
    no_half_pixel="positions are scaled without the shift of half an element",
    narrow_positions="positions are computed in the input's dtype",
)
def resize_bilinear_separable(fault):
    def resize_bilinear(x, size):
        y = widen(x)
        for axis, count in zip((-2, -1), (size, size) if isinstance(size, int) else size, strict=True):
            length, shift = x.shape[axis], 0 if fault == "no_half_pixel" else 0.5
            places = torch.arange(count).to(x.dtype if fault == "narrow_positions" else y.dtype)
            places = ((places + shift) * (length / count) - shift).to(y.dtype).clamp(0, length - 1)
            low = places.long()
            share, lines = places - low, y.movedim(axis, -1)
            y = (lines[..., low] * (1 - share) + lines[..., (low + 1).clamp(max=length - 1)] * share).movedim(-1, axis)
        return y.to(x.dtype)

    return resize_bilinear


@planted(
    "torch",
    "cosine_similarity",
    constant_norm="the second vector's norm is taken for a constant",
    narrow_norms="the squares are taken in the input's dtype, and overflow float16",
)
def cosine_by_norms(fault):
    def cosine_similarity(x, x2, dim=1, eps=1e-8):
        def norm(v, narrow):
            squares = widen(narrow * narrow).expand_as(v) if fault == "narrow_norms" else v * v
            return squares.sum(dim, keepdim=True).clamp(min=eps * eps).sqrt()

        a, b = torch.broadcast_tensors(*widen(x, x2))
        second = norm(b, x2).detach() if fault == "constant_norm" else norm(b, x2)
        return (a / norm(a, x) * (b / second)).sum(dim).to(x.dtype)

    return cosine_similarity


@planted("torch", "add", averaged="the gradient of a broadcast term is averaged, and not summed")
def add_broadcasting(fault):
    class Add(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, other):
            ctx.shapes = x.shape, other.shape
            return torch.add(*widen(x, other)).to(x.dtype)

        @staticmethod
        def backward(ctx, dy):
            sums = [widen(dy).sum_to_size(shape) for shape in ctx.shapes]
            shares = [own.numel() / max(dy.numel(), 1) if fault == "averaged" else 1 for own in sums]
            return tuple((own * share).to(dy.dtype) for own, share in zip(sums, shares, strict=True))

    return lambda x, other: Add.apply(x, other)

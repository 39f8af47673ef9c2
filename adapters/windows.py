"""The arithmetic of sliding windows, for bindings that must say our padding in another framework's terms."""

from __future__ import annotations

from collections.abc import Sequence

Size = int | tuple[int, ...]
Padding = tuple[tuple[int, int], ...]  # before and after, for each spatial axis


def sizes(size: Size, rank: int) -> tuple[int, ...]:
    """A size for each spatial axis."""
    return (size,) * rank if isinstance(size, int) else tuple(size)


def pair(size: Size) -> tuple[int, ...]:
    return sizes(size, 2)


def pool_padding(lengths: Sequence[int], kernel: Size, stride: Size, padding: Size, ceil_mode: bool) -> Padding:
    """Explicit padding that gives the same windows: ceil mode's overhang is more padding at the end."""
    pads = []
    for length, k, s, p in zip(
        lengths, *(sizes(size, len(lengths)) for size in (kernel, stride, padding)), strict=True
    ):
        room = length + 2 * p - k
        overhang = -room % s if ceil_mode else 0
        starts_inside = room + overhang < length + p  # a window that would start in the padding is dropped
        pads.append((p, p + overhang if starts_inside else p))
    return tuple(pads)


def padding_name(lengths: Sequence[int], kernel: Size, stride: Size, pads: Padding) -> str | None:
    """VALID or SAME if that gives exactly the windows that `pads` does, else None."""
    valid = same = True
    for length, k, s, (before, after) in zip(
        lengths, sizes(kernel, len(pads)), sizes(stride, len(pads)), pads, strict=True
    ):
        windows = (length + before + after - k) // s + 1
        valid &= before == 0 and windows == (length - k) // s + 1
        same &= windows == -(-length // s) and before == max((windows - 1) * s + k - length, 0) // 2
    return "VALID" if valid else "SAME" if same else None

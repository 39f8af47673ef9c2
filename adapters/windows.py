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


def crops_input(padding: Size | str) -> bool:
    """Whether the padding is negative on some axis."""
    return not isinstance(padding, str) and min(sizes(padding, 1)) < 0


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


def window_spans(kernel: Sequence[int], dilation: Size) -> tuple[int, ...]:
    """How many elements a dilated window covers along each axis."""
    return tuple(d * (k - 1) + 1 for k, d in zip(kernel, sizes(dilation, len(kernel)), strict=True))


def conv_padding(lengths: Sequence[int], spans: Sequence[int], stride: Size, padding: Size | str) -> Padding:
    """A convolution's padding, made explicit."""
    if not isinstance(padding, str):
        return tuple((p, p) for p in sizes(padding, len(spans)))
    axes = zip(lengths, spans, sizes(stride, len(spans)), strict=True)
    totals = [max((n - 1) // s * s + span - n, 0) if padding == "same" else 0 for n, span, s in axes]
    return tuple((total // 2, total - total // 2) for total in totals)


def conv_padding_name(lengths: Sequence[int], spans: tuple[int, ...], stride: Size, padding: Size | str) -> str | None:
    """VALID or SAME if that is, or amounts to, a convolution's padding; else None."""
    if isinstance(padding, str):
        return padding.upper()
    return padding_name(lengths, spans, stride, conv_padding(lengths, spans, stride, padding))


def output_crops(spans: Sequence[int], stride: Size, padding: Size | str, output_padding: Size) -> Padding:
    """What a transposed convolution cuts from each end of its full output. A negative amount is added."""
    rank = len(spans)
    if isinstance(padding, str):
        excess = [span - s for span, s in zip(spans, sizes(stride, rank), strict=True)]
        return tuple((max(total, 0) // 2, total - max(total, 0) // 2) for total in excess)
    return tuple((p, p - extra) for p, extra in zip(sizes(padding, rank), sizes(output_padding, rank), strict=True))


def output_lengths(lengths: Sequence[int], spans: Sequence[int], stride: Size, crops: Padding) -> tuple[int, ...]:
    """The spatial shape of a transposed convolution's output."""
    axes = zip(lengths, spans, sizes(stride, len(spans)), crops, strict=True)
    return tuple((n - 1) * s + span - before - after for n, span, s, (before, after) in axes)


def transposed_padding(
    kernel: Sequence[int], stride: Size, padding: Size | str, output_padding: Size, dilation: Size
) -> Padding | str:
    """A transposed convolution's crops, as the padding of its input once the stride has spread that out."""
    if isinstance(padding, str):
        return padding.upper()
    spans = window_spans(kernel, dilation)
    crops = output_crops(spans, stride, padding, output_padding)
    return tuple((span - 1 - before, span - 1 - after) for span, (before, after) in zip(spans, crops, strict=True))


def pad_widths(pad: Sequence[int], rank: int) -> Padding:
    """Our `pad`, which starts at the last axis, as a pair for every axis in order."""
    return ((0, 0),) * (rank - len(pad) // 2) + tuple(zip(pad[::2], pad[1::2], strict=True))[::-1]


def wraps_once(widths: Padding, shape: Sequence[int]) -> bool:
    """Whether what negative widths leave of each axis is at least as long as its other width."""
    return widths_fit(widths, [n + min(*pair, 0) for pair, n in zip(widths, shape, strict=True)], spare=0)


def widths_fit(widths: Padding, shape: Sequence[int], spare: int) -> bool:
    """Whether each padded axis is longer than its widths by `spare` or more."""
    return all(max(pair) + spare <= length for pair, length in zip(widths, shape, strict=True) if any(pair))


def norm_axes(normalized_shape: Sequence[int] | None, axes: Size | None) -> tuple[int, ...]:
    """The axes that a layer norm spans."""
    return tuple(range(-len(normalized_shape or (1,)), 0)) if axes is None else sizes(axes, 1)


def decoding_steps(positions: int) -> Padding:
    """Where each step begins and ends: a prompt in two chunks, and then two single positions."""
    ends = sorted({end for end in (positions // 3, positions - 2, positions - 1, positions) if end > 0})
    return tuple(zip((0, *ends), ends, strict=False))


def packed_offsets(batch: int, positions: int, starts: Sequence[int] | None) -> tuple[int, ...]:
    """Where each sequence begins once the rows of a batch lie end to end, and where the last one ends."""
    own = (0, *(start for start in starts or () if 0 < start < positions))
    return *(row * positions + start for row in range(batch) for start in own), batch * positions

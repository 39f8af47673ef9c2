"""The sizes that models use. They take a kernel's fast paths, which no small or odd shape does.

Each op has a fixed list, so that a default check meets every one of them whatever its seed.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import Shape, Size

WIDTH = "model widths"
HEAD = "head sizes"
TILES = "whole tiles"
CHANNELS = "channels and images"
VOCABULARY = "vocabularies"
ROWS = "over 65,535 rows"  # the most that a launch grid has along its later axes
ELEMENTS = "over 2^20 elements"
HEAVY = (ROWS, ELEMENTS)
GIVEN = "the given size"  # of a user's own tensors or shapes

WIDTHS = (
    4096, 768, 1024, 4097, 8192, 2048, 512, 5120, 1023, 256, 3072, 1280, 8193, 1536, 384, 2560, 769, 6144, 128, 640,
    2049, 7168, 3584, 896, 4095, 320, 192, 64, 1025, 448, 576, 704, 832, 960,
)  # fmt: skip
HEADS = (64, 128, 80, 256, 32, 96, 16, 192, 48, 160)
VOCABULARIES = (128_256, 32_000, 50_257, 65_536)
MANY = 65_600
MATRICES = ((128, 128, 128), (256, 256, 256), (64, 64, 64), (256, 128, 64), (128, 512, 128), (32, 32, 32), (16, 16, 16))


def sizes_of(op: Op) -> list[Size]:
    """One of each kind comes first, and then the others in the order of their use."""
    op = op.links[0] if op.links else op
    sizes = list(_rows() if op.outline else _BY_OP.get(op.name, _BY_FAMILY.get(op.family, _rows))())
    if op.outline or not op.certified:  # its cost may grow with the square of the rows
        sizes = [size for size in sizes if size.kind != ROWS]
    kinds = dict.fromkeys(size.kind for size in sizes)
    turns = itertools.zip_longest(*([size for size in sizes if size.kind == kind] for kind in kinds))
    return [size for turn in turns for size in turn if size]


def _batches(width: int, turn: int) -> Shape:
    """The leading axes. Wide rows get few, so that each of these cases stays cheap."""
    pool = ((4,), (2, 3), (16,), (3,), (2, 8), (32,)) if width <= 512 else ((4,), (3,), (2, 2), (2,))
    return pool[turn % len(pool)]


def _rows(more: Shape = (8, 8)) -> Iterator[Size]:
    """For an op that works along its last axis, or on each element."""
    yield from (Size(WIDTH, (*_batches(width, turn), width), more) for turn, width in enumerate(WIDTHS))
    yield Size(ELEMENTS, (1040, 1024), (2, 2))
    yield Size(ROWS, (MANY, 4), (2, 2))
    yield from (Size(TILES, (side, side), more) for side in (128, 64))


def _logits() -> Iterator[Size]:
    """Flat, since a loss has its classes on the second axis."""
    yield from (replace(size, shape=size.shape[-2:]) for size in _rows())
    yield from (Size(VOCABULARY, (2, words)) for words in VOCABULARIES)


def _products() -> Iterator[Size]:
    yield from (size for size in _rows((4, 4)) if size.kind != TILES)
    yield from (Size(TILES, (rows, inner), (columns, 16), free=True) for rows, inner, columns in MATRICES)
    yield from (Size(WIDTH, (4, 8), (width, 4)) for width in WIDTHS[:8])
    yield from (Size(VOCABULARY, (2, 2), (words, 2), free=True) for words in VOCABULARIES[:2])


def _tables() -> Iterator[Size]:
    """The indices, and then the rows and width of what they index."""
    yield from (Size(WIDTH, (2, 3), (5, width, 2), free=True) for width in WIDTHS)
    yield Size(ELEMENTS, (1040, 1), (16, 1024, 2), free=True)
    yield Size(ROWS, (MANY, 1), (16, 4, 2), free=True)
    yield from (Size(VOCABULARY, (4, 16), (words, 2, 2), free=True) for words in VOCABULARIES)


def _labels() -> Iterator[Size]:
    yield from (Size(VOCABULARY, (3,), (words,), free=True) for words in VOCABULARIES)
    yield Size(ELEMENTS, (1040,), (1024,))
    yield Size(ROWS, (MANY,), (4,))


def _attention() -> Iterator[Size]:
    """The query, and then the number of keys and the width of the values."""
    whole, broken = (128, 64, 128, 64), (129, 100, 77, 65)
    for turn, head in enumerate(HEADS):
        for length in (whole[turn % 4], broken[turn % 4]):
            yield Size(HEAD, (1, 1 + (length * head < 4000), length, head), (length, head), free=True)
    yield Size(HEAD, (1, 1, 256, 64), (256, 64), free=True)
    yield Size(HEAD, (1, 1, 1, 64), (1024, 64), free=True)  # one step of decoding
    yield Size(ELEMENTS, (260, 1, 64, 64), (2, 64), free=True)
    yield Size(ROWS, (MANY // 2, 2, 2, 2), (2, 2), free=True)


def _attention_layers() -> Iterator[Size]:
    """The last axis is that of one head."""
    for head, length in ((64, 32), (32, 33), (128, 16), (16, 64)):
        yield Size(HEAD, (1, length, head), (length, 64), free=True)


def _recurrent() -> Iterator[Size]:
    """The input, and then the width of the state."""
    for features, hidden in ((64, 64), (128, 128), (256, 32), (32, 256), (1024, 16), (65, 65)):
        yield Size(WIDTH, (2, 2, features), (hidden,), free=True)
    yield Size(ELEMENTS, (520, 2, 1024), (2,), free=True)
    yield Size(ROWS, (MANY, 1, 2), (1,), free=True)


def _images() -> Iterator[Size]:
    """The input, and then the number of filters."""
    for channels, side, filters in (
        (64, 8, 64), (128, 7, 128), (3, 64, 16), (256, 4, 64), (32, 16, 32), (16, 32, 16), (512, 2, 16), (65, 8, 65),
        (1, 224, 2), (1024, 2, 8), (96, 7, 32), (2, 128, 2),
    ):  # fmt: skip
        yield Size(CHANNELS, (1 + (channels * side * side < 5000), channels, side, side), (filters, 4, 4), True, True)
    yield Size(ELEMENTS, (130, 8, 32, 32), (2, 2, 2), free=True, image=True)
    yield Size(ROWS, (MANY, 1, 2, 2), (1, 1, 1), free=True, image=True)


def _channel_norms() -> Iterator[Size]:
    yield from _images()
    yield from (Size(WIDTH, (8, width)) for width in WIDTHS[:12])


def _heads() -> Iterator[Size]:
    """Queries or keys."""
    yield from (Size(HEAD, (1, 2, (33, 64)[turn % 2], head), free=True) for turn, head in enumerate(HEADS))
    yield Size(HEAD, (1, 1, 4200, 16), free=True)  # more positions than 16 bits can count
    yield Size(ELEMENTS, (260, 1, 64, 64), free=True)
    yield Size(ROWS, (MANY // 2, 2, 2, 2), free=True)


def _sequences() -> Iterator[Size]:
    """Channels over time, and then the number of filters."""
    for channels, steps in ((1536, 16), (64, 257), (4096, 1), (768, 64), (4, 4100)):
        yield Size(CHANNELS, (1, channels, steps), (4,), free=True)
    yield Size(ELEMENTS, (130, 64, 128), (2,), free=True)
    yield Size(ROWS, (MANY, 1, 2), (1,), free=True)


def _experts() -> Iterator[Size]:
    yield from (Size(WIDTH, (16, experts), free=True) for experts in (8, 64, 128, 256, 60, 160, 384))
    yield Size(ROWS, (MANY, 4), free=True)


def _sounds() -> Iterator[Size]:
    """The last axis counts samples, frames or frequencies."""
    yield from (Size(WIDTH, (2, length), free=True) for length in (257, 201, 33))


_BY_FAMILY = {
    "signal": _sounds,
    "softmax": _logits,
    "loss": _logits,
    "linear": _products,
    "attention": _attention_layers,
    "recurrent": _recurrent,
    **dict.fromkeys(("convolution", "pooling", "padding", "resampling"), _images),
}
_BY_OP = {
    "causal_conv1d": _sequences,
    "conv_tbc": lambda: iter([Size(CHANNELS, (32, 2, width), (width,), free=True) for width in (64, 256)]),
    "top_k_routing": _experts,
    **dict.fromkeys(("apply_rotary", "rotary_embedding"), _heads),
    "scaled_dot_product_attention": _attention,
    "linear_cross_entropy": _products,
    "conv_lstm": lambda: iter([Size(CHANNELS, (1, 2, 32, 4, 4), (16,), free=True)]),
    **dict.fromkeys(("bias_add", "scale"), _rows),
    **dict.fromkeys(("embedding", "embedding_bag"), _tables),
    **dict.fromkeys(("one_hot", "multi_hot"), _labels),
    **dict.fromkeys(("batch_norm", "group_norm"), _channel_norms),
    **dict.fromkeys(("instance_norm", "local_response_norm", "channel_dropout", "feature_alpha_dropout"), _images),
}

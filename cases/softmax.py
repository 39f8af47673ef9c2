"""Softmaxes."""

from __future__ import annotations

from .catalogue import declare, each
from .draw import Draw


def along_an_axis(d: Draw) -> None:
    shape = d.shape("x", range(1, 5))
    rank = len(shape)
    longest = max(range(rank), key=shape.__getitem__, default=0)
    d.tensor("x", shape, axis=d.option("dim", (longest, *range(rank), longest - rank, *range(-rank, -1))))


@declare(logits=("x",), conventions=lambda _: each("dim", 0, 1))
def softmax(d: Draw) -> None:
    along_an_axis(d)


@declare(logits=("x",), conventions=lambda _: each("dim", 0, 1))
def log_softmax(d: Draw) -> None:
    along_an_axis(d)

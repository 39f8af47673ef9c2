"""Which of a model's calls are ops of the catalogue, however they are spelt."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ....models.op_call import Arranged, OpCall
from . import activation, attention, convolution, indexing, linear, loss, normalization, pooling, recurrent, resampling
from .readers import Moved, Spelt, reader_of

__all__ = [
    "activation",
    "attention",
    "convolution",
    "indexing",
    "linear",
    "loss",
    "normalization",
    "pooling",
    "recurrent",
    "resampling",
    "spelled",
]

_FLOATS = (torch.float64, torch.float32, torch.bfloat16, torch.float16)
_EXACT = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)
_OF_INDICES = ("embedding", "embedding_bag", "one_hot")


def spelled(
    function: Any,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    number: Callable[[Any], int],
    results: Sequence[int],
) -> OpCall | None:
    """The op that a finished call certainly was, if any. A call that drew random numbers is none.

    `number` gives the value that a tensor argument had before the call. `results` are the values of the tensors that it
    returned, and then of any other arguments that it wrote to.
    """
    try:
        reader = reader_of(function)
        spelling = reader(arguments, keywords) if reader else None
        return _numbered(spelling, number, results) if spelling else None
    except Exception:  # an overload that no reader knows, such as one with out=, must not stop the model
        return None


def _numbered(spelling: Spelt, number: Callable[[Any], int], results: Sequence[int]) -> OpCall | None:
    given = {name: x if isinstance(x, Moved) else Moved(x) for name, x in spelling.tensors.items()}
    given = {name: moved for name, moved in given.items() if moved.source is not None}
    first, *_ = tensors = [moved.source for moved in given.values()]
    if not all(x.layout is torch.strided and not x.is_nested and x.dtype in _FLOATS + _EXACT for x in tensors):
        return None
    if first.dtype not in _FLOATS and spelling.op not in _OF_INDICES:
        return None
    kind = first.device.type
    return OpCall(
        spelling.op,
        spelling.api,
        {
            name: Arranged(number(moved.source), moved.arrange, None if moved.plus is None else number(moved.plus))
            for name, moved in given.items()
        },
        tuple(
            Arranged(results[moved.source], moved.arrange) if moved and moved.source < len(results) else None
            for moved in spelling.outputs
        ),
        {name: _plain(option) for name, option in spelling.options.items()},
        spelling.trade,
        str(torch.get_autocast_dtype(kind)).removeprefix("torch.") if torch.is_autocast_enabled(kind) else "",
    )


def _plain(option: Any) -> Any:
    if isinstance(option, torch.Tensor | np.ndarray | np.generic):
        option = option.tolist()
    if isinstance(option, list | tuple):
        return tuple(map(_plain, option))
    if option is None or isinstance(option, bool | int | float | str):
        return option
    raise TypeError(f"an option cannot be a {type(option).__name__}")

"""Which of a model's calls are ops of the catalogue, however they are spelt."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...models.op_call import OpCall


def spelled(
    function: Any,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    number: Callable[[Any], int],
    results: Sequence[int],
) -> OpCall | None:
    """`number` gives a tensor argument's value, and `results` are those of the tensors that the call returned."""
    return None

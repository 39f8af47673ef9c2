"""A user's function as a list of steps on NumPy arrays, forward and backward, so that the judge can add noise to each.

An adapter records it in the case's own dtypes, which settles its constants and the dtypes of its results. The steps
then compute in float64, whatever casts the function has.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy.typing as npt

from .call import Type

STEP_WORK = 1_000  # what a step costs beside its elements


class Kind(Enum):
    """How a step may err."""

    EXACT = auto()  # it moves or selects values
    WRITE = auto()  # it copies into its first operand
    KINK = auto()  # exact, but for each element it takes one branch or another
    RANK = auto()  # exact, but it picks among elements, which may be tied
    ROUNDED = auto()
    ADD = auto()  # rounded, and a kernel may fold it into the sum of a matrix product
    LIBRARY = auto()  # not correctly rounded
    NEAR_ONE = auto()  # a library function with a standard formula that subtracts from 1, as expm1 has
    REDUCE = auto()  # a sum of its operand over `axes`
    PRODUCT = auto()  # a matrix product of its two operands
    SUM = auto()  # any other sum of its float operands, or of products of them


class NotModelled(Exception):
    """The function has a step whose rounding cannot be modelled. The message names it."""


@dataclass(frozen=True)
class Step:
    """Values are known by their numbers."""

    name: str
    kind: Kind
    run: Callable[..., Sequence[npt.NDArray[Any]]]
    operands: tuple[int, ...]
    results: tuple[int, ...]
    varies: bool  # whether it depends on a float input. If not, it only works out a constant.
    axes: tuple[int, ...] = ()
    terms: int = 0  # of a SUM, if they cannot be counted by running it on ones


@dataclass
class RecordedProgram:
    types: list[Type] = field(default_factory=list)  # of each value, as the framework had it
    steps: list[Step] = field(default_factory=list)
    constants: dict[int, npt.NDArray[Any]] = field(default_factory=dict)
    inputs: dict[str, int] = field(default_factory=dict)
    outputs: list[int] = field(default_factory=list)
    cotangents: dict[int, int] = field(default_factory=dict)  # by the position of their output
    gradients: dict[str, int] = field(default_factory=dict)
    by_values: bool = False  # whether Python has read a tensor, so that other values may take other steps

    def value(self, dtype: str, shape: Sequence[int]) -> int:
        self.types.append(Type(dtype, tuple(shape)))
        return len(self.types) - 1

    def shape(self, value: int) -> tuple[int, ...]:
        return tuple(length or 0 for length in self.types[value].shape or ())

    @property
    def results(self) -> Mapping[int | str, int]:
        return {**dict(enumerate(self.outputs)), **self.gradients}  # type: ignore[dict-item]

    @property
    def peak(self) -> int:
        """The elements of its largest value."""
        return max(math.prod(self.shape(value)) for value in range(len(self.types)))

    @property
    def work(self) -> int:
        """About how many elements it computes."""
        sizes = (math.prod(self.shape(step.results[0])) * (step.kind is not Kind.EXACT) for step in self.steps)
        read = (math.prod(self.shape(value)) for value in self.inputs.values())
        return sum(sizes) + sum(read) + STEP_WORK * len(self.steps)

    def prune(self) -> None:
        """Drop the steps that no result needs. A write may reach any value, and Python may read any."""
        if self.by_values or any(step.kind is Kind.WRITE for step in self.steps):
            return
        needed, kept = set(self.results.values()), []
        for step in reversed(self.steps):
            if needed.intersection(step.results):
                needed.update(step.operands)
                kept.append(step)
        self.steps = kept[::-1]

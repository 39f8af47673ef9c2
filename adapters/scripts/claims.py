"""What a bug-report script asserts, whatever its language."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ..call import Call, Observation

Index = tuple[int, ...]


class Assertion(Enum):
    ELEMENT = auto()  # one element, or a total of tied ones, is within its bound
    DERIVATIVE = auto()  # there is one
    NO_ERROR = auto()
    DTYPE = auto()
    FLOATS = auto()  # the result has any float dtype
    SHAPE = auto()
    PLACE = auto()
    INPUTS_KEPT = auto()
    REPEATS = auto()
    RATE = auto()
    FRESH_DRAWS = auto()
    INFERABLE = auto()
    INFERRED_TYPE = auto()
    NOT_INFERABLE = auto()
    STRONG_TYPE = auto()
    ONE_TRACE = auto()
    TWIN_WORKS = auto()
    TWIN_DTYPE = auto()
    TWIN_VALUE = auto()


@dataclass(frozen=True)
class ElementClaim:
    """That an element, or the total of tied ones, is within `allowed` of the right answers from `low` to `high`."""

    indices: tuple[Index, ...]
    want: float
    low: float
    high: float
    allowed: float | None  # None if any finite number will do
    reason: str


@dataclass(frozen=True)
class RateClaim:
    """That an event's share of the draws is within `allowed` of its probability."""

    name: str
    source: str  # in NumPy, from the arrays x and y
    want: float
    allowed: float


@dataclass(frozen=True)
class ScriptRequest:
    """All that an adapter's own `script_writer` gets."""

    adapter: str
    device: str
    comments: Sequence[str]
    call: Call
    observation: Observation
    reference: Callable[[Call], Observation]  # the forward pass of one link of a chain
    random: bool
    writable: Sequence[str]  # the tensors that the op may write to
    assertion: Assertion
    item: int | str  # an output by its position, or a gradient by its tensor's name
    shape: tuple[int, ...]  # that the item should have
    want: str = ""  # a dtype, where the assertion is about one
    element: ElementClaim | None = None
    rate: RateClaim | None = None

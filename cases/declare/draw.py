"""The language of op declarations: named choices that make a signature.

A declaration runs in two ways. When generating, Hypothesis makes each choice. When shrinking, earlier choices are
replayed with one of them made smaller, so that a shrunk case is valid by the same rules as a drawn one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

T = TypeVar("T")
Shape: TypeAlias = tuple[int, ...]
Choices: TypeAlias = Mapping[str, int | Shape]
Regime: TypeAlias = Literal[
    "small", "simd", "long", "empty", "mixed", "integer", "autocast", "jvp", "second_order", "high_rank", "model",
]  # fmt: skip
Role: TypeAlias = Literal[
    "data",  # what the layer works on
    "target",  # like data, but of the parameters' dtype when dtypes are mixed
    "weight",
    "bias",
    "mean",
    "variance",
    "share",  # a positive weight of a loss
    "index",
    "keep",  # a boolean mask
    "penalty",  # an additive mask
]

SMALL = (2, 1, 3, 4, 5)
SIMD = (8, 7, 9, 13, 16, 17, 31, 32, 33, 47, 63, 64, 65, 67, 100, 127, 128, 129, 131, 200)
LONG = (257, 300, 513, 1000, 1025, 2100, 4099, 5000, 12000, 70000)
HIGH_RANKS = (5, 6, 7, 8)
MAX_WORK = 220_000  # elements in the largest array that a long case needs
MODEL_WORK = 4_500_000  # and one of a model's size
SHORT_WORK = 40_000  # and any other case
LINEAR = 5000  # an axis that may be this long costs only in proportion to its length


class Discard(Exception):
    """These choices make no valid signature, or one too costly to judge."""


@dataclass(frozen=True)
class Slot:
    """A tensor before it has values."""

    name: str
    shape: Shape
    role: Role
    choices: int = 0  # for indices: they run from 0 to one less than this
    special: int | None = None  # for indices: one with a meaning of its own, to be drawn often
    axis: int = -1  # the axis along which the op reduces
    dtype: str = ""  # if it does not follow the case's


@dataclass(frozen=True)
class Size:
    """One of the sizes that models use."""

    kind: str
    shape: Shape  # of the first tensor
    more: Shape = ()  # the lengths that the other tensors add, in the order in which they are declared
    free: bool = False  # whether it was chosen for this op, and so may pass the limits on its axes
    image: bool = False  # whether the axes are a batch, channels and space, or else rows and a width

    def fitted(self, ranks: Sequence[int]) -> Shape:
        """The shape in one of these ranks, the first of which is the usual one."""
        shape, usual = self.shape, self.image and ranks[0] == max(ranks)
        rank = ranks[0] if usual else min(ranks, key=lambda rank: (rank < len(shape), abs(rank - len(shape))))
        if rank >= len(shape):
            kept = 2 if self.image else 1
            return (*shape[:kept], *[1] * (rank - len(shape)), *shape[kept:])
        if self.image:
            return (*shape[: rank - 1], math.prod(shape[rank - 1 :]))
        return (math.prod(shape[: len(shape) - rank + 1]), *shape[len(shape) - rank + 1 :])


@dataclass(frozen=True)
class Narrowing:
    """What a user's kernel supports. The default supports everything."""

    names: Collection[str] | None = None  # the optional tensors and options that may be drawn
    present: Collection[str] = ()  # optional tensors that are never None
    options: Mapping[str, Any] = field(default_factory=dict)  # name -> a list or strategy of values
    shapes: Any = None  # a list or strategy of {tensor: shape}
    unbatched: bool = True
    gradients: Collection[str] | None = None  # the tensors whose gradients may be asked for
    contiguous: bool = False

    @property
    def pinned(self) -> dict[str, Any]:
        """The options that have one value."""
        return {k: v[0] for k, v in self.options.items() if isinstance(v, list) and len(v) == 1}

    def allows(self, name: str) -> bool:
        return self.names is None or name in self.names


@dataclass(frozen=True)
class Pins:
    """The values that one signature took from a narrowing's lists and strategies."""

    options: Mapping[str, Any] = field(default_factory=dict)
    shapes: Mapping[str, Shape] = field(default_factory=dict)


class Draw:
    """Every choice has a name, and is recorded as an integer or a shape of which smaller means simpler."""

    def __init__(
        self,
        defaults: Mapping[str, Any],
        regime: Regime,
        narrowing: Narrowing,
        pins: Pins,
        pick: Callable[[str, int], int],
        replay: Choices,
        longest: int = LONG[-1],
        model: Size | None = None,
    ) -> None:
        self.longest, self.model, self._more = longest, model, iter(model.more if model else ())
        self.regime, self.narrowing, self.pins = regime, narrowing, pins
        self._defaults, self.pick, self.replay = defaults, pick, replay
        self._sizes_until_special, self.length_taken = -1, False
        self.choices: dict[str, int | Shape] = {}
        self.options: dict[str, Any] = dict(pins.options)
        self.slots: dict[str, Slot] = {}

    def choice(self, name: str, values: Sequence[T]) -> T:
        """One of the values, the simplest of which comes first."""
        earlier = self.replay.get(name)
        index = min(earlier, len(values) - 1) if isinstance(earlier, int) else self.pick(name, len(values))
        self.choices[name] = index
        return values[index]

    def option(self, name: str, others: Sequence[Any], *, required: bool = False) -> Any:
        """Set an option: half of the time to its default, if it has one, and else to one of the others."""
        if name in self.options:
            return self.options[name]
        value = self._defaults[name]
        if required or (others and self.narrowing.allows(name) and self.choice(f"{name} is set", (False, True))):
            value = self.choice(name, others)
        self.options[name] = value
        return value

    def has_option(self, name: str) -> bool:
        """For a declaration that several ops share."""
        return name in self._defaults

    def takes_length(self, name: str, odds: int = 1) -> bool:
        """Whether an option, such as a window, is what makes this long case long, so that no axis is.

        An axis is `odds` times as likely.
        """
        self.length_taken = self.regime == "long" and self.choice(name, (*[False] * odds, True))
        return self.length_taken

    def present(self, name: str) -> bool:
        """Whether an optional tensor is given."""
        if name in self.narrowing.present or name in self.pins.shapes:
            return True
        return self.narrowing.allows(name) and self.choice(f"{name} is given", (False, True, True))

    def extras(self, *names: str) -> set[str]:
        """Which to use of some tensors and options that few frameworks take. Most signatures get none, and few two."""
        insisted = {*self.narrowing.present, *self.pins.shapes}.intersection(names)
        if self.narrowing.names is not None:
            allowed = filter(self.narrowing.allows, names)
            return insisted | {name for name in allowed if self.choice(f"{name} is used", (False, True))}
        if self.model or self.pins.shapes or not self.choice("extras are used", (False, False, True)):
            return insisted
        return insisted | {self.choice("extra", names), self.choice("second extra", ("",) * len(names) + names)} - {""}

    def extra(self, name: str, values: Sequence[Any], used: Collection[str]) -> Any:
        """Set an option to one of these values if it is among the `extras` that are used."""
        return self.option(name, values if name in used else (), required=name in used and bool(values))

    def shape(
        self,
        name: str,
        ranks: Sequence[int],
        longest: int | Sequence[int] = LONG[-1],
        least: Sequence[int] = (),
        later: int = 0,
        *,
        any_rank: bool = False,
    ) -> Shape:
        """The first tensor's shape. One axis, or one of the `later` calls of `size`, takes the regime's length.

        `longest` and `least` are aligned with the last axes. An axis with a least size is never empty.
        With `any_rank`, the op takes more axes than `ranks` has.
        """
        if name in self.pins.shapes:
            return self.pins.shapes[name]
        high = self.regime == "high_rank"
        self.require(any_rank or not high, "it has no high ranks")
        earlier = self.replay.get(name)
        if isinstance(earlier, tuple):
            if len(earlier) not in ranks and not (high and len(earlier) > max(ranks)):
                raise Discard
            drawn = earlier
        elif self.model:
            drawn = self.model.fitted(ranks)
            for size, limit in zip(drawn, _limits(longest, len(drawn)), strict=True):
                self._within(size, limit)
        else:
            # A user's function is built from a framework's ops, some of which end at six axes.
            highest = HIGH_RANKS if self.narrowing.names is None else HIGH_RANKS[:2]
            drawn = self._new_shape(highest if high else ranks, longest, least, later)
        self.choices[name] = drawn
        floors = _aligned(least, len(drawn), 0)
        return tuple(size + max(floor - 1, 0) for size, floor in zip(drawn, floors, strict=True))

    def size(self, name: str, axis: int, longest: int = LONG[-1], *, empty: bool = True) -> int:
        """The length of one more tensor's axis."""
        self._sizes_until_special -= 1
        if name in self.pins.shapes:
            return self.pinned(name, axis)
        label = f"{name} axis {axis}"
        earlier = self.replay.get(label)
        if isinstance(earlier, tuple):
            size = earlier[0]
        elif self.model:
            size = self._within(next(self._more, 2), longest)
        else:
            size = self._special(longest, empty) if self._sizes_until_special == -1 else self._ordinary(label, longest)
        self.choices[label] = (size,)
        return size

    def pinned(self, name: str, axis: int) -> int:
        shape = self.pins.shapes[name]
        self.require(-len(shape) <= axis < len(shape), f"{name} has too few axes in {shape}")
        return shape[axis]

    def tensor(self, name: str, shape: Sequence[int], role: Role = "data", **details: Any) -> None:
        shape = tuple(shape)
        self.require(self.pins.shapes.get(name, shape) == shape, f"{name} must have shape {shape}")
        self.afford(math.prod(shape))
        self.slots[name] = Slot(name, shape, role, **details)

    def optional(self, name: str, shape: Sequence[int], role: Role) -> None:
        if self.present(name):
            self.tensor(name, shape, role)

    def require(self, condition: object, problem: str = "") -> None:
        if not condition:
            raise Discard(problem)

    def afford(self, work: int) -> None:
        most = MAX_WORK if self.regime == "long" or self.pins.options else SHORT_WORK
        self.require(work <= (MODEL_WORK if self.model else most) or self.pins.shapes, "the case is too large")

    def _within(self, size: int, limit: int) -> int:
        self.require(size <= limit or limit >= LINEAR or (self.model and self.model.free), "the case is too large")
        return size

    def _new_shape(self, ranks: Sequence[int], longest: int | Sequence[int], least: Sequence[int], later: int) -> Shape:
        if self.regime in ("simd", "long", "empty"):
            ranks = [rank for rank in ranks if rank] or ranks
        rank = ranks[self.pick("rank", len(ranks))]
        limits = _limits(longest, rank)
        floors = _aligned(least, rank, 0)
        sizes = [self._ordinary(f"axis {axis - rank}", limits[axis]) for axis in range(rank)]
        if rank + later:
            # The last axis is the usual one for vector instructions and reductions, so it gets two chances.
            places = [*range(rank + later), max(rank - 1, 0)]
            special = places[self.pick(f"special axis of {len(places)}", len(places))]
            self._sizes_until_special = special - rank if special >= rank else -1
            if special < rank:
                sizes[special] = self._special(limits[special], empty=not floors[special])
            if self.regime == "simd" and rank and self.pick("second special axis", 3) == 2:
                second = self.pick(f"second special axis of {rank}", rank)
                sizes[second] = self._special(min(limits[second], 33), empty=False)
        return tuple(sizes)

    def _ordinary(self, label: str, longest: int) -> int:
        # Beside a long option, larger ones would mostly make the case too large to keep.
        sizes = (1, 2, 1, 1) if self.length_taken else (1, 2, 1, 3) if self.regime == "long" else SMALL
        sizes = (2, 1, 2, 3) if self.regime == "high_rank" else sizes
        return min(sizes[self.pick(label, len(sizes))], longest)

    def _special(self, longest: int, empty: bool) -> int:
        if self.regime == "empty":
            self.require(empty)
            return 0
        if self.length_taken:
            return self._ordinary("beside a long option", longest)
        pool = {"small": SMALL, "integer": SMALL, "simd": SIMD, "long": LONG}.get(self.regime, SMALL + SIMD[:5])
        sizes = [size for size in pool if size <= min(longest, self.longest)] or [longest]
        if self.regime == "long" and self.pick("the longest", 4) == 3:  # it shows most of what shorter ones would
            return sizes[-1]
        return sizes[self.pick(f"length of {len(sizes)}", len(sizes))]


def _limits(longest: int | Sequence[int], rank: int) -> list[int]:
    return [longest] * rank if isinstance(longest, int) else _aligned(longest, rank, longest[0])


def _aligned(values: Sequence[int], rank: int, filler: int) -> list[int]:
    return ([filler] * rank + list(values))[len(values) :]

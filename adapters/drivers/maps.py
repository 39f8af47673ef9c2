"""A call as one slice of a map. The slices are stacked and read in NumPy, so a framework lends only its transforms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..binding import Function, require
from ..call import Call, Observation, Tensor
from .driver import as_outputs, forward_only

PER_SAMPLE, SUMS = "vmap_gradients", "vmap_sums"
MAPS = ("vmap", "vmap_last", "vmap_others", "vmap_all", PER_SAMPLE, SUMS)
PICKS = "picks"  # the tensor by which a slice's sum is one element of its output
MOST = 2**25  # elements in all slices together


def stacked(x: Any, slices: int, own: int, axis: int) -> Any:
    """Every third slice from `own` on is x. The others are flipped, which keeps the range and each line's sum."""
    three = np.stack([x, np.flip(x, -1 if x.ndim else None), np.flip(x)])
    return np.ascontiguousarray(np.moveaxis(three[(np.arange(slices) - own) % 3], 0, axis))


def oddest(equals: Any) -> Any:
    """Of results that should all be the same, the one that is furthest from the rest."""
    usual = np.median(equals, 0)
    off = np.nan_to_num(np.where(equals == usual, 0, abs(equals - usual)), nan=np.inf, posinf=np.inf)
    return equals[off.reshape(len(equals), -1).max(1, initial=0).argmax(), ...]


@dataclass(frozen=True)
class Transforms:
    """A framework's. `vmap` and `vjp` take their arguments as jax's do."""

    is_tensor: Callable[[Any], bool]
    vmap: Callable[[Function, tuple[int | None, ...], int], Function]
    vjp: Callable[..., Any] | None = None
    cast: Callable[[Any, Any], Any] = lambda x, like: x


@dataclass(frozen=True)
class Map:
    """What is mapped, and how. It holds no values, so a compiled program can be kept by it."""

    kind: str
    axes: tuple[tuple[str, int | None], ...]  # for each of the call's tensors, where it has the slices, if it has
    slices: int
    stacking: int = 0  # the axis along which the outputs have them
    primals: tuple[str, ...] = ()  # of per-sample gradients: the tensors, and the outputs that are pulled back
    pulled: tuple[int, ...] = ()
    summed: tuple[int, ...] = ()  # the shape of the output that each slice sums

    @classmethod
    def of(cls, call: Call) -> Map:
        """Raises Unsupported if the call cannot be mapped in its way."""
        kind, details = call.kind_of_way, call.details_of_way
        axis, slices = -1 if kind == "vmap_last" else int(details.get("axis", 0)), int(details.get("slices", 3))
        present = {name: x for name, x in call.tensors.items() if x}
        names = list(present)[{"vmap_all": slice(None), "vmap_others": slice(1, None)}.get(kind, slice(1))]
        require(bool(names), "it has no other tensor to map")
        first = 0 if kind == SUMS else axis
        # Each tensor has the slices one axis further on than the last, or rules that align them would go untried.
        axes = {name: (first + turn * bool(axis)) % (present[name].values.ndim + 1) for turn, name in enumerate(names)}
        plan = cls(kind, tuple((name, axes.get(name)) for name in call.tensors), slices)
        if kind == PER_SAMPLE:
            primals = tuple(name for name in call.differentiate if "float" in present[name].dtype)
            pulled = tuple(index for index, dy in enumerate(call.cotangents) if dy)
            plan = replace(plan, primals=primals, pulled=pulled) if primals and pulled else plan
        elif kind == SUMS:
            require(bool(call.outputs) and all(call.outputs[0]) and bool(call.float_dtype), "it has nothing to sum")
            summed, stacking = call.outputs[0], -1 if axis else 0
            plan = replace(plan, slices=max(slices, 3 * math.prod(summed)), stacking=stacking, summed=summed)
        size = sum(x.values.size for x in (*present.values(), *call.cotangents) if x) + math.prod(plan.summed)
        require(plan.slices * size <= MOST, "its slices are too large")
        return plan

    @property
    def own(self) -> int:
        """The first slice that is the call's. Of three it is the middle one, and of any other number the last is."""
        return 1 if self.slices == 3 else (self.slices - 1) % 3

    @property
    def last(self) -> int:
        return range(self.own, self.slices, 3)[-1]

    @property
    def mapped(self) -> dict[str, int]:
        return {name: axis for name, axis in self.axes if axis is not None}

    @property
    def in_axes(self) -> tuple[int | None, ...]:
        return *(axis for _, axis in self.axes), *(0 for _ in self.pulled)

    @property
    def summed_axes(self) -> tuple[int, ...]:
        return tuple(axis + (self.stacking == 0) for axis in range(len(self.summed)))

    def flips(self, name: str, x: Tensor) -> bool:
        """Lengths, offsets and masks go with the other tensors, and flipped they might not be valid."""
        return "float" in x.dtype or name == self.axes[0][0]

    def whole(self, call: Call) -> Call:
        """The call of all slices. Per-sample gradients are further outputs, and their cotangents further tensors."""

        def stack(x: Tensor, axis: int, flipped: bool = True) -> Tensor:
            if flipped:
                return Tensor(stacked(x.values, self.slices, self.own, axis), x.dtype)
            return Tensor(np.stack([x.values] * self.slices, axis), x.dtype)

        axes = self.mapped
        tensors = {k: stack(x, axes[k], self.flips(k, x)) if x and k in axes else x for k, x in call.tensors.items()}
        if self.kind == SUMS:
            storage = next(x.values.dtype for x in call.tensors.values() if x and x.dtype == call.float_dtype)
            picks = picking(self.summed, self.slices, self.stacking).astype(storage)
            return replace(call, tensors={**tensors, PICKS: Tensor(picks, call.float_dtype)})
        if self.pulled:
            tensors |= {f"dy{index}": stack(dy, 0) for index, dy in enumerate(call.cotangents) if dy}
            return replace(forward_only(call), tensors=tensors)
        cotangents = (dy and Tensor(alone(dy.values, self.slices, self.last), dy.dtype) for dy in call.cotangents)
        return replace(call, tensors=tensors, cotangents=tuple(cotangents))

    @np.errstate(all="ignore")
    def read(self, seen: Observation, call: Call) -> Observation:
        """The call's own part of what the whole call gave."""

        def own(y: Tensor, axis: int = 0) -> Tensor:
            equals = (np.moveaxis(y.values, axis, 0) if axis else y.values)[self.own :: 3]
            return Tensor(oddest(equals) if len(equals) > 1 else equals[0, ...], y.dtype)

        if self.kind == SUMS and seen.outputs:
            sums, *rest = seen.outputs
            first = Tensor(oddest(elements(sums.values[self.own :: 3], self.summed)), sums.dtype)
            outputs = [first, *(own(y, self.stacking) for y in rest)]
        else:
            outputs = [own(y) for y in seen.outputs]
        axes = self.mapped
        gradients = {
            name: Tensor(np.asarray(dx.values.take(self.last, axes[name])), dx.dtype) if dx and name in axes else dx
            for name, dx in seen.gradients.items()
        }
        if self.pulled and outputs:
            count = len(outputs) - len(self.primals)
            gradients = dict.fromkeys(call.differentiate) | dict(zip(self.primals, outputs[count:], strict=True))
            del outputs[count:]
        changed = tuple(name for name in seen.changed if name in call.tensors and name not in axes)
        misplaced = tuple(one for one in seen.misplaced if isinstance(one.item, str) or one.item < len(outputs))
        return replace(seen, outputs=tuple(outputs), gradients=gradients, changed=changed, misplaced=misplaced)

    def others(self, call: Call) -> Iterator[Call]:
        """The other slices as plain calls, with their cotangents of zero."""
        zeros = tuple(dy and replace(dy, values=np.zeros_like(dy.values)) for dy in call.cotangents)
        flipped = {k: x for k, x in call.tensors.items() if x and k in self.mapped and self.flips(k, x)}
        for turn in (1, 2):
            tensors = {k: Tensor(stacked(x.values, 3, 0, 0)[turn, ...], x.dtype) for k, x in flipped.items()}
            yield replace(call, way="", tensors={**call.tensors, **tensors}, cotangents=zeros)


def alone(dy: Any, slices: int, index: int) -> Any:
    """A cotangent for one slice, and zeros for the others."""
    whole = np.zeros((slices, *dy.shape), dy.dtype)
    whole[index] = dy
    return whole


def picking(shape: tuple[int, ...], slices: int, axis: int) -> Any:
    """For each slice, 1 at one element and 0 elsewhere. Counted from the end, three slices in a row pick the same."""
    size = int(np.prod(shape))
    picks = (np.arange(slices)[::-1, None] // 3 % size == np.arange(size)).reshape(slices, *shape)
    return np.ascontiguousarray(np.moveaxis(picks, 0, axis))


def elements(sums: Any, shape: tuple[int, ...]) -> Any:
    """The output, as many times as the sums of the call's own slices spell it out."""
    size = int(np.prod(shape))
    return np.resize(sums[::-1], (len(sums) // size, *shape))


@dataclass(frozen=True)
class Mapped:
    """The function that takes the whole call. Drivers keep programs by their function, so equal ones are equal."""

    function: Function
    plan: Map
    transforms: Transforms

    def __call__(self, *tensors: Any, **options: Any) -> tuple[Any, ...]:
        plan = self.plan
        present = [index for index, x in enumerate(tensors[: len(plan.in_axes)]) if x is not None]

        def one(*given: Any) -> tuple[Any, ...]:
            named = dict(zip(present, given, strict=True))
            return self._of_slice([named.get(index) for index in range(len(plan.in_axes))], options)

        axes = tuple(plan.in_axes[index] for index in present)
        first, *rest = self.transforms.vmap(one, axes, plan.stacking)(*(tensors[index] for index in present))
        if plan.kind == SUMS:
            first = (first * tensors[-1]).sum(plan.summed_axes) if plan.summed else first * tensors[-1]
        return first, *rest

    def _of_slice(self, given: list[Any], options: dict[str, Any]) -> tuple[Any, ...]:
        plan, transforms = self.plan, self.transforms
        named = {name: x for (name, _), x in zip(plan.axes, given, strict=False)}

        def forward(*primals: Any) -> tuple[list[Any], tuple[Any, ...]]:
            inputs = named | dict(zip(plan.primals, primals, strict=True))
            outputs = as_outputs(self.function(*inputs.values(), **options), transforms.is_tensor)
            return [outputs[index] for index in plan.pulled], outputs

        if not plan.pulled or transforms.vjp is None:
            return forward()[1]
        pulled, pullback, outputs = transforms.vjp(forward, *(named[name] for name in plan.primals), has_aux=True)
        cotangents = [transforms.cast(dy, y) for dy, y in zip(given[len(named) :], pulled, strict=True)]
        return *outputs, *pullback(cotangents)

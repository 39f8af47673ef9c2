"""Between a call in our layout and the call that the Julia worker makes of it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..binding import Function, require
from ..call import Call, Observation, Tensor
from ..drivers.driver import COTANGENT
from ..drivers.ways import NO_GRAD
from .program import PLACE, Array, Program, dtype_of, origin, tracked, values_of

_NAME = re.compile(r"\b(?:Flux|NNlib|BFloat16s|Statistics)(?:\.\w+)*\.(\w+!?)")


def qualified_names(source: str) -> list[str]:
    return list(dict.fromkeys(found[0] for found in _NAME.finditer(source)))


def unqualified(source: str) -> str:
    """Without the modules. Zygote differentiates `Flux.Losses.mse` as two lookups, and then infers nothing."""
    return _NAME.sub(r"\1", source)


class Translation:
    """Raises Unsupported if the binding cannot express the call."""

    def __init__(self, function: Function, call: Call) -> None:
        require(not call.compute, "Flux has no mixed precision")
        require(call.way in ("", NO_GRAD), f"the adapter makes no such call as {call.way}")
        self.call = call
        self.program: Program = function(*(x and tracked(name, x) for name, x in call.tensors.items()), **call.options)
        arrays, fields = self.program.arrays, self.program.fields
        wanted = set(call.differentiate) - set(self.program.constant)
        self.differentiate = tuple(name for name, array in arrays.items() if origin(array) in wanted)
        # As in a training loop, the gradient is of the layer as a whole, and of no input that is not asked for.
        self.primals = list(dict.fromkeys("layer" if name in fields else name for name in self.differentiate))

    @property
    def function(self) -> str:
        return f"({', '.join(self.primals)}) -> {self.program.call}"

    @property
    def names(self) -> list[str]:
        """What it uses of the packages."""
        return qualified_names(f"{self.program.layer} {self.program.call}")

    def path(self, name: str) -> list[int | str]:
        """From the pullback's result to one array's gradient."""
        if name in self.program.fields:
            return [self.primals.index("layer") + 1, *self.program.fields[name].split(".")]
        return [self.primals.index(name) + 1]

    def tensors(self) -> dict[str, Tensor]:
        return {name: Tensor(values_of(array), dtype_of(array)) for name, array in self.program.arrays.items()}

    def cotangents(self) -> tuple[Tensor | None, ...]:
        """For each of Julia's outputs. Each is in Julia's order of elements, and gets its shape there."""
        given = zip(self.program.picks, self.call.cotangents, strict=False) if self.differentiate else ()
        moved = {
            pick: dy and Tensor(self.in_julias_order(dy.values, item), dy.dtype)
            for item, (pick, dy) in enumerate(given)
        }
        return tuple(map(moved.get, range(max(moved, default=-1) + 1)))

    def in_julias_order(self, output: Array, item: int) -> Array:
        axes = None if item else self.program.axes
        return np.ravel(output if axes is None else output.transpose(np.argsort(axes)))

    def lowered(self, *, cast: bool = True) -> Call:
        """See passes.jl."""
        program, primals = self.program, "".join(f"{name}, " for name in self.primals)
        made = unqualified(f"layer = {program.layer or 'nothing'}; ({self.function}, ({primals}), layer)")
        options = {
            "source": f"function ({''.join(f'{name}, ' for name in program.arrays)}) {made} end",
            "arguments": list(program.arrays),
            "gradients": {name: self.path(name) for name in self.differentiate},
            "state": program.state,
            "names": self.names,
            "seed": program.seed,
            "cast": cast,
        }
        call = self.call
        return Call(call.op, call.api, self.tensors(), options, self.differentiate, self.cotangents(), infer=call.infer)

    def lifted(self, seen: Observation) -> Observation:
        """The worker's observation, in our layout."""
        picks, arrays = self.program.picks, self.program.arrays
        outputs = [seen.outputs[pick] for pick in picks if pick < len(seen.outputs)]
        sources = {name: origin(array) or name for name, array in arrays.items()}
        items: dict[int | str, int | str] = {pick: item for item, pick in enumerate(picks)}
        items.update(sources.items())
        parts: dict[str, list[tuple[Array, Tensor | None]]] = {}
        for name, dx in seen.gradients.items():
            parts.setdefault(sources[name], []).append((arrays[name], dx))
        return replace(
            seen,
            outputs=(*map(self._arranged, outputs[:1]), *outputs[1:]),
            gradients={source: self._gathered(source, own) for source, own in parts.items()},
            changed=tuple(dict.fromkeys(sources.get(name, COTANGENT) for name in seen.changed)),
            misplaced=tuple(replace(wrong, item=items[wrong.item]) for wrong in seen.misplaced if wrong.item in items),
        )

    def _arranged(self, y: Tensor) -> Tensor:
        """One of a shape that does not fit stays as it is, for the judge to see."""
        shape, axes = self.program.shape(y.values.shape), self.program.axes
        if math.prod(shape) != y.values.size or (axes is not None and len(axes) != len(shape)):
            return y
        values = y.values.reshape(shape)
        return replace(y, values=values if axes is None else values.transpose(axes))

    def _gathered(self, source: str, parts: Iterable[tuple[Array, Tensor | None]]) -> Tensor | None:
        """A tensor's gradient, from those of the arrays that were made of it."""
        tensor, found = self.call.tensors[source], [(array, dx) for array, dx in parts if dx]
        assert tensor is not None
        if not found:
            return None
        total = np.zeros(tensor.values.size, np.result_type(*(dx.values for _, dx in found)))
        for array, dx in found:
            if dx.values.shape != array.shape:
                return dx
            with np.errstate(all="ignore"):
                total[array[PLACE]] += dx.values
        dtype = next((dx.dtype for _, dx in found if dx.dtype != tensor.dtype), tensor.dtype)
        return Tensor(total.reshape(tensor.values.shape), dtype)

"""The same model in a wider dtype, against which the accumulated error is measured."""

from __future__ import annotations

import difflib
from collections.abc import Hashable, Iterable, Sequence

from layerdiff.adapters.models.trace import Trace
from layerdiff.cases.model.dtypes import DOUBLE, PRECISIONS, SINGLE, Values
from layerdiff.models.layers import Layer, layers_of

from .magnitudes import relative_error, worst


def wider(dtype: str) -> str:
    """Empty for float64, which has none."""
    precision = PRECISIONS[dtype]
    return SINGLE.name if precision.narrow else "" if precision.double else DOUBLE.name


class Baseline:
    """It pairs the values of a run with those of the wide one, which may have a few steps more or less."""

    def __init__(self, trace: Trace, layers: Sequence[Layer], wide: Trace | None) -> None:
        self.trace, self.wide = trace, wide
        self._twins: dict[int, int] = {}
        if wide is None:
            return
        others = layers_of(wide, trimmed=True)
        keys = [[_key(own, layer) for layer in group] for own, group in ((trace, layers), (wide, others))]
        for first, second, count in difflib.SequenceMatcher(None, *keys, autojunk=False).get_matching_blocks():
            for layer, other in zip(layers[first : first + count], others[second:], strict=False):
                self._pair(layer.outputs, other.outputs)
                self._pair(layer.inputs, other.inputs)
        shared = [path for path in trace.outputs if path in wide.outputs]
        for path in shared:
            self._pair([trace.outputs[path]], [wide.outputs[path]])

    def value(self, number: int) -> Values | None:
        return self.wide.values[self._twins[number]].read() if self.wide and number in self._twins else None

    def cotangent(self, number: int) -> Values | None:
        read = self.wide.cotangents.get(self._twins.get(number, -1)) if self.wide else None
        return read() if read else None

    def error(self, numbers: Iterable[int]) -> float | None:
        pairs = ((number, self.value(number)) for number in numbers if self.trace.values[number].is_float)
        return worst([relative_error(self.trace.values[n].read(), want) for n, want in pairs if want is not None])

    def gradient_error(self, numbers: Iterable[int]) -> float | None:
        pairs = ((number, self.cotangent(number)) for number in numbers if number in self.trace.cotangents)
        return worst([relative_error(self.trace.cotangents[n](), want) for n, want in pairs if want is not None])

    def _pair(self, own: Sequence[int], theirs: Sequence[int]) -> None:
        assert self.wide is not None
        if [self.trace.values[n].shape for n in own] == [self.wide.values[n].shape for n in theirs]:
            for number, other in zip(own, theirs, strict=True):
                self._twins.setdefault(number, other)


def _key(trace: Trace, layer: Layer) -> Hashable:
    """Casts come and go with the dtype, so the steps' names are no part of it."""
    return layer.name, layer.call and layer.call.op, tuple(trace.values[number].shape for number in layer.outputs)

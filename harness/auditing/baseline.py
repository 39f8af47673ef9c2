"""The same model in a wider dtype, against which the accumulated error is measured."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from layerdiff.adapters.models.trace import Operation, Trace
from layerdiff.cases.model.dtypes import DOUBLE, PRECISIONS, SINGLE, Values
from layerdiff.models.layers import Layer, audited_layers

from .magnitudes import relative_error, worst

Key = Callable[[Trace, Layer], Hashable]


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
        for layer, other in _matched(trace, layers, wide, audited_layers(wide), (_with_steps, _by_place)):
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


def _matched(
    trace: Trace, layers: Sequence[Layer], wide: Trace, others: Sequence[Layer], keys: Sequence[Key]
) -> Iterator[tuple[Layer, Layer]]:
    """By the first key, and what that leaves by the next."""
    own, theirs = [keys[0](trace, layer) for layer in layers], [keys[0](wide, layer) for layer in others]
    for tag, start, stop, first, last in difflib.SequenceMatcher(None, own, theirs, autojunk=False).get_opcodes():
        if tag == "equal":
            yield from zip(layers[start:stop], others[first:last], strict=True)
        elif tag == "replace" and keys[1:]:
            yield from _matched(trace, layers[start:stop], wide, others[first:last], keys[1:])


def _by_place(trace: Trace, layer: Layer) -> Hashable:
    return layer.name, tuple(trace.values[number].shape for number in layer.outputs)


def _with_steps(trace: Trace, layer: Layer) -> Hashable:
    """Casts come and go with the dtype."""

    def casts(one: Operation) -> bool:
        ends = [trace.values[number] for number in (*one.operands[:1], *one.results)]
        return len(ends) == 2 and ends[0].shape == ends[1].shape and ends[0].dtype != ends[1].dtype

    steps = (trace.operations[position] for position in layer.operations)
    return _by_place(trace, layer), tuple(one.name for one in steps if not (one.moves or casts(one)))

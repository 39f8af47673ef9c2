"""The same model in a wider dtype, against which the accumulated error is measured."""

from __future__ import annotations

import difflib
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from layerdiff.adapters.models.trace import Operation, Trace
from layerdiff.cases.model.dtypes import DOUBLE, PRECISIONS, SINGLE, Values

from .magnitudes import norm, relative_error, worst


def wider(dtype: str) -> str:
    """Empty for float64, which has none."""
    precision = PRECISIONS[dtype]
    return SINGLE.name if precision.narrow else "" if precision.double else DOUBLE.name


class Baseline:
    """It pairs the values of a run with those of the wide one, which has other casts, and may lack a step or two."""

    def __init__(self, trace: Trace, wide: Trace | None) -> None:
        self.trace, self.wide = trace, wide
        self._sources, self._twins = _before_casts(trace), dict[int, int]()
        self._readers = Counter(value for one in trace.operations for value in {*one.operands})
        if wide is None:
            return
        theirs = _before_casts(wide)
        pairs = [(trace.outputs[path], wide.outputs[path]) for path in trace.outputs if path in wide.outputs]
        for one, other in _matched(trace, wide):
            pairs += [*zip(one.results, other.results, strict=True), *zip(one.operands, other.operands, strict=False)]
        for own, twin in pairs:
            if trace.values[own].shape == wide.values[twin].shape:
                self._twins.setdefault(self._sources.get(own, own), theirs.get(twin, twin))

    def value(self, number: int) -> Values | None:
        twin = self._twins.get(self._sources.get(number, number))
        return self.wide.values[twin].read() if self.wide and twin is not None else None

    def cotangent(self, number: int) -> Values | None:
        source = self._sources.get(number, number)
        whole = source == number or self._readers[source] == 1  # or else a cast has only a share of its source's
        read = self.wide.cotangents.get(self._twins.get(source, -1)) if self.wide and whole else None
        return read() if read else None

    def error(self, numbers: Iterable[int]) -> float | None:
        pairs = ((number, self.value(number)) for number in numbers if self.trace.values[number].is_float)
        return worst([relative_error(self.trace.values[n].read(), want) for n, want in pairs if want is not None])

    def gradient_error(self, numbers: Iterable[int]) -> float | None:
        pairs = ((number, self.cotangent(number)) for number in numbers if number in self.trace.cotangents)
        return worst([relative_error(self.trace.cotangents[n](), want) for n, want in pairs if want is not None])

    def error_of_outputs(self) -> float | None:
        """A single number, such as a loss, is near or far by chance, and so counts only if there is nothing else."""
        outputs = self.trace.outputs.values()
        error = self.error(number for number in outputs if self.trace.values[number].size > 1)
        return self.error(outputs) if error is None else error

    def error_of_all_gradients(self) -> float | None:
        """Those of the weights and the inputs, as one vector."""
        errors, sizes = [], []
        for number in (n for n in self.trace.cotangents if self.trace.values[n].role != "result"):
            if (want := self.cotangent(number)) is not None and math.isfinite(size := norm(want)):
                errors.append(norm(np.asarray(want - self.trace.cotangents[number]())))
                sizes.append(size)
        return math.hypot(*errors) / math.hypot(*sizes) if any(sizes) else None


def _before_casts(trace: Trace) -> dict[int, int]:
    sources: dict[int, int] = {}
    for one in filter(trace.is_cast, trace.operations):
        sources[one.results[0]] = sources.get(one.operands[0], one.operands[0])
    return sources


def _matched(trace: Trace, wide: Trace) -> Iterator[tuple[Operation, Operation]]:
    own, theirs = ([one for one in run.operations if not run.is_cast(one)] for run in (trace, wide))
    keys = [_key(trace, one) for one in own], [_key(wide, one) for one in theirs]
    same = keys[0] == keys[1]  # as is usual. An unrolled loop would take the matcher minutes.
    blocks = [(0, 0, len(own))] if same else difflib.SequenceMatcher(None, *keys, autojunk=False).get_matching_blocks()
    for first, second, count in blocks:
        yield from zip(own[first : first + count], theirs[second : second + count], strict=True)


def _key(trace: Trace, one: Operation) -> Hashable:
    return one.scope and one.scope[-1].name, one.name, tuple(trace.values[number].shape for number in one.results)

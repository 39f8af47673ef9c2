"""A layer's call as a question for the judge: its tensors by name, and what the framework answered."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.models.op_call import Arranged
from layerdiff.adapters.models.shelf import Read
from layerdiff.adapters.models.trace import Trace
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.cases.model.recipes import stored_data
from layerdiff.models.layers import Layer
from layerdiff.models.opening import OpenModel


class Unjudged(Exception):
    """Its message says why."""


@dataclass(frozen=True)
class Posed:
    tensors: Mapping[str, Tensor]
    cotangents: tuple[Tensor | None, ...]  # for each output
    differentiate: tuple[str, ...]
    results: Mapping[Item, Tensor]
    options: Mapping[str, Any] = field(default_factory=dict)
    # Of a sample: for each result, the indices that each of its axes has kept, and the share that this leaves.
    kept: Mapping[Item, Mapping[int, Values]] = field(default_factory=dict)
    share: float = 1.0
    compute: str = ""

    @property
    def size(self) -> int:
        return sum(x.values.size for x in (*self.tensors.values(), *filter(None, self.cotangents)))

    @property
    def call(self) -> Call:
        return Call("layer", "", self.tensors, {}, self.differentiate, self.cotangents if self.differentiate else ())

    def case(self, op: str) -> Case:
        tensors = {name: _spec(x) for name, x in self.tensors.items()}
        cotangents = tuple(_spec(dy) if dy else None for dy in self.cotangents) if self.differentiate else ()
        return Case(op, tensors, self.options, self.differentiate, cotangents, compute=self.compute)


class Poser:
    """The results are those of the model's own run, wherever that shows this layer's part alone."""

    def __init__(self, opened: OpenModel, trace: Trace) -> None:
        self.opened, self.trace = opened, trace
        self._readers: defaultdict[int, set[int]] = defaultdict(set)
        for position, operation in enumerate(trace.operations):
            for value in operation.operands:
                self._readers[value].add(position)
        for value in trace.outputs.values():
            self._readers[value].add(len(trace.operations))

    def names(self, layer: Layer) -> dict[int, str]:
        """A weight goes by the last part of its own name, and the other inputs are x, x2 and so on."""
        found: dict[int, str] = {}
        for number in layer.inputs:
            value = self.trace.values[number]
            own = re.sub(r"\W", "_", value.name.rpartition(".")[2]) if value.role != "input" else ""
            stem = own if own.isidentifier() else "x"
            found[number] = next(
                n for n in (stem, *(f"{stem}{n + 2}" for n in range(len(found)))) if n not in found.values()
            )
        return found

    def posed(self, layer: Layer) -> Posed:
        trace, names = self.trace, self.names(layer)
        tensors = {name: trace.values[number].tensor() for number, name in names.items()}
        cotangents = tuple(self._like(number, trace.cotangents.get(number)) for number in layer.outputs)
        pulled = {number: name for number, name in names.items() if number in trace.cotangents and any(cotangents)}
        results: dict[Item, Tensor] = {n: trace.values[number].tensor() for n, number in enumerate(layer.outputs)}
        posed = Posed(tensors, cotangents, tuple(pulled.values()), results)
        shares = {name: self._like(number, self._share(layer, number)) for number, name in pulled.items()}
        inner = any(not self._readers[number].isdisjoint(layer.operations) for number in layer.outputs)
        if layer.random or (pulled and (inner or not all(shares.values()))):
            return self.run_alone(layer, posed)
        return replace(posed, results=results | {name: dx for name, dx in shares.items() if dx})

    def run_alone(self, layer: Layer, posed: Posed) -> Posed:
        assert layer.function is not None
        seen = self.opened.driver.observe(layer.function, posed.call)
        if seen.status != "ok":
            raise Unjudged(f"it cannot be run alone ({seen.message})")
        if posed.differentiate and not seen.gradients:
            raise Unjudged("its results change their shapes when it is run alone")
        found: list[tuple[Item, Tensor | None]] = [*enumerate(seen.outputs), *seen.gradients.items()]
        return replace(posed, results={item: x for item, x in found if x})

    def as_op(self, layer: Layer, posed: Posed, order: Mapping[str, bool]) -> Posed:
        """In the layout of the catalogue's op, whose tensors come in this order."""
        call, names = layer.call, self.names(layer)
        assert call is not None
        given = {name: call.tensors[name] for name in order if name in call.tensors}
        made = {n: (one, layer.outputs.index(one.value)) for n, one in enumerate(call.outputs) if one}
        tensors = {name: one.tensor(partial(self._input, posed, names)) for name, one in given.items()}
        results: dict[Item, Tensor] = {n: _arranged(one, posed.results[place]) for n, (one, place) in made.items()}
        uses, places = [one.value for one in given.values()], {place for _, place in made.values()}
        whole = all(place in places for place, dy in enumerate(posed.cotangents) if dy)
        for name, one in given.items():  # one that the op takes twice has only the sum of two gradients
            if whole and uses.count(one.value) == 1 and (dx := posed.results.get(names.get(one.value, ""))):
                results[name] = _arranged(one, dx)
        cotangents = {n: _arranged(one, dy) for n, (one, place) in made.items() if (dy := posed.cotangents[place])}
        differentiate = tuple(item for item in results if isinstance(item, str))
        return Posed(
            tensors,
            tuple(map(cotangents.get, range(len(call.outputs)))),
            differentiate,
            results,
            call.options,
            compute=call.compute,
        )

    def _input(self, posed: Posed, names: Mapping[int, str], number: int) -> Tensor:
        return posed.tensors[names[number]] if number in names else self.trace.values[number].tensor()

    def _share(self, layer: Layer, number: int) -> Read | None:
        readers = self._readers[number]
        if len(own := readers.intersection(layer.operations)) == len(readers):
            return self.trace.cotangents[number]
        return self.trace.shares.get((own.pop(), number)) if len(own) == 1 else None

    def _like(self, number: int, read: Read | None) -> Tensor | None:
        dtype = self.trace.values[number].dtype
        return Tensor(read(), dtype) if read and dtype in PRECISIONS else None


def _arranged(how: Arranged, x: Tensor) -> Tensor:
    values = how.arrange(x.values)
    return x if values is x.values else Tensor(values, x.dtype)


def _spec(x: Tensor) -> TensorSpec:
    return TensorSpec(x.values.shape, x.dtype, stored_data(np.asarray(x.values)))

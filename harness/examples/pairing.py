"""A kernel and its reference as two functions of the same flat list of tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from layerdiff.adapters.discovery.callables import callable_of, label
from layerdiff.adapters.drivers.driver import NotTensors
from layerdiff.adapters.user_objects import Module, Objects
from layerdiff.reports.model.text import counted

from .example import Arguments, leaves
from .frameworks import opened


@dataclass
class _Side:
    function: Callable[..., Any]
    module: Module | None
    names: dict[str, str]  # for each of the module's tensors, the case's


class Pair:
    """Tensors of one name in both modules get one value, the reference's. Any other keeps its own."""

    def __init__(self, kernel: Any, reference: Any, inputs: Any, objects: Objects) -> None:
        self.objects, self.arguments = objects, Arguments(inputs, reference, objects)
        self.example, self.notes = self.arguments.example(), list[str]()
        call = self.arguments.positional, self.arguments.keywords
        self._reference = _Side(callable_of(reference), opened(objects, reference, *call), {})
        self._kernel = _Side(callable_of(kernel), opened(objects, kernel, *call), {})
        self._share()
        self.written: tuple[str, ...] = ()  # the inputs that the reference writes to, whose new values are results
        self.left_out: set[int] = set()  # places among the results where the kernel has None
        self._places: list[int] = []  # of the reference's tensors among its results

    def reference(self, *tensors: Any) -> list[Any]:
        named = dict(zip(self.example.tensors, tensors, strict=True))
        # Until it is known which inputs it writes to, it gets copies of all.
        watched = self.written if self._places else tuple(self.arguments.tensors)
        named |= {name: self.objects.writable(named[name]) for name in watched}
        before = {name: self.objects.writes(named[name]) for name in watched}
        results = self._results(self._reference, named)
        if not self._places:
            self.written = tuple(name for name in watched if self.objects.writes(named[name]) != before[name])
        results += [named[name] for name in self.written]
        self._places = [place for place, y in enumerate(results) if self.objects.is_tensor(y)]
        if not self._places:
            raise NotTensors("no tensor")
        return [results[place] for place in self._places if place not in self.left_out]

    def kernel(self, *tensors: Any) -> list[Any]:
        results = self.kernel_results(*tensors)
        return [y for y in results if self.objects.is_tensor(y)] or results

    def kernel_results(self, *tensors: Any) -> list[Any]:
        """With whatever is no tensor still in its place."""
        named = dict(zip(self.example.tensors, tensors, strict=True))
        named |= {name: self.objects.writable(named[name]) for name in self.written}
        return [*self._results(self._kernel, named), *(named[name] for name in self.written)]

    def leave_out(self, results: list[Any]) -> None:
        """A fused kernel often has None where its reference gives a by-product, such as attention's weights."""
        absent = {place for place in self._places if place < len(results) and results[place] is None}
        if absent and len(absent) < len(self._places):
            self.left_out = absent
            self.notes.append(f"the kernel returns None for {counted(len(absent), 'result')}, which was not compared")

    def _results(self, side: _Side, named: Mapping[str, Any]) -> list[Any]:
        arguments, keywords = self.arguments.filled(named)
        if side.module is None:
            result = side.function(*arguments, **keywords)
        else:
            own = {name: named[ours] for name, ours in side.names.items()}
            own |= {name: self.objects.writable(own[name]) for name in side.module.state}
            result = side.module.call(own, arguments, keywords)
        return [y for _, y in leaves(result)]

    def _share(self) -> None:
        theirs, ours = (_tensors(side.module) for side in (self._reference, self._kernel))
        shared = {name for name, x in theirs.items() if name in ours and x.shape == ours[name].shape}
        alone = []
        for owner, side, tensors in (("reference", self._reference, theirs), ("kernel", self._kernel, ours)):
            for name, x in tensors.items():
                assert side.module is not None
                own = name if name in shared else f"{owner}.{name}"
                side.names[name] = own = f"module.{own}" if own in self.arguments.tensors else own
                learnt = name in side.module.parameters
                if own not in self.example.tensors:
                    self.example.add(own, x, self.objects, "parameter" if learnt and name in shared else "state")
                elif self.objects.wants_gradient(x) is False:
                    self.example.tensors[own] = replace(self.example.tensors[own], gradient=False)
                if learnt and name not in shared:
                    alone.append(own)
        if alone:
            self.notes.append(
                f"{label(self._kernel.function)} and its reference do not both have {', '.join(alone)}, so each kept "
                "its own values, and their gradients were not checked"
            )


def _tensors(module: Module | None) -> dict[str, Any]:
    return {**module.parameters, **module.state} if module else {}

"""The part of a standalone Julia script that makes a call."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..call import Call, Tensor
from ..discovery.registry import load_bindings
from .program import PLACE, TYPES, Array, Shape, literal, number, origin
from .translation import Translation, qualified_names, unqualified

WRITTEN_OUT = 256  # elements
DEVICES = {"cuda": ("using CUDA, cuDNN", "CuArray"), "jlarrays": ("using JLArrays", "JLArray")}


def array_source(tensor: Tensor, device: str, shape: str = "") -> str:
    """Exactly these values. A `shape` in Julia takes the place of the tensor's own."""
    values, kind = np.asarray(tensor.values), TYPES[tensor.dtype]
    size, flat = shape or literal(values.shape[::-1]), values.ravel()
    if not values.ndim and not shape:
        return _scalar(flat[0], tensor.dtype)
    if flat.size > 4 and flat.tobytes() == flat[0].tobytes() * flat.size:
        source = f"fill({_scalar(flat[0], tensor.dtype)}, {size})"
    else:
        source = _vector(flat, kind)
        source = source if values.ndim == 1 and not shape else f"reshape({source}, {size})"
    return f"{DEVICES[device][1]}({source})" if device in DEVICES else source


def _vector(flat: Array, kind: str) -> str:
    if flat.size <= WRITTEN_OUT:
        return f"{kind}[{', '.join(literal(_shortest(value)) for value in flat)}]"
    data = base64.b64encode(flat.astype(flat.dtype.newbyteorder("<")).tobytes()).decode()
    return f'Vector{{{kind}}}(reinterpret({TYPES[flat.dtype.name]}, base64decode("{data}")))'


def _shortest(value: np.generic) -> object:
    """The fewest digits that give this value back."""
    if not isinstance(value, np.floating):
        return value.item()
    return float(str(value)) if type(value)(float(str(value))) == value else value.item()


def _scalar(value: np.generic, dtype: str) -> str:
    short = _shortest(value)
    return number(short, dtype) if isinstance(short, float) else f"{TYPES[dtype]}({literal(short)})"


@dataclass(frozen=True)
class Link:
    """One op's lines. In a chain, the names that later lines need end in the link's number."""

    translation: Translation
    device: str
    suffix: str = ""
    before: Link | None = None  # the link whose result is this one's x

    def output(self, pick: int) -> str:
        program = self.translation.program
        if pick >= self._returned:
            return f"layer.{program.state[pick - self._returned]}"
        return f"y{self.suffix}" if self._returned == 1 else f"y{self.suffix}_{pick + 1}"

    @property
    def _returned(self) -> int:
        return self.translation.program.returned

    @property
    def arguments(self) -> str:
        return ", ".join([f"f{self.suffix}", *self.translation.primals])

    def inputs(self) -> Iterator[str]:
        """The arrays, the layer and the function."""
        t, program = self.translation, self.translation.program
        if program.seed is not None:
            yield f"{'CUDA' if self.device == 'cuda' else 'Random'}.seed!({literal(program.seed)})"
        for name, tensor in t.tensors().items():
            linked = self.before and origin(program.arrays[name]) == "x"
            yield f"{name} = {self._linked(program.arrays[name]) if linked else array_source(tensor, self.device)}"
        if program.layer:
            yield f"layer = {program.layer}"
        # Of a global, Julia would infer nothing.
        held = [n for n in (*program.arrays, "layer") if n not in t.primals and re.search(rf"\b{n}\b", program.call)]
        function = f"let {', '.join(f'{name} = {name}' for name in held)}; {t.function} end" if held else t.function
        yield f"f{self.suffix} = {function}"

    def forward(self) -> str:
        outputs = self.translation.program.nest.format(*map(self.output, range(self._returned)))
        if not self.translation.primals:
            return f"{outputs} = f{self.suffix}()"
        return f"{outputs}, back{self.suffix} = Zygote.pullback({self.arguments})"

    def cotangent(self, given: Sequence[str]) -> str:
        return f"dy = {self.translation.program.nest.format(*given, *(['nothing'] if self._returned else []))}"

    def drawn_cotangent(self) -> str:
        given = []
        for pick, dy in enumerate(self.translation.cotangents()[: self._returned]):
            if dy and dy.values.size and dy.values.tobytes() == dy.values[0].tobytes() * dy.values.size:
                given.append(f"map(_ -> {_scalar(dy.values[0], dy.dtype)}, {self.output(pick)})")
            else:
                given.append(array_source(dy, self.device, f"size({self.output(pick)})") if dy else "nothing")
        return self.cotangent(given)

    def handed_back(self) -> str:
        """The cotangent of the link before, from this one's gradients."""
        assert self.before is not None
        name = next(name for name, array in self.translation.program.arrays.items() if origin(array) == "x")
        order, pick = self._order(self.translation.program.arrays[name]), self.before.translation.program.picks[0]
        dx = self.gradient(name) + (f"[invperm({order})]" if order else "")
        if self.translation.program.arrays[name].ndim:
            dx = f"reshape({dx}, size({self.before.output(pick)}))"
        return self.before.cotangent([*["nothing"] * pick, dx])

    def gradient(self, name: str) -> str:
        position, *fields = self.translation.path(name)
        return ".".join([f"gradients[{position}]", *map(str, fields)])

    def _linked(self, x: Array) -> str:
        assert self.before is not None
        y, order = self.before.output(self.before.translation.program.picks[0]), self._order(x)
        return f"reshape({y}{f'[{order}]' if order else ''}, {literal(x.shape[::-1])})" if x.ndim else f"only({y})"

    def _order(self, x: Array) -> str:
        """Where in the result of the link before each element of x is, unless they are in the same order."""
        assert self.before is not None
        given = self.translation.call.tensors["x"]
        assert given is not None
        order = self.before.positions(given.values.shape, 0).ravel()[x[PLACE].ravel()]
        return "" if (order == np.arange(order.size)).all() else _vector(order + 1, "Int64")

    def positions(self, shape: Shape, item: int) -> Array:
        """For each element of one of our outputs, its linear index in Julia's, from 0."""
        ours = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        return np.argsort(self.translation.in_julias_order(ours, item)).reshape(shape)


def links_of(adapter: str, calls: Sequence[Call], device: str) -> list[Link]:
    links: list[Link] = []
    for position, call in enumerate(calls, 1):
        translation = Translation(load_bindings(adapter)[call.op, call.api], call)
        links.append(Link(translation, device, str(position) if len(calls) > 1 else "", links[-1] if links else None))
    return links


def with_imports(comments: Sequence[str], body: str, device: str) -> str:
    """The whole script."""
    lines = (["import Zygote"] if "Zygote." in body else []) + (["import Random"] if "Random." in body else [])
    if "base64decode" in body:
        lines += ["using Base64: base64decode"]
    if device in DEVICES:
        lines += [DEVICES[device][0]]
    modules: dict[str, list[str]] = {}
    for module, _, name in (name.rpartition(".") for name in qualified_names(body)):
        modules.setdefault(module, []).append(name)
    lines += [f"using {module}: {', '.join(names)}" for module, names in modules.items()]
    blocks = ["\n".join(f"# {line}" for line in comments), "\n".join(lines), unqualified(body)]
    return "\n\n".join(filter(None, blocks)) + "\n"

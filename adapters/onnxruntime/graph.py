"""The model that a call's bindings build, in ONNX's textual syntax, which the driver and a bug report both parse."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..binding import Function, require
from ..call import Call
from ..drivers.driver import as_outputs

OPSET = 22  # unless a node needs a later one
_IR_VERSIONS = {22: 10, 23: 11, 24: 12, 25: 13, 26: 13, 27: 13, 28: 14}  # by opset
_TYPES = {"float32": "float", "float64": "double"}  # where ONNX has another name

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class GraphValue:
    """A tensor of a graph. A node's result is taken to have the dtype of its first input."""

    graph: Graph
    name: str
    dtype: str
    declared: Shape | None = None

    @cached_property
    def shape(self) -> Shape:
        """That of a node's result takes ONNX's inference, so only the links of a chain should ask for one."""
        return self.graph.inferred(self) if self.declared is None else self.declared

    @property
    def ndim(self) -> int:
        return len(self.shape)


@dataclass(eq=False)
class Graph:
    inputs: list[str] = field(default_factory=list)
    constants: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    opsets: dict[str, int] = field(default_factory=lambda: {"": OPSET})
    counts: Counter[str] = field(default_factory=Counter)

    def fresh(self, stem: str) -> str:
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem]}"

    def text(self, outputs: Sequence[GraphValue]) -> str:
        opsets = ", ".join(f'"{domain}": {version}' for domain, version in self.opsets.items())
        return "\n".join(
            [
                f"<ir_version: {_IR_VERSIONS[self.opsets['']]}, opset_import: [{opsets}]>",
                f"graph ({', '.join(self.inputs)}) => ({_names(outputs)})",
                *([f"<{', '.join(self.constants)}>"] if self.constants else []),
                "{",
                *(f"    {line}" for line in self.nodes),
                "}",
            ]
        )

    def inferred(self, value: GraphValue) -> Shape:
        import onnx

        model = onnx.shape_inference.infer_shapes(onnx.parser.parse_model(self.text([value])), data_prop=True)
        found = model.graph.output[0].type.tensor_type
        known = found.HasField("shape") and all(axis.HasField("dim_value") for axis in found.shape.dim)
        require(known, "ONNX infers no shape for what the link before gives")
        return tuple(axis.dim_value for axis in found.shape.dim)


def model_text(function: Function, call: Call) -> str:
    """Each of the call's tensors is an input, in their order."""
    graph = Graph()
    values = [x and GraphValue(graph, name, x.dtype, x.values.shape) for name, x in call.tensors.items()]
    graph.inputs = [f"{_type(x.dtype, x.shape)} {x.name}" for x in values if x]
    return graph.text(as_outputs(function(*values, **call.options), lambda y: isinstance(y, GraphValue)))


def node(kind: str, /, *inputs: Any, outputs: Any = 1, opset: Any = OPSET, **attributes: Any) -> Any:
    """The result, or results, of a new node. An input or an attribute that is None is left out.

    Whole numbers among the inputs become int64 constants. `outputs` is their number, or the places of those wanted.
    """
    first = next(x for x in inputs if isinstance(x, GraphValue))
    graph, (domain, _, name) = first.graph, kind.rpartition(".")
    graph.opsets |= {"": max(graph.opsets[""], opset)} | ({domain: 1} if domain else {})
    given = [x if x is None or isinstance(x, GraphValue) else constant(first, x, "int64") for x in inputs]
    while given[-1] is None:
        given.pop()
    places = range(outputs) if isinstance(outputs, int) else outputs
    results = {place: GraphValue(graph, graph.fresh(name.lower() + "_"), first.dtype) for place in places}
    written = _names([results.get(place) for place in range(max(places) + 1)])
    graph.nodes.append(f"{written} = {kind}{_attributes(attributes)}({_names(given)})")
    return results[0] if outputs == 1 else list(results.values())


def constant(like: GraphValue, numbers: float | Sequence[float], dtype: str = "") -> Any:
    """A scalar or a vector in the graph of `like`, and by default in its dtype."""
    dtype, graph = dtype or like.dtype, like.graph
    if "float" in dtype and dtype not in _TYPES:  # the syntax has only the bits of a narrow float
        return replace(node("CastLike", constant(like, numbers, "float32"), like), dtype=dtype)
    shape, flat = ((len(numbers),), numbers) if isinstance(numbers, Sequence) else ((), [numbers])
    whole = all(math.isfinite(number) and number == int(number) for number in flat)
    require("float" in dtype or whole, "a constant has the dtype of the input")
    value = GraphValue(graph, graph.fresh("c"), dtype, shape)
    written = ", ".join(repr(float(number) if "float" in dtype else int(number)) for number in flat)
    graph.constants.append(f"{_type(dtype, shape)} {value.name} = {{{written}}}")
    return value


def filled(like: GraphValue, shape: Sequence[int], number: float) -> Any:
    """What stands for an absent tensor that a node insists on."""
    return node("Expand", constant(like, number), shape)


def reshaped(x: GraphValue, shape: Sequence[int]) -> Any:
    return x if x.declared == tuple(shape) else node("Reshape", x, shape, allowzero=1 if 0 in shape else None)


def batched(x: GraphValue, rank: int) -> Any:
    """With a batch axis, given the number of spatial ones."""
    return x if x.ndim == rank + 2 else node("Unsqueeze", x, [0])


def unbatched(y: GraphValue, x: GraphValue, rank: int) -> Any:
    """Without the axis that `batched` gave to x."""
    return y if x.ndim == rank + 2 else node("Squeeze", y, [0])


def begins_then_ends(pairs: Sequence[tuple[int, int]]) -> list[int]:
    """Padding, in ONNX's order."""
    return [pair[end] for end in (0, 1) for pair in pairs]


def _names(values: Sequence[GraphValue | None]) -> str:
    return ", ".join(x.name if x else '""' for x in values)


def _type(dtype: str, shape: Shape) -> str:
    return _TYPES.get(dtype, dtype.replace("_", "")) + (f"[{','.join(map(str, shape))}]" if shape else "")


def _attributes(attributes: Mapping[str, Any]) -> str:
    written = [f"{name} = {_attribute(value)}" for name, value in attributes.items() if value is not None]
    return f"<{', '.join(written)}>" if written else ""


def _attribute(value: Any) -> str:
    """Its type is that of the Python value."""
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, Sequence):
        return f"[{', '.join(map(_attribute, value))}]"
    return repr(float(value) if isinstance(value, float) else int(value))

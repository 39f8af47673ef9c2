"""Compare two runs: pair their ends, walk forward, and walk back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from layerdiff.adapters.models.trace import Trace
from layerdiff.cases.model.dtypes import DOUBLE, PRECISIONS, SINGLE, TF32, Precision, Values
from layerdiff.errors import NothingChecked
from layerdiff.models.cotangents import starting_cotangents
from layerdiff.models.layers import Layer, layers_of
from layerdiff.models.opening import OpenModel

from .backward import Backward
from .closeness import RELATED
from .ends import given_pairs, pair_inputs, pair_outputs, require
from .formulas import Opaque, coarsest
from .forward import add_forward
from .graph import Graph, Node
from .partners import Partners
from .port import Match, Port
from .probes.windows import cropped
from .verdicts import Element, Verdict
from .walk import Walk

Update = Callable[[int, int, str, str], None]


@dataclass(frozen=True)
class Mishap:
    """A difference that has no pair of values to show."""

    node: Node
    reason: str | None
    words: str
    worst: Element | None = None


@dataclass
class Compared:
    """What the walks found. It reads the two traces, so it is of use only while they are open."""

    walk: Walk
    layers: list[Layer]
    outputs: dict[str, tuple[str, Match]]
    forward: list[Node]
    backward: Backward | None = None
    mishaps: list[Mishap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@np.errstate(all="ignore")
def compared(
    models: tuple[OpenModel, OpenModel],
    traces: tuple[Trace, Trace],
    pairs: Mapping[str, str],
    backward: bool,
    update: Update,
) -> Compared:
    trace, port = traces[0], Port(traces[1])
    graph = Graph(trace, precision := _precision(traces))
    partners, layers = Partners(graph, port), layers_of(trace)
    named, outputs, absent = given_pairs(trace, port.trace, pairs), pair_outputs(trace, port), pair_inputs(graph, port)
    named |= {trace.outputs[path]: [match.number] for path, (_, match) in outputs.items()}
    add_forward(graph, port, models[0], layers, {*named, *(() if outputs else trace.outputs.values())})
    if not graph.nodes:
        raise NothingChecked(f"{models[0].model.label} computes none of the outputs that it shares with the port")
    for key, numbers in named.items():
        require(partners, key, numbers)
    start = _cotangents(trace, outputs) if backward else {}
    trace.pull(start)  # first, since it shows which elements matter

    def progress(node: Node) -> None:
        update(graph.place[node], len(graph.nodes), "layers", node.layer.name)

    # A GPU may multiply float32 matrices in fewer digits.
    on_gpu = precision is SINGLE and any(model.model.device != "cpu" for model in models)
    walk = Walk(partners, TF32 if on_gpu else precision, progress)
    walk.go()
    result = Compared(walk, layers, outputs, list(graph.nodes))
    if absent:
        result.notes.append(f"The port did not get the same values as the original's input {', '.join(absent)}.")
    _refuse_strangers(result, models)
    result.mishaps = _unshared(result) + _lost_in_the_original(result)
    if start:
        _walk_back(result, models[0], start)
    return result


def _precision(traces: tuple[Trace, Trace]) -> Precision:
    """The coarsest in which either model keeps a result."""
    dtypes = {v.dtype for trace in traces for v in trace.values if v.is_float and v.role in ("result", "parameter")}
    return coarsest([DOUBLE, *(PRECISIONS[dtype] for dtype in sorted(dtypes))])


def _cotangents(trace: Trace, outputs: Mapping[str, object]) -> dict[int, Values]:
    shared = {path: trace.outputs[path] for path in outputs}
    part = Trace(trace.shelf, trace.values, outputs=shared)
    return starting_cotangents(part)


def _walk_back(result: Compared, original: OpenModel, start: dict[int, Values]) -> None:
    walk = result.walk
    graph, port = walk.graph, walk.partners.port
    theirs: dict[int, Values] = {}
    for number, dy in start.items():
        match = graph.anchors.get(number) or next(
            m for p, (_, m) in result.outputs.items() if graph.trace.outputs[p] == number
        )
        theirs[match.number] = theirs.get(match.number, 0) + match.layout.back(
            dy, port.trace.values[match.number].shape
        )
    port.trace.pull(theirs)
    for what, trace, own in (("original", graph.trace, start), ("port", port.trace, theirs)):
        if not trace.cotangents.keys() - own.keys():
            result.notes.append(f"No gradient was compared, since none flows through the {what}.")
            return
    result.backward = Backward(walk.partners, original)
    result.backward.build(start, walk.blamed)
    walk.go(len(result.forward))


def _refuse_strangers(result: Compared, models: tuple[OpenModel, OpenModel]) -> None:
    walk = result.walk
    graph, parted = walk.graph, {verdict.stretch.key for verdict in walk.verdicts if _unrelated(verdict)}
    paired = (key for key in graph.anchors if key in graph.maker and key not in parted)
    if any(_computed(graph, key) and np.ptp(graph.anchors[key].read()) != 0 for key in paired):
        return
    if not any(verdict.stretch.key not in parted for verdict in walk.verdicts) and (parted or not result.outputs):
        shapes = _returned(graph.trace), _returned(walk.partners.port.trace)
        raise NothingChecked(
            "{} and {} have nothing in common: no layer of the first gives what any of the second does. "
            "They return {} and {}. See that both get the same inputs and weights, and give port_inputs= if the port "
            "takes another layout.".format(*(model.model.label for model in models), *shapes)
        )


def _unrelated(verdict: Verdict) -> bool:
    return (
        verdict.explanation is None
        and verdict.stretch.apart > RELATED
        and np.isfinite(verdict.worst.got if verdict.worst else 0)
    )


def _computed(graph: Graph, key: int) -> bool:
    return any(node.computes or any(map(graph.is_weight, node.inputs)) for node in graph.cone(key))


def _unshared(result: Compared) -> list[Mishap]:
    """With no output to compare, the two part where the matches end."""
    walk = result.walk
    if result.outputs:
        return []
    graph, port = walk.graph, walk.partners.port
    open_keys = (key for end in graph.trace.outputs.values() if end in graph.maker for key in walk.unexplained(end))
    nodes = sorted({graph.maker[key] for key in open_keys if key not in graph.anchors}, key=graph.place.__getitem__)
    node = next((node for node in nodes if node.computes), nodes[0] if nodes else graph.nodes[-1])
    if nodes and not isinstance(node.formula, Opaque) and (words := cropped(graph, port, node)):
        return [Mishap(node, "padding", words)]
    ours, theirs = _returned(graph.trace), _returned(port.trace)
    where = "the port has no such value, nor any later one, and" if nodes else "every layer matches, but the port"
    return [Mishap(node, None, f"{where} returns {theirs} where the original returns {ours}")]


def _lost_in_the_original(result: Compared) -> list[Mishap]:
    """The walk holds the port to the original's formula, and so does not see that the original's own run overflows."""
    graph = result.walk.graph

    def lost(key: int) -> Element | None:
        if not graph.is_float(key) or np.isfinite(real := graph.real[key]()).all():
            return None
        want = graph.exact(key)
        if not (bad := np.isfinite(want) & ~np.isfinite(real) & (np.isnan(real) | (want > -1e4))).any():
            return None
        index = tuple(map(int, np.argwhere(bad)[0]))
        return Element(index, float(want[index]), float(real[index]), 0)

    if not any(lost(graph.trace.outputs[path]) for path in result.outputs):
        return []
    node, worst = next((node, one) for node in result.forward for key in node.outputs if (one := lost(key)))
    words = f"the original itself gives {worst.want} here, where its formula and the port have a number"
    return [Mishap(node, "overflow", words, worst)]


def _returned(trace: Trace) -> str:
    return ", ".join(str(trace.values[number].shape) for number in list(trace.outputs.values())[:3]) or "no tensor"

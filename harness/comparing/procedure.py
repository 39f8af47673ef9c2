"""Compare two runs: pair their ends, walk forward, and walk back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from layerdiff.adapters.models.trace import Trace
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import coarsest
from layerdiff.cases.model.dtypes import DOUBLE, SINGLE, TF32, Precision, Values
from layerdiff.errors import NothingChecked
from layerdiff.models.cotangents import starting_cotangents
from layerdiff.models.layers import Layer, layers_of
from layerdiff.models.opening import OpenModel

from .backward import Backward
from .closeness import RELATED
from .ends import given_pairs, misshapen, pair_inputs, pair_outputs, require
from .formulas import AsSeen
from .forward import add_forward
from .graph import LayerGraph, Node
from .partners import Partners
from .port import Match, Port
from .probes.windows import cropped
from .result import shown
from .verdicts import Element, Ruling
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
    if not any(trace.values[number].size for number in trace.outputs.values()):
        raise NothingChecked(f"{models[0].model.label} returns no elements, so there is nothing to compare")
    graph = LayerGraph(trace, precision := _precision(traces))
    partners, layers = Partners(graph, port), layers_of(trace)
    named, outputs, absent = given_pairs(trace, port.trace, pairs), pair_outputs(trace, port), pair_inputs(graph, port)
    named |= {trace.outputs[path]: [match.number] for path, (_, match) in outputs.items()}
    odd = misshapen(trace, port.trace, outputs) if outputs else list(trace.outputs)
    add_forward(graph, port, models[0], layers, {*named, *(trace.outputs[path] for path in odd)})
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
    if all(model.model.dtype != precision.name for model in models):
        result.notes += _narrowing(traces, precision.name)
    _refuse_strangers(result, models)
    result.mishaps = _unshared(result, odd) + _lost_in_the_original(result) + _stray_cast(result, models[1])
    if start:
        _walk_back(result, models[0], start)
    return result


def _precision(traces: tuple[Trace, Trace]) -> Precision:
    """The coarsest in which either model keeps a result."""
    dtypes = {v.dtype for trace in traces for v in trace.values if v.is_float and v.role in ("result", "parameter")}
    return coarsest({DOUBLE.name, *dtypes})


def _narrowing(traces: tuple[Trace, Trace], dtype: str) -> list[str]:
    """Where mixed precision begins, since it makes the whole comparison lenient."""
    return [
        f"The {role} computes in {dtype}, first in {shown(step.scope[-1].name if step.scope else '')}."
        for role, trace in zip(("original", "port"), traces, strict=True)
        if (step := next((s for s in trace.operations if any(trace.values[n].dtype == dtype for n in s.results)), None))
    ]


def _stray_cast(result: Compared, model: OpenModel) -> list[Mishap]:
    """16 bits in a part of the port alone. In mixed precision most layers with weights would have them."""
    graph, port = result.walk.graph, result.walk.partners.port
    dtype, values = graph.precision.name, port.trace.values
    if not graph.precision.narrow or dtype in (model.model.dtype, *(value.dtype for value in graph.trace.values)):
        return []
    calls = (call for call in port.trace.calls.values() if OPS[call.op].family in ("linear", "convolution"))
    products = [values[one.value].dtype for call in calls for one in call.outputs if one]
    first = next((number for number in sorted(port.makers) if values[number].dtype == dtype), None)
    if first is None or 2 * products.count(dtype) >= len(products):
        return []
    paired = (node for node in result.forward if node.computes)
    later = (n for n in paired if any(key in graph.anchors and graph.anchors[key].number >= first for key in n.outputs))
    words = f"the port goes down to {dtype} in {shown(port.name(first))}, which also hides any smaller difference"
    return [Mishap(next(later, result.forward[-1]), "lower precision", words)]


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
    misread = {number for verdict in walk.verdicts if verdict.differs for number in verdict.stretch.sources}
    result.backward.build(start, walk.blamed, misread)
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


def _unrelated(verdict: Ruling) -> bool:
    return (
        verdict.explanation is None
        and verdict.stretch.apart > RELATED
        and np.isfinite(verdict.worst.got if verdict.worst else 0)
    )


def _computed(graph: LayerGraph, key: int) -> bool:
    return any(node.computes or any(map(graph.is_weight, node.inputs)) for node in graph.cone(key))


def _unshared(result: Compared, paths: list[str]) -> list[Mishap]:
    """On the way to these outputs, which the port lacks, the two part where the matches end."""
    walk = result.walk
    if not paths:
        return []
    graph, port = walk.graph, walk.partners.port
    ends = [end for path in paths if (end := graph.trace.outputs[path]) in graph.maker]
    open_keys = (key for end in ends for key in walk.unexplained(end))
    nodes = sorted({graph.maker[key] for key in open_keys if key not in graph.anchors}, key=graph.place.__getitem__)
    node = next((node for node in nodes if node.computes), nodes[0] if nodes else graph.nodes[-1])
    if nodes and not isinstance(node.formula, AsSeen) and (words := cropped(graph, port, node)):
        return [Mishap(node, "padding", words)]
    ours, theirs = (_returned(trace, paths if result.outputs else ()) for trace in (graph.trace, port.trace))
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


def _returned(trace: Trace, paths: Sequence[str] = ()) -> str:
    shapes = (
        f"{trace.values[trace.outputs[path]].shape}{f' as {path}' * bool(paths)}" for path in paths or trace.outputs
    )
    return ", ".join(itertools.islice(shapes, 3)) or "no tensor"

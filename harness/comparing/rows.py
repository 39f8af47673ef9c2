"""A row for each of the original's layer calls, forward and backward."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from layerdiff.models.layers import Layer
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.whole_model import AGREED, FUSED, NOT_JUDGED, LayerRow

from .closeness import relative_error
from .formulas import AsSeen, wide
from .graph import Node
from .procedure import Compared

UNUSED = "no shared output depends on it"


@np.errstate(all="ignore")
def rows_of(result: Compared, dtype: str, findings: Mapping[tuple[range, str], Finding]) -> list[LayerRow]:
    """`findings` are by their layer's operations and their stage."""
    graph, forward = result.walk.graph, {node.layer.operations: node for node in result.forward}
    backward: dict[range, list[Node]] = {}
    for one in graph.nodes[len(result.forward) :]:
        backward.setdefault(one.layer.operations, []).append(one)
    rows: dict[str, list[LayerRow]] = {"forward": [], "gradient": []}
    layers = [layer for layer in result.layers if layer.operations in forward or _has_floats(result, layer)]
    for depth, layer in enumerate(layers):
        shapes = " -> ".join(_shapes(result, keys) for keys in (layer.inputs, layer.outputs))
        blank = LayerRow(
            layer.name, layer.op, dtype, "forward", None, None, None, NOT_JUDGED, depth, layer.kind, shapes
        )
        node, own = forward.get(layer.operations), {}
        own["forward"] = _row(result, blank, [node]) if node else replace(blank, note=UNUSED)
        if nodes := backward.get(layer.operations):
            partner = own["forward"].partner
            own["gradient"] = replace(_row(result, blank, nodes), stage="gradient", partner=partner)
        elif node and result.backward and node in result.backward.skipped:
            own["gradient"] = replace(blank, stage="gradient", note=result.backward.skipped[node])
        for stage, row in own.items():
            if finding := findings.get((layer.operations, stage)):
                row = replace(row, status=finding.severity, finding=finding.id, note=finding.cause)
            rows[stage].append(row)
    return rows["forward"] + rows["gradient"]


def _has_floats(result: Compared, layer: Layer) -> bool:
    graph = result.walk.graph
    return any(map(graph.is_float, layer.outputs)) and not all(map(graph.is_weight, layer.inputs))


def _shapes(result: Compared, keys: Sequence[int]) -> str:
    graph = result.walk.graph
    return ", ".join([str(graph.shapes[key]) for key in keys if not graph.is_weight(key)][:3]) or "()"


def _row(result: Compared, blank: LayerRow, nodes: list[Node]) -> LayerRow:
    walk = result.walk
    graph, keys = walk.graph, [key for node in nodes for key in node.outputs]
    paired = [key for key in keys if key in graph.anchors]
    own = [error for key in paired if (error := walk.errors.get(key)) is not None]
    accumulated = [
        relative_error(wide(graph.real[key]()), graph.anchors[key].read()) for key in paired if key in graph.real
    ]
    kept = [
        node.samples[key].size / graph.trace.values[n].size
        for node in nodes
        for key in node.samples
        if result.backward and (n := result.backward.of.get(key)) is not None
    ]
    row = replace(
        blank,
        own_error=max(own, default=None),
        accumulated_error=max((error for error in accumulated if error is not None), default=None),
        partner=walk.partners.port.name(graph.anchors[paired[0]].number) if paired else "",
        held_to="the original",
        sampled=min(kept, default=1.0),
    )
    if opaque := next((node.formula for node in nodes if isinstance(node.formula, AsSeen)), None):
        return replace(row, note=opaque.why)
    verdicts = [verdict for verdict in walk.verdicts if any(node in verdict.stretch.nodes for node in nodes)]
    if any(node in walk.blamed for node in nodes):
        why = next((verdict.unjudged for verdict in verdicts if verdict.unjudged), "")
        if why or not any(verdict.explanation for verdict in verdicts):
            return replace(row, note=why or "the port shows no value between it and a difference")
        return replace(row, status=FUSED, note="it agrees once the difference beside it is allowed for")
    if paired:
        return replace(row, status=AGREED)
    if any(key in walk.explained for key in keys):
        return replace(row, status=FUSED)
    return replace(row, note="the port has no such value, nor any that depends on it")

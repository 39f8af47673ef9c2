"""What is paired before the walk begins: the inputs, the outputs, and the modules that the user names."""

from __future__ import annotations

from collections.abc import Mapping

from layerdiff.adapters.models.trace import Trace, Visit
from layerdiff.errors import UsageError, unknown

from .closeness import RELATED, Estimate
from .formulas import wide
from .graph import LayerGraph
from .partners import Partners
from .port import Match, Port


def pair_inputs(graph: LayerGraph, port: Port) -> list[str]:
    """Returns the names of the float inputs that the port did not get."""
    theirs, absent = [n for n, value in enumerate(port.trace.values) if value.role == "input" and value.is_float], []
    for number, value in enumerate(graph.trace.values):
        if value.role == "input" and value.is_float and value.size:
            estimate = Estimate.rough(value.read(), graph.precision.eps)
            nearest = port.nearest(estimate, [n for n in theirs if port.trace.values[n].size == value.size])
            if nearest and estimate.excess(nearest[0][1].read()) <= 1:
                graph.anchors[number] = nearest[0][1]
            else:
                absent.append(value.name)
    return absent


def pair_outputs(trace: Trace, port: Port) -> dict[str, tuple[str, Match]]:
    """For each path in the original's result that the port shares, the port's path and value.

    Two outputs of one size belong together if they are alike or have one name. So do any that are left over, if both
    models have as many outputs, or if there is no other pair.
    """
    options = []
    for own_place, (path, number) in enumerate(trace.outputs.items()):
        value = trace.values[number]
        for place, (other, theirs) in enumerate(port.trace.outputs.items()):
            if 0 < value.size == (got := port.trace.values[theirs]).size and value.is_float == got.is_float:
                distance, match = port.nearest(Estimate.rough(wide(value.read()), 0), [theirs])[0]
                named = path == other and _same_name(trace, port.trace, path)
                alike = distance <= RELATED and value.size > 1
                by_name = named and not path.rpartition(".")[2].isdigit()
                rank = (0, 0.0) if by_name else (1, distance) if alike else (2, 0.0) if named else (3, 0.0)
                options.append((rank, abs(place - own_place), path, other, match))
    found: dict[str, tuple[str, Match]] = {}
    for (tier, _), _, path, other, match in sorted(options, key=lambda option: option[:2]):
        free = path not in found and all(other != taken for taken, _ in found.values())
        if free and (tier < 3 or not found or len(trace.outputs) == len(port.trace.outputs)):
            found[path] = other, match
    return {path: found[path] for path in trace.outputs if path in found}


def misshapen(trace: Trace, port: Trace, outputs: Mapping[str, tuple[str, Match]]) -> list[str]:
    """The outputs that both models have by one name, and that could not be paired."""
    left = port.outputs.keys() - {other for other, _ in outputs.values()} - outputs.keys()
    paths = (path for path in trace.outputs if path in left and _same_name(trace, port, path))
    return [path for path in paths if trace.values[trace.outputs[path]].size]


def _same_name(trace: Trace, port: Trace, path: str) -> bool:
    """A position is a name only among as many outputs."""
    return len(trace.outputs) == len(port.outputs) or not path.rpartition(".")[2].isdigit()


def require(partners: Partners, key: int, numbers: list[int]) -> None:
    def matches() -> list[Match]:
        return [one for number in numbers for one in partners.port.in_each_layout(number, partners.graph.shapes[key])]

    partners.named[key] = matches
    partners.required.add(key)


def given_pairs(trace: Trace, port: Trace, pairs: Mapping[str, str]) -> dict[int, list[int]]:
    """For each result of a named module, those of its partner's call that may be it."""
    ours, theirs = _results_by_module(trace), _results_by_module(port)
    found: dict[int, list[int]] = {}
    for name, partner in pairs.items():
        for what, one, known in (("original", name, ours), ("port", partner, theirs)):
            if one not in known:
                raise unknown(f"module of the {what} in pairs:", one, filter(None, known))
        for turn, results in enumerate(ours[name]):
            calls = [theirs[partner][turn]] if len(theirs[partner]) == len(ours[name]) else theirs[partner]
            fitting = {key: [n for call in calls for n in call if _fits(trace, port, key, n)] for key in results}
            if not any(fitting.values()):
                shapes = _shapes(trace, results), _shapes(port, calls[0])
                raise UsageError(
                    f"pairs joins {name}, which gives {shapes[0]}, with {partner}, which gives {shapes[1]}"
                )
            found |= {key: numbers for key, numbers in fitting.items() if numbers}
    return found


def _fits(trace: Trace, port: Trace, key: int, number: int) -> bool:
    return trace.values[key].size == port.values[number].size > 0


def _shapes(trace: Trace, numbers: list[int]) -> str:
    return ", ".join(str(trace.values[number].shape) for number in numbers) or "no floats"


def _results_by_module(trace: Trace) -> dict[str, list[list[int]]]:
    """For each call of each module, the floats that it makes and that something outside it reads."""
    last_read = {value: position for position, one in enumerate(trace.operations) for value in one.operands}
    last_read |= dict.fromkeys(trace.outputs.values(), len(trace.operations))
    positions: dict[Visit, list[int]] = {}
    for position, one in enumerate(trace.operations):
        for visit in one.scope:
            positions.setdefault(visit, []).append(position)
    found: dict[str, list[list[int]]] = {}
    for visit, own in positions.items():
        made = (value for position in own for value in trace.operations[position].results)
        leaving = [value for value in made if last_read.get(value, -1) > own[-1] and trace.values[value].is_float]
        found.setdefault(visit.name, []).append(leaving)
    return found

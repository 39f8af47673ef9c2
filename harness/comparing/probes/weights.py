"""The original's own weights in another order."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from layerdiff.cases.model.dtypes import Values

from ..graph import Change
from ..pieces import COUNTS, cover
from ..stretch import Explanation, Stretch
from .functions import LOGISTIC

TRANSPOSED, PERMUTED, GATES, NOT_LOADED = "transposed weight", "permuted weight", "gate order", "weight not loaded"


def with_weights(stretch: Stretch, reason: str, words: str, values: Mapping[int, Values]) -> Explanation:
    """`words` have {} for the weights' names."""
    names = [stretch.graph.trace.values[key].name or "a constant" for key in values]
    shown = ", ".join(names[:2]) + f" and {len(names) - 2} more" if len(names) > 3 else " and ".join(names)
    node = min(map(stretch.reader, values), key=stretch.graph.place.__getitem__)
    return Explanation(reason, words.replace("{}", shown), node, Change(values), weights=tuple(values))


def missing(stretch: Stretch) -> list[int]:
    """The weights of which the port lacks all or a part, on its own way through the stretch."""
    graph, numbers = stretch.graph, [number for number in stretch.sources if stretch.port.is_weight(number)]
    covers = {key: cover(stretch.port, numbers, graph.exact(key), graph.precision) for key in stretch.weights}
    return [key for key, blocks in covers.items() if not all(blocks.values())]


def has_gates(stretch: Stretch, key: int) -> bool:
    later = stretch.nodes[stretch.nodes.index(stretch.reader(key)) :]
    return any(not node.formula.names.isdisjoint(LOGISTIC) for node in later)


def transpositions(x: Values) -> Iterator[tuple[str, Values]]:
    for one, other in itertools.combinations(range(x.ndim), 2):
        if x.shape[one] == x.shape[other] > 1:
            yield "transposed" + (f" in the axes {one} and {other}" if x.ndim > 2 else ""), x.swapaxes(one, other)
    if (matrix := x.squeeze()).ndim == 2 and matrix.shape[0] != matrix.shape[1]:
        yield "reshaped where it should be transposed", matrix.reshape(matrix.shape[::-1]).T.reshape(x.shape)
        yield "transposed and then reshaped", matrix.T.reshape(x.shape)
        axis, count = int(np.argmax(matrix.shape)), max(matrix.shape) / min(matrix.shape)
        if count in COUNTS:
            blocks = [block.T for block in np.split(matrix, int(count), axis)]
            yield "transposed block by block", np.concatenate(blocks, axis).reshape(x.shape)


def transposed(stretch: Stretch) -> Iterator[Explanation]:
    together: dict[str, dict[int, Values]] = {}
    for key in stretch.weights:
        for words, x in transpositions(stretch.graph.exact(key)):
            together.setdefault(words, {})[key] = x
            yield with_weights(stretch, TRANSPOSED, f"matches with {{}} {words}", {key: x})
    for words, values in together.items():
        if len(values) > 1:
            yield with_weights(stretch, TRANSPOSED, f"matches with {{}} {words}", values)


def in_order(x: Values, order: Sequence[int], axis: int) -> Values:
    blocks = np.split(x, len(order), axis)
    return np.concatenate([blocks[index] for index in order], axis)


def block_words(stretch: Stretch, key: int, order: Sequence[int]) -> tuple[str, str]:
    gates = len(order) > 2 and has_gates(stretch, key)
    listed = ", ".join(str(index + 1) for index in order)
    return (
        GATES if gates else PERMUTED,
        f"matches with the {'gates' if gates else 'blocks'} of {{}} in the order {listed}",
    )


def in_other_blocks(stretch: Stretch) -> Iterator[Explanation]:
    """Gates, or the parts of a fused projection. All of a layer's weights go together, and then fewer."""
    graph, tries = stretch.graph, []
    for node in stretch.nodes:
        keys = [key for key in node.inputs if graph.is_weight(key)]
        for end in (0, -1) if any(len(graph.shapes[key]) > 1 for key in keys) else ():
            for length in dict.fromkeys(graph.shapes[key][end] for key in keys if len(graph.shapes[key]) > 1):
                own = [key for key in keys if graph.shapes[key][end] == length]
                counts = [count for count in COUNTS if length % count == 0]
                for rank, group in enumerate(_groups(stretch, own)):
                    tries += [(rank > 0, len(own) < len(keys), rank, count, end, group) for count in counts]
    for *_, count, end, group in sorted(tries, key=lambda one: one[:3]):
        for order in list(itertools.permutations(range(count)))[1:]:
            values = {key: in_order(graph.exact(key), order, end) for key in group}
            yield with_weights(stretch, *block_words(stretch, group[0], order), values)
    yield from _among_equals(stretch)


def _groups(stretch: Stretch, keys: list[int]) -> list[tuple[int, ...]]:
    """All, those of each direction or level, the matrices, the vectors and each alone."""
    is_matrix = {key: len(stretch.graph.shapes[key]) > 1 for key in keys}
    cells: list[list[int]] = []
    for key in keys:
        if not cells or (is_matrix[key] and not is_matrix[cells[-1][-1]]):
            cells.append([])
        cells[-1].append(key)
    kinds = [[key for key in keys if is_matrix[key] == wanted] for wanted in (True, False)]
    return list(dict.fromkeys(tuple(group) for group in (keys, *cells, *kinds, *([key] for key in keys)) if group))


def _among_equals(stretch: Stretch) -> Iterator[Explanation]:
    """Where each gate or projection has weights of its own, those of two may have changed places."""
    graph = stretch.graph
    owners: dict[str, list[int]] = {}
    for key in stretch.weights:
        owners.setdefault(graph.trace.values[key].name.rpartition(".")[0], []).append(key)
    swaps = [[pair] for pair in itertools.combinations(stretch.weights, 2)]
    swaps += [list(zip(one, other, strict=False)) for one, other in itertools.combinations(owners.values(), 2)]
    for pairs in swaps:
        if all(graph.shapes[one] == graph.shapes[other] for one, other in pairs):
            values = {one: graph.exact(other) for pair in pairs for one, other in (pair, pair[::-1])}
            yield with_weights(stretch, PERMUTED, "matches with {} in each other's place", values)


def reordered(stretch: Stretch) -> Iterator[Explanation]:
    for key in stretch.weights:
        x = stretch.graph.exact(key)
        long = [axis for axis, length in enumerate(x.shape) if length > 1]
        for axes in (axes for count in (2, 1, 3) for axes in itertools.combinations(long, count)):
            words = f"matches with {{}} reversed along {'axis' if len(axes) == 1 else 'the axes'} "
            yield with_weights(stretch, PERMUTED, words + " and ".join(map(str, axes)), {key: np.flip(x, axes)})


def left_as_made(stretch: Stretch) -> Iterator[Explanation]:
    """The port may lack a weight altogether, or have folded it into another."""
    vectors = [key for key in stretch.weights if len(stretch.graph.shapes[key]) == 1]
    groups = (
        [[key] for key in stretch.weights] + [list(pair) for pair in itertools.combinations(vectors, 2)] + [vectors]
    )
    for keys in filter(None, groups):
        for fills in itertools.product((0, 1), repeat=len(keys)) if len(keys) <= 2 else [(0,) * len(keys)]:
            values = {key: np.full(stretch.graph.shapes[key], float(n)) for key, n in zip(keys, fills, strict=True)}
            words = " and ".join(dict.fromkeys("ones" if fill else "zeros" for fill in fills))
            yield with_weights(stretch, NOT_LOADED, f"matches with {words} for {{}}", values)

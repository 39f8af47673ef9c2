"""Cut a large layer down to a sample. It keeps the largest element, which is the first to overflow, and the last."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from layerdiff.adapters.call import Tensor
from layerdiff.cases.declare.catalogue import Item, Op
from layerdiff.cases.model.dtypes import Values

from .magnitudes import widened
from .op_axes import ATTENTION, labels_of
from .posing import Posed

SAMPLE = 2**17  # elements in all of a sample's tensors, where its axes allow
MOST = 2**23  # and beyond this a case is not judged at all
FEWEST = 4  # of an axis, for as long as that keeps a sample below `DEAR`
DEAR = 2**20

Axes = Mapping[int, str]  # the labels of one tensor's axes that can be cut


def samples(op: Op, posed: Posed) -> Iterator[Posed]:
    """Cases of the op that between them hold a part of each result, as the framework gave it at full size."""
    if cost(op, _shapes(posed)) <= SAMPLE:
        yield posed
        return
    posed = _with_mask_spelt_out(posed) if op.name == ATTENTION else posed
    shapes = _shapes(posed)
    labels = labels_of(op, {name: shapes[name] for name in posed.tensors}, op.complete(posed.options))
    axes, lengths = _cuttable(labels, shapes)
    groups: defaultdict[frozenset[str], list[Item]] = defaultdict(list)
    for item in posed.results:
        groups[frozenset(axes[item].values())].append(item)
    for own, items in groups.items():

        def cost_at(counts: Mapping[str, int]) -> int:
            cut = {k: tuple(counts.get(axes[k].get(a, ""), n) for a, n in enumerate(s)) for k, s in shapes.items()}
            return cost(op, cut)

        counts = _counts({label: lengths[label] for label in sorted(own)}, cost_at)
        peak = _peak(posed.results[items[0]].values)
        wanted = {label: peak[axis] for axis, label in axes[items[0]].items()}
        picks = {label: _picked(lengths[label], count, wanted[label]) for label, count in counts.items()}
        kept = {key: {axis: picks[label] for axis, label in axes[key].items() if label in picks} for key in shapes}
        part = _cut(replace(posed, differentiate=tuple(item for item in items if isinstance(item, str))), kept, items)
        yield replace(part, share=math.prod(count / lengths[label] for label, count in counts.items()))


def fewer_rows(posed: Posed, weights: Collection[str], budget: int, works: Callable[[Posed], bool]) -> Posed:
    """A smaller call of a layer whose axes are unknown, and with no results yet. Each axis is tried with `works`."""
    data = {name: x.values for name, x in posed.tensors.items() if name not in weights}
    if not data or posed.size <= budget:
        return posed
    lead = max(data, key=lambda name: data[name].size)
    peak, rank = _peak(data[lead]), data[lead].ndim
    for axis in sorted(range(rank - 1), key=lambda axis: -data[lead].shape[axis]):
        length = data[lead].shape[axis]
        if (count := max(length * budget // posed.size, min(length, 2))) >= length:
            continue
        picks, kept = _picked(length, count, peak[axis]), {}
        for key, shape in _shapes(posed).items():
            places = (place for place in (axis - rank + len(shape), axis) if 0 <= place < len(shape))
            place = next((place for place in places if shape[place] == length and key not in weights), None)
            kept[key] = {} if place is None else {place: picks}
        if works(smaller := _cut(posed, kept, list(posed.results))):
            posed = replace(smaller, share=posed.share * count / length)
    return posed


def cost(op: Op, shapes: Mapping[Item, tuple[int, ...]]) -> int:
    scores = math.prod(shapes[0][:-1]) * shapes["key"][-2] if op.name == ATTENTION else 0
    return scores + sum(map(math.prod, shapes.values()))


def cost_of(op: Op, posed: Posed) -> int:
    return cost(
        op, {0: posed.tensors["query"].values.shape, **_shapes(posed)} if op.name == ATTENTION else _shapes(posed)
    )


def _shapes(posed: Posed) -> dict[Item, tuple[int, ...]]:
    outputs = {item: y for item, y in (*posed.results.items(), *enumerate(posed.cotangents)) if y}
    return {key: x.values.shape for key, x in (*outputs.items(), *posed.tensors.items())}


def _cuttable(
    labels: Mapping[Item, tuple[str, ...]], shapes: Mapping[Item, tuple[int, ...]]
) -> tuple[dict[Item, Axes], dict[str, int]]:
    """An axis of length 1 is broadcast. Two other lengths under one label, as of grouped heads, cannot be cut alike."""
    axes: dict[Item, dict[int, str]] = {}
    seen: defaultdict[str, set[int]] = defaultdict(set)
    for key, shape in shapes.items():
        pairs = zip(reversed(range(len(shape))), reversed(labels.get(key, ())), strict=False)
        axes[key] = {axis: label for axis, label in pairs if label and shape[axis] > 1}
        for axis, label in axes[key].items():
            seen[label].add(shape[axis])
    lengths = {label: min(own) for label, own in seen.items() if len(own) == 1}
    return {key: {a: label for a, label in own.items() if label in lengths} for key, own in axes.items()}, lengths


def _counts(counts: dict[str, int], cost_at: Callable[[Mapping[str, int]], int]) -> dict[str, int]:
    for fewest, budget in ((FEWEST, SAMPLE), (1, DEAR)):
        while cost_at(counts) > budget:
            halved = [counts | {label: max(count // 2, fewest)} for label, count in counts.items() if count > fewest]
            if not halved or cost_at(best := min(halved, key=cost_at)) > 0.95 * cost_at(counts):
                break
            counts = best
    return counts


def _peak(x: Values) -> tuple[int, ...]:
    """argmax takes a NaN for the largest."""
    x = widened(x)
    if not x.size or x.dtype.kind != "f":
        return (0,) * x.ndim
    high, low = int(x.argmax()), int(x.argmin())
    return tuple(map(int, np.unravel_index(low if -x.flat[low] > x.flat[high] else high, x.shape)))


def _picked(length: int, count: int, wanted: int) -> Values:
    order = dict.fromkeys((wanted, length - 1, *np.random.default_rng(length).permutation(length)[:count].tolist()))
    return np.sort(list(order)[:count])


def _cut(posed: Posed, kept: Mapping[Item, Mapping[int, Values]], items: Collection[Item]) -> Posed:
    def cut(key: Item, x: Tensor) -> Tensor:
        values = x.values
        for axis, picks in kept[key].items():
            values = values.take(picks, axis)
        return Tensor(values, x.dtype) if kept[key] else x

    def both(item: Item) -> dict[int, Values]:
        before = posed.kept.get(item, {})
        return {
            **before,
            **{axis: before[axis][picks] if axis in before else picks for axis, picks in kept[item].items()},
        }

    return replace(
        posed,
        tensors={name: cut(name, x) for name, x in posed.tensors.items()},
        cotangents=tuple(dy and cut(position, dy) for position, dy in enumerate(posed.cotangents)),
        results={item: cut(item, posed.results[item]) for item in items},
        kept={item: both(item) for item in items},
    )


def _with_mask_spelt_out(posed: Posed) -> Posed:
    """Which keys a query may see then no longer follows from its place."""
    if not posed.options.get("is_causal") or "attn_mask" in posed.tensors:
        return posed
    queries, keys = (posed.tensors[name].values.shape[-2] for name in ("query", "key"))
    mask = np.tri(queries, keys, dtype=np.bool_)
    options = {name: value for name, value in posed.options.items() if name != "is_causal"}
    return replace(posed, tensors={**posed.tensors, "attn_mask": Tensor(mask, "bool")}, options=options)

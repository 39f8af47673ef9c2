"""Attention under another mask, and layers that treat padded positions otherwise."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from layerdiff.adapters.program import Kind, Step
from layerdiff.cases.model.dtypes import Values

from ..closeness import MASKED, gaps
from ..formulas import called
from ..graph import Change, Node
from ..stretch import Explanation, Stretch

SELECTS = ("where", "masked_fill", "select_n", "select", "selectv2")
MAXIMA = ("amax", "max", "reduce_max")
LOWEST = -1e30  # a row of nothing else gets equal weights, where -inf gives it none


def _unmasked(step: Step, operands: list[Values]) -> list[Values] | None:
    """A step's result without the mask that it applies. None if it applies none."""
    floats = [x for x in operands if x.dtype.kind == "f"]
    if step.kind is Kind.ADD and any(_is_mask(x) for x in floats):
        return list(step.run(*(np.zeros_like(x) if _is_mask(x) else x for x in operands)))
    if called(step) in SELECTS and (y := step.run(*operands)[0]).dtype.kind == "f" and (y <= MASKED).any():
        kept = next((x for x in floats if not (x <= MASKED).all()), np.zeros(()))
        return [np.where(y <= MASKED, kept, y)]
    return None


def _is_mask(x: Values) -> bool:
    return bool(x.dtype.kind == "f" and (low := x <= MASKED).any() and (low | (x == 0)).all())


def attention(stretch: Stretch) -> Iterator[Explanation]:
    masking: list[Node] = []
    logits: list[tuple[Node, int, Values]] = []

    def look(node: Node, step: Step, operands: list[Values]) -> None:
        if _unmasked(step, operands):
            masking.append(node)
        if called(step) in MAXIMA and step.kind is Kind.RANK and "exp" in node.formula.names and operands[0].ndim > 1:
            logits.append((node, step.operands[0], operands[0] > MASKED))

    stretch.exact(Change(steps={node: partial(look, node) for node in stretch.nodes}))
    bare = dict.fromkeys(stretch.nodes, _unmasked)
    for node, value, own in logits[:2]:
        named = next((one for one in reversed(masking) if stretch.graph.place[one] <= stretch.graph.place[node]), node)
        if (blind := _with_no_key(stretch, node, value, own)) is not None:
            words = "matches except at queries whose keys are all masked, such as padding, which have no right value"
            yield Explanation("mask", words, named, excused=blind, harmless=True)
        for words, mask in _masks(stretch, own):
            for fill in (-np.inf,) if mask.any(-1).all() else (-np.inf, LOWEST):
                edit = partial(_masked, value, np.where(mask, 0, fill))
                yield Explanation("mask", f"matches with {words}", named, Change(steps=bare | {node: edit}))
        words = "matches with the mask added to the logits as ones and zeros"
        yield Explanation("mask", words, named, Change(steps=bare | {node: partial(_masked, value, own * 1.0)}))
    # The stretch may end before its softmax.
    last = stretch.nodes[-1]
    for got in stretch.views if masking or (stretch.got <= MASKED).any() else ():

        def as_the_port(_: list[Values], results: list[Values], got: Values = got) -> list[Values]:
            return [np.where(got <= MASKED, got, y) if y.shape == got.shape else y for y in results]

        if not np.array_equal(got <= MASKED, own := stretch.estimate.want <= MASKED):
            words = f"matches with a mask that hides {_share(got <= MASKED)}, where the original's hides {_share(own)}"
            yield Explanation("mask", words, (masking or [last])[-1], Change(steps=bare, results={last: as_the_port}))


def _with_no_key(stretch: Stretch, node: Node, logits: int, seen: Values) -> Values | None:
    """The elements that depend on a softmax over nothing. Kernels give it zeros, equal weights or NaN."""
    if not (empty := ~seen.any(-1, keepdims=True)).any():
        return None
    others = np.random.default_rng(0).standard_normal(seen.shape)

    def edit(step: Step, operands: list[Values]) -> list[Values] | None:
        pairs = zip(step.operands, operands, strict=True)
        return list(step.run(*(np.where(empty, others, x) if value == logits else x for value, x in pairs)))

    changed = stretch.exact(Change(steps={node: edit}))
    return None if changed is None else np.asarray(gaps(stretch.estimate.want, changed) > 0)


def _masked(logits: int, mask: Values, step: Step, operands: list[Values]) -> list[Values] | None:
    if logits not in step.operands:
        return _unmasked(step, operands)
    return list(
        step.run(*(x + mask if value == logits else x for value, x in zip(step.operands, operands, strict=True)))
    )


def _masks(stretch: Stretch, own: Values) -> Iterator[tuple[str, Values]]:
    """Other masks than the original's. Each is true where a key is seen."""
    rows, columns = own.shape[-2:]
    causal = np.tri(rows, columns, columns - rows, dtype=bool)
    keys = np.asarray(own.any(-2, keepdims=True))
    is_causal = not (own & ~causal).any()
    rest = causal if is_causal else np.ones((), bool)
    tries = {
        "no mask": np.ones((), bool),
        "a causal mask alone": causal,
        "the mask of the padding alone, with no causal one": keys,
        "a causal mask as well": own & causal,
        "the mask inverted": ~own,
        "the mask of the padding inverted": ~keys & rest,
        "the causal mask the other way round": keys & ~np.tri(rows, columns, columns - rows - 1, dtype=bool),
        "a causal mask that hides the diagonal": own & np.tri(rows, columns, columns - rows - 1, dtype=bool),
        "a causal mask that shows one more key": keys & np.tri(rows, columns, columns - rows + 1, dtype=bool),
        "a causal mask that starts at the top left": keys & np.tri(rows, columns, dtype=bool),
    }
    if rows == columns:
        tries["the padding masked in the queries, and not the keys"] = keys.swapaxes(-1, -2) & rest
        tries["the padding masked in the queries too"] = own & keys.swapaxes(-1, -2)
    seen = {own.tobytes()}
    for words, mask in (*tries.items(), *_of_the_port(stretch, own)):
        if (mask := np.broadcast_to(mask, own.shape)).tobytes() not in seen:
            seen.add(mask.tobytes())
            yield words, mask


def _of_the_port(stretch: Stretch, own: Values) -> Iterator[tuple[str, Values]]:
    """Read from its logits, its probabilities, or a mask that it hands to a fused kernel."""
    for number in (*stretch.sources, stretch.match.number):
        value = stretch.port.trace.values[number]
        if value.size == own.size and value.is_float:
            xs = [match.read() for match in stretch.port.in_each_layout(number, own.shape)[:2]]
        elif value.shape[-1:] == own.shape[-1:] and _broadcasts(value.shape, own.shape) and value.role != "parameter":
            xs = [value.read()]
        else:
            continue
        for x in xs:
            if not (mask := x > MASKED if (x <= MASKED).any() else x != 0).all():
                yield f"the port's mask, which hides {_share(~mask)} where the original's hides {_share(~own)}", mask


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))


def _share(mask: Values) -> str:
    return f"{mask.mean():.0%}"


def padded_positions(stretch: Stretch) -> Iterator[Explanation]:
    """Padding is where an integer or boolean input is 0, or has the value with which several rows end."""
    shape = stretch.got.shape
    node = next((one for one in reversed(stretch.nodes) if one.computes), stretch.nodes[-1])
    for value in stretch.graph.trace.values:
        if value.role != "input" or value.is_float or len(value.shape) != 2 or not value.size:
            continue
        x = value.read()
        for pad in dict.fromkeys((0, *x[x[:, -1] == x[:, -2 % x.shape[1]], -1].tolist())):
            padded = x == pad
            regions = {"at padded positions": padded, "in sequences that have padding": padded.any(1, keepdims=True)}
            for words, region in regions.items():
                region = np.broadcast_to(region, x.shape)
                for turned in (region, region.T):
                    if turned.shape == shape[:2] and turned.any():
                        excused = np.broadcast_to(turned.reshape(turned.shape + (1,) * (len(shape) - 2)), shape)
                        yield Explanation("mask", f"matches except {words}", node, excused=excused)

"""The account of which sizes and kinds of call were tried, and which were not."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.generate.model_sizes import GIVEN, sizes_of
from layerdiff.cases.model.ways import INPLACE, MAPS, NO_GRAD, OUT, PER_SAMPLE
from layerdiff.reports.analysis.tried import NEVER_TRIED, UNTRIED

HIGH_RANK, LONG_MAP, DYNAMIC = "high_rank", "long_map", "other_sizes"
_CALLS = {
    NO_GRAD: "without gradients",
    "backward_twice": "a second backward pass",
    "inplace_output": "an output changed in place",
    **dict.fromkeys(MAPS, "vmap"),
    PER_SAMPLE: "per-sample gradients",
    LONG_MAP: "a long vmap",
    OUT: "out=",
    INPLACE: "in place",
    DYNAMIC: "dynamic shapes",
}
_MEMORY = {
    "offset": "an unaligned offset",
    "gapped": "rows with gaps",
    "sliced": "strided",
    "transposed": "transposed",
    "broadcast": "broadcast",
    "channels_last": "channels last",
    "channels_last_strict": "channels last",
}
NEVER = (  # the first two are tried if a user gives such sizes
    "a tensor of over 4.5 million elements",
    "attention over long sequences at a model's head size",
    "one tensor passed as two arguments",
    "concurrent calls",
)


def tried_text(seen: Collection[str], ops: Iterable[Op]) -> dict[str, list[str]]:
    """Lists by their titles. `seen` holds the kinds of size and the traits of the judged cases of these ops."""
    sizes = {size.kind: size.kind for op in ops for size in sizes_of(op)} | {HIGH_RANK: "high ranks"}
    sizes = {GIVEN: GIVEN, **sizes} if GIVEN in seen else sizes
    groups = {"Sizes": sizes, "Calls": _CALLS, "Memory": _MEMORY}
    tried = {title: [words for name, words in group.items() if name in seen] for title, group in groups.items()}
    left = [words for title, group in groups.items() for words in group.values() if words not in tried[title]]
    lists = {**tried, UNTRIED: left, NEVER_TRIED: list(NEVER[2 * (GIVEN in seen) :])}
    return {title: list(dict.fromkeys(items)) for title, items in lists.items() if items}

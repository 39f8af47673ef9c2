"""From the names that users type to ops and dtypes."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Sequence
from dataclasses import replace

from layerdiff.cases.declare.catalogue import OPS, Op
from layerdiff.cases.generate.chain import JOIN, LENGTHS, LONGEST_GRAPH, chain, why_unchainable
from layerdiff.cases.generate.chain_wiring import is_graph
from layerdiff.cases.model.dtypes import SPELLINGS
from layerdiff.errors import UsageError, unknown
from layerdiff.numerics.gpu import require_gpu

from .op_names import unknown_op

_HINT = "`layerdiff list ops` shows them all."
# For `check`, which can do without an op.
CHECK_HINT = (
    f"{_HINT} For any other function, name no op and pass your own reference: check(f, against=g, inputs=(x,))."
)


def find_op(name: str, hint: str = _HINT) -> Op:
    """An op, or a chain or graph such as `selu>max_pool2d`."""
    keys = tuple(part.strip().lower() for part in name.split(JOIN))
    for key, given in zip(keys, name.split(JOIN), strict=True):
        if key not in OPS:
            raise unknown_op(given.strip(), OPS, hint)
        if len(keys) > 1 and (reason := why_unchainable(OPS[key])):
            raise UsageError(f"{key} cannot be part of a chain, since it {reason}")
    kind, most = ("graph", LONGEST_GRAPH) if is_graph(OPS[key] for key in keys) else ("chain", max(LENGTHS))
    if len(keys) > most:
        raise UsageError(f"a {kind} has at most {most} ops, and this has {len(keys)}")
    return chain(keys)


def select_ops(patterns: Sequence[str]) -> list[Op]:
    """Names, globs and families in the catalogue's order, then chains. An op wins over a family. None means all."""
    families = dict.fromkeys(op.family for op in OPS.values())
    chosen: set[str] = set()
    chains = {op.name: op for op in (find_op(pattern) for pattern in patterns if JOIN in pattern)}
    for pattern in (pattern for pattern in patterns if JOIN not in pattern):
        key = pattern.strip().lower()
        family = key.removeprefix("family:")
        names = fnmatch.filter(OPS, key) or [op.name for op in OPS.values() if op.family == family]
        if not names and key != family:
            raise unknown("family", family, families)
        if not names:
            raise unknown_op(pattern, [*OPS, *families], _HINT)
        chosen.update(names)
    return [op for op in OPS.values() if op.name in chosen or not patterns] + list(chains.values())


def select_dtypes(given: Iterable[object]) -> list[str]:
    """Names in any usual spelling, or a framework's own dtype objects. "float8" is both of its kinds."""
    chosen = set()
    for dtype in given:
        text = str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype))
        key = text.strip().lower().rpartition(".")[2]
        if not (meant := [name for name, others in SPELLINGS.items() if key in (name, *others)]):
            raise unknown("dtype", text, SPELLINGS)
        chosen.update(meant)
    return [name for name in SPELLINGS if name in chosen]


def wants_gpu(device: str) -> bool:
    """Of the device that a user has named for the reference."""
    if device not in ("cpu", "cuda"):
        raise unknown("device for the reference", device, ("cpu", "cuda"))
    return device == "cuda"


def on_device(ops: Sequence[Op], device: str) -> list[Op]:
    """The ops, with their reference on the CPU or on the GPU."""
    if gpu := wants_gpu(device):
        require_gpu()
    return [replace(op, gpu=gpu) for op in ops]

"""Run `layerdiff.check` on a layer, or only show that the layer itself works."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import layerdiff
from layers.layer import Inputs, load


@dataclass(frozen=True)
class Trial:
    against: str
    seconds: float
    cases: int = 0
    inconclusive: int = 0
    findings: list[tuple[str, str]] = field(default_factory=list)  # severity and text
    report: str = ""
    error: str = ""  # `check` itself raised


def run(which: str, name: str, seed: int, dtypes: Sequence[str], cases: int | None = None) -> Trial:
    layer = load(which)[name]()
    against = layer.op or ("itself" if layer.against is layer.module else "another implementation")
    given = {} if layer.op else {"against": layer.against, "inputs": layer.inputs}
    start = time.perf_counter()
    try:
        result = layerdiff.check(layer.module, layer.op, **given, dtypes=list(dtypes), seed=seed, cases=cases)
    except Exception as error:
        return Trial(against, time.perf_counter() - start, error=f"{type(error).__name__}: {error}")
    findings = [(f.severity, f"{f.dtype} {f.stage} {f.kind}: {f.message}") for f in result.findings]
    return Trial(against, time.perf_counter() - start, result.cases, result.inconclusive, findings, str(result))


def _arrays(output: Any) -> list[np.ndarray]:
    if isinstance(output, Mapping):
        output = tuple(output.values())
    if isinstance(output, tuple | list):
        return [array for part in output for array in _arrays(part)]
    return [np.asarray(output.detach() if hasattr(output, "detach") else output)]


def _outputs(module: Any, inputs: Inputs) -> list[np.ndarray]:
    return _arrays(module(**inputs) if isinstance(inputs, Mapping) else module(*inputs))


def verify(which: str, name: str) -> str:
    """What is wrong with this entry, if anything. layerdiff has no part in it."""
    try:
        layer, again = load(which)[name](), load(which)[name]()
        got = _outputs(layer.module, layer.inputs)
        if not all(np.isfinite(y).all() and y.std() > 1e-3 for y in got):
            return "its output is not finite, or is nearly constant"
        if not all(map(np.array_equal, got, _outputs(again.module, again.inputs))):
            return "it gives other outputs when built again"
        if layer.against is not None:
            for y, want in zip(got, _outputs(layer.against, layer.inputs), strict=True):
                np.testing.assert_allclose(y, want, rtol=1e-4, atol=1e-4)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return ""

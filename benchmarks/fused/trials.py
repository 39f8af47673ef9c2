"""Try one twin or fault with `layerdiff.check`, and with `assert_close`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

import layerdiff
from fused.calls import native, results, variant
from fused.examples import Draw
from fused.function import Fused, named


@dataclass(frozen=True)
class Trial:
    not_close: list[str]  # the dtypes in which assert_close fails
    seconds: float = 0.0
    cases: int = 0
    inconclusive: int = 0
    majors: list[str] = field(default_factory=list)
    error: str = ""  # `check` itself raised, which is neither a catch nor a pass


def is_close(function: Fused, which: str, dtype: str, seed: int) -> bool:
    """Outputs and gradients on the example inputs, against the reference in the same dtype, at default tolerances."""
    inputs = function.inputs(Draw(seed))
    want = results(function, function.reference, inputs, dtype)
    got = results(function, variant(function, which), inputs, dtype)
    try:
        torch.testing.assert_close(got, want)
    except AssertionError:
        return False
    return True


def run(name: str, which: str, seed: int, dtypes: Sequence[str], cases: int | None = None) -> Trial:
    function = named(name)
    not_close = [dtype for dtype in dtypes if not is_close(function, which, dtype, seed)]
    inputs = tuple(native(function.framework, value) for value in function.inputs(Draw(seed)))
    start = time.perf_counter()
    try:
        result = layerdiff.check(
            variant(function, which),
            against=function.reference,
            inputs=inputs,
            dtypes=list(dtypes),
            seed=seed,
            cases=cases,
            fail_fast=which == "faulty",  # the dtypes are independent, so this only saves time
            **function.intents,
        )
    except Exception as error:
        return Trial(not_close, time.perf_counter() - start, error=f"{type(error).__name__}: {error}")
    majors = [f"{f.dtype} {f.stage} {f.message}" for f in result.findings if f.severity == "major"]
    return Trial(not_close, time.perf_counter() - start, result.cases, result.inconclusive, majors)

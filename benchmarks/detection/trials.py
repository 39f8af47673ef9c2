"""Run `layerdiff.check` on benchmark kernels, and say whether a fault was caught."""

import time
from dataclasses import dataclass

import layerdiff
from detection.kernel import FLOAT_DTYPES, Kernel, load


@dataclass(frozen=True)
class Trial:
    cases: int
    inconclusive: int
    seconds: float
    findings: frozenset[tuple[str, ...]]  # severity, dtype, stage, kind and cause
    majors: list[str]


def named(name: str) -> Kernel:
    return next(kernel for kernel in load([name.partition(".")[0]]) if kernel.name == name)


def run(name: str, seed: int, cases: int | None = None) -> Trial:
    kernel = named(name)
    start = time.perf_counter()
    result = layerdiff.check(
        kernel.function,
        kernel.op,
        framework=kernel.framework,
        dtypes=kernel.dtypes or FLOAT_DTYPES,  # unless float64 is named, float32 inside it is only minor
        options=kernel.options,
        seed=seed,
        cases=cases,
        fail_fast=kernel.twin is not None,  # the dtypes are independent, so this only saves time
    )
    return Trial(
        result.cases,
        result.inconclusive,
        time.perf_counter() - start,
        frozenset((f.severity, f.dtype, f.stage, f.kind, w.cause) for f in result.findings for w in f.causes),
        [f"{f.dtype} {f.message} {f.case}" for f in result.findings if f.severity == "major"],
    )


def caught(kernel: Kernel, faulty: Trial, twin: Trial) -> bool:
    """A finding that the sound twin does not get. It must be major, unless the fault is minor by nature."""
    return any(kernel.severity == "minor" or severity == "major" for severity, *_ in faulty.findings - twin.findings)


def family(twin: str, names: list[str], seed: int) -> tuple[Trial, dict[str, tuple[bool, Trial]]]:
    sound = run(twin, seed)
    faulty = {name: run(name, seed) for name in names}
    return sound, {name: (caught(named(name), trial, sound), trial) for name, trial in faulty.items()}

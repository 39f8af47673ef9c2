"""What a check holds a function to, beyond its values and gradients.

A kernel's author has seldom promised a second derivative, autocast or shape inference. Unless the caller requires
those, they are tried, and only a plainly wrong answer is major.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from .diagnosis import BY_SIZE
from .errors import UsageError, unknown
from .reports.finding import Finding, Witness, merged, regraded

AXES = ("inference", "jvp", "second_order", "autocast")
_PLAINLY_WRONG = ("wrong formula", BY_SIZE, "convention", "wrong dtype", "wrong shape", "wrong device")
_UNINFERRED = "cannot be inferred"


def axes(require: Iterable[str] | str, skip: Iterable[str] | str) -> tuple[frozenset[str], frozenset[str]]:
    required, skipped = (frozenset([given] if isinstance(given, str) else given) for given in (require, skip))
    for name in sorted((required | skipped).difference(AXES), key=str):
        raise unknown("axis", name, AXES)
    if both := required & skipped:
        raise UsageError(f"{min(both)!r} is both required and skipped")
    return required, skipped


def graded(findings: Iterable[Finding], required: Collection[str], ever_inferred: bool, engine: str) -> list[Finding]:
    """`ever_inferred` is false for a function that no probe can follow, such as one that calls NumPy."""
    return merged(one for finding in findings for one in _graded(finding, required, ever_inferred, engine))


def _graded(finding: Finding, required: Collection[str], ever_inferred: bool, engine: str) -> Iterator[Finding]:
    for position, witness in enumerate(finding.causes):
        kind, severity = (
            finding.kind,
            finding.severity if _promised(finding.stage, witness, required, engine) else "minor",
        )
        if witness.cause == _UNINFERRED and not ever_inferred and "inference" not in required:
            if engine != "jax":
                continue
            # jax's users do compile, so this one is told.
            kind, witness = "error", replace(witness, cause="mode", message=f"{witness.message}; so jit fails too")
        yield replace(regraded(finding, witness, kind, severity), count=1 if position else finding.count)


def _promised(stage: str, witness: Witness, required: Collection[str], engine: str) -> bool:
    if witness.cause == _UNINFERRED:
        return "inference" in required
    if (stage, witness.cause, engine) == ("gradient", "vmap", "tensorflow"):  # its map drops a custom gradient
        return False
    if stage not in ("jvp", "second_order") or stage in required:
        return True
    if (stage, engine) == ("jvp", "tensorflow"):  # it passes a custom gradient by, and there is no rule to write
        return False
    # Elsewhere a rule for forward mode is written on purpose, or else is the gradient's own.
    return witness.cause in _PLAINLY_WRONG or (stage, witness.cause) == ("jvp", "wrong for some values")

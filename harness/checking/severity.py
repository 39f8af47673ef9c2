"""What a check holds a function to, beyond its values and gradients.

A kernel's author has seldom promised a second derivative, autocast or shape inference. Unless the caller requires
those, they are tried, and only a plainly wrong answer is major.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from layerdiff.adapters.discovery.adapter import KernelRules
from layerdiff.errors import UsageError, unknown
from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.reports.model.finding import Finding, Witness, merged, regraded

AXES = ("inference", "jvp", "second_order", "autocast")


def axes(require: Iterable[str] | str, skip: Iterable[str] | str) -> tuple[frozenset[str], frozenset[str]]:
    required, skipped = (frozenset([given] if isinstance(given, str) else given) for given in (require, skip))
    for name in sorted((required | skipped).difference(AXES), key=str):
        raise unknown("axis", name, AXES)
    if both := required & skipped:
        raise UsageError(f"{min(both)!r} is both required and skipped")
    return required, skipped


def graded(
    findings: Iterable[Finding], required: Collection[str], ever_inferred: bool, rules: KernelRules
) -> list[Finding]:
    """`ever_inferred` is false for a function that no probe can follow, such as one that calls NumPy."""
    return merged(one for finding in findings for one in _graded(finding, required, ever_inferred, rules))


def _graded(finding: Finding, required: Collection[str], ever_inferred: bool, rules: KernelRules) -> Iterator[Finding]:
    for position, witness in enumerate(finding.causes):
        kind, severity = (
            finding.kind,
            finding.severity if _promised(finding.stage, witness, required, rules) else "minor",
        )
        if witness.cause == Cause.CANNOT_BE_INFERRED and not ever_inferred and "inference" not in required:
            if not rules.always_compiled:
                continue
            # Its users do compile, so this one is told.
            kind, witness = (
                "error",
                replace(witness, cause=str(Cause.MODE), message=f"{witness.message}; so jit fails too"),
            )
        yield replace(regraded(finding, witness, kind, severity), count=1 if position else finding.count)


def _promised(stage: str, witness: Witness, required: Collection[str], rules: KernelRules) -> bool:
    if witness.cause == Cause.CANNOT_BE_INFERRED:
        return "inference" in required
    if (stage, witness.cause) == ("gradient", Cause.VMAP) and "vmap" in rules.ignores_custom_gradient:
        return False
    if stage not in ("jvp", "second_order") or stage in required:
        return True
    if stage in rules.ignores_custom_gradient:
        return False
    # Elsewhere a rule for forward mode is written on purpose, or else is the gradient's own.
    plainly = Trait.PLAINLY_WRONG in shared_traits(witness.cause)
    return plainly or (stage, witness.cause) == ("jvp", Cause.WRONG_FOR_SOME_VALUES)

"""Choose the few signatures that a slow compiler gets."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator

from layerdiff.cases.declare.draw import Discard
from layerdiff.cases.generate.features import features
from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.generate.themes import dress
from layerdiff.examine.examination import Examination
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import is_refusal
from layerdiff.reports.model.causes import Cause
from layerdiff.targets.subject import Subject

from .state import SearchState

CANDIDATES = 32
SMALL = 5_000  # elements, up to which a candidate is tried in eager mode


def most_promising(subject: Subject, stream: Iterator[Signature | Discard], state: SearchState) -> Signature | Discard:
    """Of the next few, the one with the most features that the subject has not met.

    A new way for eager mode or its inference to go wrong comes first: a compiler seldom goes wrong in the same way.
    """
    drawn = list(itertools.islice(stream, CANDIDATES))
    eager = next((subject.through(twin) for twin in subject.baselines if twin.cause is Cause.MODE), None)
    ranked = []
    for signature in drawn:
        if isinstance(signature, Signature) and (troubles := _troubles(eager, signature)) is not None:
            ranked.append((troubles - state.met, features(signature) - state.met, signature))
    if not ranked:
        return drawn[0]
    troubles, others, best = max(ranked, key=lambda entry: (len(entry[0]), len(entry[1])))
    state.meet(troubles | others)
    return best


def _troubles(eager: Subject | None, signature: Signature) -> set[Hashable] | None:
    """None if the binding cannot express it."""
    case, op = dress(signature, 0, 0), signature.request.op
    if eager is None or case.size > SMALL or op.links:
        return set()
    filled = FilledCase(op, case)
    seen = Examination(eager, filled, probe=not filled.uniform or case.empty)
    if seen.first.status == "unsupported" and not is_refusal(filled, seen.first):
        return None
    return {mismatch.key for mismatch in seen.verdict(filled, "quick").faults}

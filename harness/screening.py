"""Choose the few signatures that a slow compiler gets."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator

from .cases.draw import Discard
from .cases.features import features
from .cases.signature import Signature
from .cases.themes import dress
from .examination import Examination
from .judge import Judge
from .subject import Subject

CANDIDATES = 32
SMALL = 5_000  # elements, up to which a candidate is tried in eager mode


def most_promising(subject: Subject, stream: Iterator[Signature | Discard], met: set[Hashable]) -> Signature | Discard:
    """Of the next few, the one with the most features that have not been `met`, to which they are then added.

    A new way for eager mode or its inference to go wrong comes first: a compiler seldom goes wrong in the same way.
    """
    drawn = list(itertools.islice(stream, CANDIDATES))
    eager = next(Subject(twin.target, subject.api, twin.run) for twin in subject.baselines if twin.cause == "mode")
    ranked = []
    for signature in drawn:
        if isinstance(signature, Signature) and (troubles := _troubles(eager, signature)) is not None:
            ranked.append((troubles - met, features(signature) - met, signature))
    if not ranked:
        return drawn[0]
    troubles, others, best = max(ranked, key=lambda entry: (len(entry[0]), len(entry[1])))
    met |= troubles | others
    return best


def _troubles(eager: Subject, signature: Signature) -> set[Hashable] | None:
    """None if the binding cannot express it."""
    case, op = dress(signature, 0, 0), signature.request.op
    if case.size > SMALL or op.links:
        return set()
    judge = Judge(op, case)
    seen = Examination(eager, judge, probe=not judge.uniform or case.empty)
    if seen.first.status == "unsupported" and not judge.refusal(seen.first):
        return None
    return {mismatch.key for mismatch in seen.verdict(judge, "quick").mismatches if mismatch.symptom != "digits"}

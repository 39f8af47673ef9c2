"""Look for another definition of an op that explains a mismatch."""

from __future__ import annotations

from dataclasses import replace

from .adapters.call import Observation
from .cases.catalogue import OPS, Convention
from .judge import Judge
from .redrawing import redrawn
from .reference.definition import REQUIRED
from .subject import Subject
from .verdict import Mismatch


def convention_of(subject: Subject, judge: Judge, seen: Observation, mismatch: Mismatch) -> str | None:
    """Another definition under which the whole observation is right: a known one, or an option left unread."""
    op, options, item = judge.op, judge.expectation.options, mismatch.item or 0
    unread = [
        Convention({name: not value if isinstance(value, bool) else default})
        for name, value in options.items()
        if (default := op.definition.options[name]) is not REQUIRED and (value != default or isinstance(value, bool))
    ]
    for convention in (*op.conventions(options), *unread):
        other = OPS[convention.op] if convention.op else op
        changed = {
            k: v for k, v in {**judge.case.options, **convention.options}.items() if k in other.definition.options
        }
        case = replace(judge.case, op=other.name, options=changed)
        try:
            rival = Judge(other, case)
        except ValueError:
            continue
        if not (_nearer(rival, mismatch) and rival.explained_by("textbook", seen, item)):
            continue
        # On one small case, many definitions agree by chance.
        others = (redrawn(judge, scale, 0) for scale in (1, 0.03, 0.001))
        if _fits(rival, seen) and all(
            _fits(Judge(other, replace(more, op=other.name, options=changed)), subject.observe(Judge(op, more)))
            for more in others
        ):
            return str(convention)
    return None


def _fits(rival: Judge, seen: Observation) -> bool:
    return not any(m.symptom in ("number", "shape") for m in rival.verdict(seen, care="quick").mismatches)


def _nearer(rival: Judge, mismatch: Mismatch) -> bool:
    """Whether the rival's answer is far nearer to the wrong element. One with a wider bound would match anything."""
    want = rival.expectation.want.get(mismatch.item or 0)
    if want is None or isinstance(mismatch.got, str):
        return want is not None
    if len(mismatch.index) != want.ndim or any(i >= n for i, n in zip(mismatch.index, want.shape, strict=True)):
        return False
    return bool(abs(want[mismatch.index] - mismatch.got) < abs(float(mismatch.want) - mismatch.got) / 4)

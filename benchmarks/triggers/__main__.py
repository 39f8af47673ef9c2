"""Try the triggers of a stored run's major defects on cases that the probing never saw. Run it in this folder."""

import argparse
import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from layerdiff.cases.declare.draw import Regime
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import FLOATS, INTEGER, PRECISIONS
from layerdiff.cases.model.ways import FORWARD_ONLY
from layerdiff.examine.examination import Examination
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch, stored_symptom
from layerdiff.parsing.selection import find_op
from layerdiff.reports.analysis.defects import defects
from layerdiff.reports.model.defect import Defect
from layerdiff.reports.model.measure import NUMBER
from layerdiff.reports.model.trigger import ALWAYS, DTYPE, PRECISION, SEVERITY, STAGE, SYMPTOM, Clause
from layerdiff.reports.store import folder
from layerdiff.search.policy import MAIN, PARTNERS
from layerdiff.targets.config import load
from layerdiff.targets.stand_in import named_subjects, stand_in
from layerdiff.targets.subject import Subject
from layerdiff.triggers.facts import HARM, MIXED_PRECISION, Facts

SIGNATURES, VALUES, EACH = 48, 12, 3  # that are drawn for a side, for each signature, and that are run of each
SIDES = ("inside", "outside", "near")


def fresh(op: str, clause: Clause, dtypes: Sequence[str], seed: int) -> Iterator[list[Case]]:
    """A run's own generator, in the regimes and the kind of call where the clause's stage can show."""
    stage, random = clause.words_of(STAGE)[0], Random(seed)
    regimes: list[Regime] = ["small", "simd", "long"]
    if stage in ("jvp", "second_order"):
        regimes = ["jvp" if stage == "jvp" else "second_order"]
    elif clause.words_of(PRECISION):
        regimes = ["autocast" if clause.words_of(PRECISION)[0].startswith(MIXED_PRECISION) else "mixed"]
    requests = [
        Request(find_op(op), MAIN, "integer")
        if dtype == INTEGER
        else Request(find_op(op), dtype, regime, partners=tuple(p.name for p in PARTNERS[PRECISIONS[dtype]]))
        for dtype in dtypes
        for regime in regimes
    ]
    random.shuffle(requests)
    drawn = itertools.chain.from_iterable(zip(*(stream(request, seed) for request in requests), strict=False))
    way = next(iter(clause.words_of("call")), "")
    for signature in (one for one in itertools.islice(drawn, SIGNATURES) if isinstance(one, Signature)):
        cases = (dress(signature, random.randrange(99), random.randrange(10**6)) for _ in range(VALUES))
        yield [
            replace(case, way=way, differentiate=() if way in FORWARD_ONLY else case.differentiate) for case in cases
        ]


def tried(subject: Subject, defect: Defect, beside: Sequence[Clause], count: int, seed: int) -> Counter[str]:
    """`beside` are the triggers of the function's other defects. Only ordinary input that the target takes counts."""
    (finding, witness), counts = defect.members[0], Counter[str]()
    op, clause = find_op(finding.op), witness.trigger[0]
    clauses = [one for one in defect.trigger.clauses if finding.stage in one.words_of(STAGE)]
    clauses = [one for one in clauses if not one.words_of(SEVERITY)]  # as the trigger's words leave out minor faults
    symptoms = {word for one in clauses for word in one.words_of(SYMPTOM)}
    # Few cases outside are close to the trigger, so those that only a flaw's harm keeps out are counted apart.
    wider = [Clause(tuple(c for c in one.conditions if not c.fact.startswith(HARM))) for one in clauses]
    near = clause.words_of(DTYPE) if any(fact.startswith(HARM) for one in clauses for fact in one.by_fact) else ()
    for side, dtypes in zip(SIDES, (clause.words_of(DTYPE), FLOATS, near), strict=True):
        for cases in fresh(op.name, clause, dtypes, seed):
            facts = (Facts(case, op.dtype(case)) for case in cases)
            own = (one for one in facts if one.input == "ordinary" and one.meet_any(clauses) == (side == "inside"))
            own = (one for one in own if side != "near" or one.meet_any(wider))
            for one in itertools.islice(own, EACH if counts[side] < count else 0):
                assert one.case
                filled = FilledCase(op, one.case)
                seen = Examination(subject, filled, probe=not isinstance(witness.got, float))
                verdict = seen.verdict(filled, "firm")
                shown = any(_is_of(m, finding.stage, symptoms) for m in verdict.mismatches)
                told = verdict.outcome == "agreed" or (verdict.outcome == "failed" and seen.first.status == "ok")
                if (shown or told) and not (shown and side != "inside" and one.meet_any(beside)):
                    counts[side] += 1
                    counts[f"{side} held"] += shown == (side == "inside")
    return counts


def _is_of(mismatch: Mismatch, stage: str, symptoms: Collection[str]) -> bool:
    """Digits that the textbook formula loses too are no sign of a major defect."""
    slight = mismatch.symptom is Symptom.LOST_DIGITS and stored_symptom(mismatch) == NUMBER
    return mismatch.stage == stage and stored_symptom(mismatch) in symptoms and not slight


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--cases", type=int, default=18, help="on each side of each trigger")
    parser.add_argument("--seed", type=int, default=1234)
    arguments = parser.parse_args()
    run, totals = folder.load(arguments.run), {"always": Counter[str](), "sometimes": Counter[str]()}
    found = defects(run.findings)
    for record in run.targets:
        with stand_in(record, load(None)) as target:
            for defect in (d for d in found if d.target == record.name and d.severity == "major"):
                finding, witness = defect.members[0]
                same = (d for d in found if d is not defect and d.severity == "major" and finding.api in d.apis)
                beside = [clause for other in same for clause in other.trigger.clauses]
                for subject in named_subjects(target, record, finding.api, finding.op) if witness.trigger else ():
                    counts = tried(subject, defect, beside, arguments.cases, arguments.seed)
                    totals["always" if witness.trigger[0].fails == ALWAYS else "sometimes"] += counts
                    print(_line(counts), finding.api, "|", defect.trigger.words[:150], flush=True)
    for name, counts in (*totals.items(), ("all", sum(totals.values(), Counter[str]()))):
        print(_line(counts), name)


def _line(counts: Counter[str]) -> str:
    return "  ".join(f"{side} {counts[f'{side} held']:3}/{counts[side]:<3}" for side in SIDES)


if __name__ == "__main__":
    main()

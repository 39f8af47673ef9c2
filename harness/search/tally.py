"""Count what became of one subject's cases, and what they had in them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator

from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import Op
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.verdict import Verdict
from layerdiff.reports.model.run import Tally
from layerdiff.targets.subject import Subject

from .accuracy import Accuracy

MAX_REASONS = 6


class Counts:
    def __init__(self) -> None:
        self.accuracy = Accuracy()
        self._outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by dtype
        self._reasons: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._varied: set[str] = set()
        self._sure: set[str] = set()  # dtypes

    @property
    def total(self) -> int:
        return sum(counts.total() for counts in self._outcomes.values())

    @property
    def judged(self) -> int:
        return self.total - sum(counts["unsupported"] for counts in self._outcomes.values())

    @property
    def varied(self) -> frozenset[str]:
        """The tensors, options, traits and kinds of size that some judged case had."""
        return frozenset(self._varied)

    def tried(self, *names: str) -> None:
        self._varied.update(names)

    def add(self, filled: FilledCase, seen: Observation, verdict: Verdict, *, sure: bool = False) -> None:
        """A failure that is `sure` has its finding already."""
        dtype = filled.op.dtype(filled.case)
        if sure:
            self._sure.add(dtype)
        self._outcomes[dtype][verdict.outcome] += 1
        self.accuracy.add(filled, seen)
        if verdict.reason and len(self._reasons[dtype]) < MAX_REASONS:
            self._reasons[dtype][verdict.reason] = None

    def add_batch(self, dtype: str, agreed: int, inconclusive: int) -> None:
        """Cases that needed no examination."""
        self._outcomes[dtype].update(agreed=agreed, inconclusive=inconclusive)

    def settle(self, op: Op, subject: Subject, failing: Container[str], *, final: bool = True) -> Iterator[Tally]:
        """`failing` are the dtypes that have a finding. In the others, no failure has been confirmed."""
        for dtype, own in self._outcomes.items():
            counts = own if final else own.copy()
            if dtype not in failing and dtype not in self._sure:
                counts["inconclusive"] += counts.pop("failed", 0)
            yield Tally(
                subject.target.name,
                subject.api,
                op.name,
                op.family,
                dtype,
                agreed=counts["agreed"],
                failed=counts["failed"],
                inconclusive=counts["inconclusive"],
                unsupported=counts["unsupported"],
                reasons=tuple(self._reasons[dtype]),
            )

"""A defect: one root cause, with all the findings that it brings about."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, NamedTuple

from .finding import Finding, Witness
from .serialize import encode
from .trigger import Clause, Trigger, unprobed_clause


class Impact(StrEnum):
    """The worst comes first."""

    sentence: str

    def __new__(cls, name: str, sentence: str) -> Impact:
        member = str.__new__(cls, name)
        member._value_, member.sentence = name, sentence
        return member

    CRASH = "crash", "The process dies or hangs, or memory is read or written that should not be."
    WRONG_RESULT = "wrong result", "The result is silently wrong on plain input."
    LARGE_LOSS = "large loss", "Some ordinary input gives NaN, inf or a result that is far off."
    WRONG_TYPE = "wrong type", "A result has, or is inferred to have, another type than it should."
    REFUSAL = "refusal", "A valid case raises an exception."
    LOST_DIGITS = "lost digits", "The result is near the true one, but less exact than it could be."
    EDGE_CASE = "edge case", "It takes input that is not ordinary: empty, huge, infinite or NaN."
    LIMIT = "limit", "The api says that it does not support the case."


class Member(NamedTuple):
    """One witness, with the finding that it belongs to."""

    finding: Finding
    witness: Witness

    @property
    def major(self) -> bool:
        return self.finding.severity == "major"

    @property
    def root(self) -> str:
        return self.witness.root or _unprobed_root(self.finding.op, self.witness)

    @property
    def defect(self) -> str:
        return self.witness.defect or defect_id(self.finding.adapter, self.root)

    @property
    def trigger(self) -> tuple[Clause, ...]:
        finding, witness = self
        return witness.trigger or (
            unprobed_clause(finding.dtype, finding.stage, self.major, witness.cause, witness.measure),
        )

    @property
    def status(self) -> str:
        return self.witness.status if self.finding.status else ""


@dataclass(frozen=True)
class Defect:
    """It is made from findings whenever it is needed. The fields about one case are those of the first member."""

    id: str
    title: str
    adapter: str
    impact: str  # a value of `Impact`
    severity: str  # the worst of its findings'
    cause: str
    trigger: Trigger
    ops: tuple[str, ...]
    apis: tuple[str, ...]
    targets: tuple[str, ...]
    dtypes: tuple[str, ...]
    stages: tuple[str, ...]
    case: str
    target: str  # on which that case fails
    message: str
    count: int  # how often a case showed it, in all stages
    findings: tuple[str, ...]
    status: str = ""  # the last four are as of a finding
    origin: str = ""
    note: str = ""
    link: str = ""
    layers: tuple[str, ...] = ()  # of a whole model
    members: tuple[Member, ...] = field(default=(), repr=False, compare=False)

    def as_data(self) -> dict[str, Any]:
        return {own.name: encode(getattr(self, own.name)) for own in fields(self) if own.name != "members"}


def stem(op: str) -> str:
    """The name that an op's ranks share."""
    return re.sub(r"(?<=[a-z])[123]d\b", "", op)


def defect_id(adapter: str, root: str) -> str:
    """No dtype, api, mode or witness goes into it, so that another seed gives the same."""
    return hashlib.sha256(f"{adapter}\n{root}".encode(errors="surrogatepass")).hexdigest()[:12]


def _unprobed_root(op: str, witness: Witness) -> str:
    """Of a witness that has no trigger: it can only go by its diagnosis, and by the words of an exception."""
    said = witness.measure.symptom if isinstance(witness.got, str) and witness.measure.symptom != witness.cause else ""
    return "; ".join(filter(None, (witness.cause, stem(op), said)))

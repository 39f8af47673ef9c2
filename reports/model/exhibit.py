"""The numbers behind a witness. They are kept apart from its finding, which does not depend on the other targets."""

from __future__ import annotations

from dataclasses import dataclass

from .finding import Finding, Witness

Key = tuple[str, str, str, str, str]


@dataclass(frozen=True)
class Reply:
    """What one api of one target made of the case. The tuples follow the exhibit's `indices`."""

    target: str
    api: str
    outcome: str  # agreed, failed, inconclusive, unsupported or not asked
    note: str = ""  # what else is wrong, or why there are no values
    dtype: str = ""
    values: tuple[str, ...] = ()
    ulps: tuple[float, ...] = ()  # each one's error, in units of the true value's last place
    wrong: tuple[int, ...] = ()  # the positions of those that are further off than the exhibit allows
    wrong_in_all: int = 0  # elements of the whole result


@dataclass(frozen=True)
class Exhibit:
    """A few elements of one result of a witness's case, by the reference and by every target."""

    target: str
    api: str
    stage: str
    case: str
    symptom: str
    script: str = ""  # as `repro --script` prints it
    result: str = ""  # such as "dx"
    shape: tuple[int, ...] = ()
    indices: tuple[str, ...] = ()
    focus: int | None = None  # the position of the element that the message speaks of
    want: tuple[str, ...] = ()
    allowed: tuple[float, ...] = ()  # in ulps
    replies: tuple[Reply, ...] = ()  # the witness's own comes first
    units: tuple[float, ...] = ()  # the size of each one's ulp
    leeway: float = 1.0  # `allowed` is so many times the bound in the witness's message

    @property
    def key(self) -> Key:
        return self.target, self.api, self.stage, self.case, self.symptom


def key_of(finding: Finding, witness: Witness) -> Key:
    return finding.target, finding.api, finding.stage, witness.case, witness.measure.symptom

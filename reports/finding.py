"""A finding: one way in which one target disagrees with the reference."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

KINDS = ("dtype", "value", "stability", "error")
SEVERITIES = ("major", "minor")


@dataclass(frozen=True)
class Witness:
    """One cause of a finding, with a shrunk case that shows it."""

    cause: str
    case: str
    got: float | str
    want: float | str
    message: str
    inputs: str = ""  # the case in words: one line for each tensor, then the options
    convention: str | None = None  # another definition of the op, under which the target would be right


@dataclass(frozen=True)
class Finding:
    """The fields from `cause` to `message` are those of the first witness."""

    id: str
    target: str
    adapter: str
    device: str
    mode: str
    api: str
    op: str
    dtype: str
    stage: str
    kind: str
    severity: str
    cause: str
    case: str
    got: float | str
    want: float | str
    message: str
    count: int  # how many cases showed it
    causes: tuple[Witness, ...]


def finding_id(
    *, adapter: str, device: str, mode: str, api: str, op: str, dtype: str, stage: str, kind: str, severity: str
) -> str:
    """The target's name is left out so that releases compare, and the cause so that better diagnosis keeps ids."""
    key = "\n".join((adapter, device, mode, api, op, dtype, stage, kind, severity))
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:12]

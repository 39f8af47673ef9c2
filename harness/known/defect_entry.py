"""A defect's table in the known file: read it, make it from what a run has found, and give its fields."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from layerdiff.adapters.call import Stage
from layerdiff.errors import suggestion
from layerdiff.parsing.toml_file import Table
from layerdiff.reports.model.defect import Member
from layerdiff.reports.model.finding import KINDS, SEVERITIES
from layerdiff.reports.model.run import TargetRecord
from layerdiff.reports.model.trigger import FAILS, STAGE, SYMPTOM, UNPROBED, Clause, Condition, joined
from layerdiff.triggers.facts import KINDS_OF_FACT

from . import fields
from .entry import Extent, KnownEntry, id_of, kind_of, placed_by
from .passed import KnownPasses, TargetApi

MEASURED = ("id", "on", "trigger", "witness", "lost")  # what `accept` may rewrite
_KEYS = (*MEASURED[1:], "reason", "link", "versions", "notes")
_PLACE = {"stage": get_args(Stage), "kind": KINDS, "severity": SEVERITIES}


@dataclass(frozen=True)
class DefectEntry:
    entry: KnownEntry
    extent: Extent
    home: TargetApi  # the function of its witness and its guards, and the releases from which those must pass
    guards: tuple[str, ...] = ()

    @classmethod
    def of(cls, member: Member, target: TargetRecord, defect: str, reason: str) -> DefectEntry:
        finding, witness = member
        extent = Extent((kind_of(finding),), (finding.api,), (finding.op,))
        entry = KnownEntry(finding.id, witness.case, finding.op, finding.dtype, reason, witness.cause, witness.measure)
        lost = (witness.case,) if witness.regressed else ()
        entry = replace(entry, defect=defect, root=member.root, trigger=member.trigger, extent=extent, lost=lost)
        return cls(entry, extent, TargetApi.of(target, finding.api), witness.guards)

    def widened(self, other: DefectEntry) -> DefectEntry:
        """With its own witness and words, and covering the other too."""
        own, extent = self.entry, self.extent | other.extent
        lost = tuple(case for case in dict.fromkeys((*own.lost, *other.entry.lost)) if case != own.case)
        entry = replace(own, trigger=joined((*own.trigger, *other.entry.trigger)), extent=extent, lost=lost)
        return replace(self, entry=entry, extent=extent)

    def as_fields(self) -> dict[str, Any]:
        entry, home = self.entry, self.home
        place = placed_by(entry.id, home.target, home.api, entry.op, entry.dtype)
        assert place
        measure = replace(entry.measure, worst=None) if entry.measure.worst == entry.measure.error else entry.measure
        witness = {"root": entry.root, **fields.function_fields(home), **dict(zip(_PLACE, place, strict=True))}
        return {
            "id": entry.defect,
            "reason": entry.reason,
            "link": entry.link,
            "versions": fields.versions_text(entry.versions),
            "on": vars(self.extent),
            "trigger": [dict(_written(clause)) for clause in entry.trigger],
            "witness": witness | {"cause": entry.cause, **vars(measure), "case": entry.case, "guards": self.guards},
            "lost": [case for case in entry.lost if case != entry.case],
        }


def is_remark(table: Table) -> bool:
    """Whether it has only the user's own words, and so covers nothing."""
    return table.only(_KEYS).raw("notes") is not None and not any(map(table.raw, ("on", "trigger", "witness")))


def identified(table: Table, key: str) -> Table:
    """A second entry for one defect has a key such as ID-2."""
    return replace(table, entries={**table.entries, "id": re.sub(r"-\w+$", "", key)})


def read(table: Table) -> tuple[DefectEntry, list[KnownPasses]]:
    """With its guards."""
    defect, reason = fields.identity(table, "defect"), table.require("reason", str)
    for key in (key for key in ("on", "trigger", "witness") if not table.raw(key)):
        raise table.error(
            key, "is missing. `layerdiff accept` writes it. An id, a case and a reason make a [[finding]]."
        )
    shown = table.table("witness").only(("root", "case", "guards", *fields.FUNCTION, *_PLACE, *fields.MEASURED))
    home, (case, op, dtype) = fields.function(shown), fields.case(shown, "case", shown.require("case", str))
    identity = id_of(home.target, home.api, op, dtype, *(_one_of(shown, key, own) for key, own in _PLACE.items()))
    on = table.table("on").only(("targets", "apis", "ops"))
    for key in (key for key in ("targets", "apis", "ops") if not fields.texts(on, key)):
        raise on.error(key, "is missing. Without it, the entry would cover nothing.")
    targets = tuple(fields.target(on, "targets", one) for one in fields.texts(on, "targets"))
    extent = Extent(targets, fields.texts(on, "apis"), fields.texts(on, "ops"))
    single = isinstance(table.raw("trigger"), dict)
    entry = replace(
        KnownEntry(identity, case, op, dtype, reason, fields.cause(shown), fields.measure(shown)),
        link=fields.text(table, "link"),
        versions=fields.versions(table),
        defect=defect,
        root=fields.text(shown, "root"),
        trigger=tuple(map(_clause, [table.table("trigger")] if single else table.tables("trigger"))),
        extent=extent,
        lost=tuple(fields.case(table, "lost", one)[0] for one in fields.texts(table, "lost")),
    )
    guards = fields.passes(shown, "guards", (home,))
    return DefectEntry(
        entry, extent, home, tuple("".join(one.split()) for one in fields.texts(shown, "guards"))
    ), guards


def _one_of(table: Table, key: str, allowed: tuple[str, ...], default: str = "") -> str:
    given = (table.get(key, str) or default or table.require(key, str)).strip().lower()
    if given not in allowed:
        raise table.error(key, f"is {given[:40]!r}; {suggestion(given, allowed)}")
    return given


def _clause(table: Table) -> Clause:
    conditions = tuple(_condition(table, key) for key in table.entries if key.lower() != "fails")
    if all(one.fact != STAGE for one in conditions):
        raise table.error(STAGE, "is missing. A trigger must at least say in which stage the defect shows.")
    return Clause(conditions, _one_of(table, "fails", FAILS, UNPROBED))


def _condition(table: Table, key: str) -> Condition:
    kind, *rest = key.split() or [""]
    fact = " ".join((kind.lower(), *rest))
    if kind.lower() not in KINDS_OF_FACT:
        raise table.error(key, f"is no fact that a trigger can name; {suggestion(kind, KINDS_OF_FACT)}")
    if isinstance(table.raw(key), dict):
        limits = table.table(key).only(("least", "most"))
        condition = Condition(fact, (), fields.number(limits, "least"), fields.number(limits, "most"))
    elif type(table.raw(key)) in (int, float):
        condition = Condition(fact, (), *[fields.number(table, key)] * 2)
    else:
        words = fields.texts(table, key)
        condition = Condition(fact, tuple(map(fields.symptom, words)) if fact == SYMPTOM else words)
    if condition == Condition(fact) or condition.span[0] > condition.span[1]:
        raise table.error(key, "can never be met. Give words, or a range such as {least = 1, most = 8}.")
    return condition


def _written(clause: Clause) -> Iterator[tuple[str, Any]]:
    for one in (one for one in clause.conditions if one.among or any(map(math.isfinite, one.span))):
        words = one.among[0] if len(one.among) == 1 else one.among
        yield (
            one.fact,
            words
            or {key: limit for key, limit in zip(("least", "most"), one.span, strict=True) if math.isfinite(limit)},
        )
    if clause.fails != UNPROBED:
        yield "fails", clause.fails

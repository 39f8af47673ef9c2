"""An audit in words."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.text import counted, one_line, printable
from layerdiff.reports.model.whole_model import INCONCLUSIVE, JUDGED, NOT_JUDGED, LayerRow

from .baseline import wider
from .findings import title
from .one_dtype import DtypeAudit
from .one_layer import UNDERFLOW
from .remedy import Remedy

SHOWN = 3  # of each list
FAR = 1e6  # a headroom that no data will use up


def verdict(name: str, audits: Sequence[DtypeAudit]) -> str:
    findings = [finding for audit in audits for finding in audit.findings]
    major = sum(finding.severity == "major" for finding in findings)
    found = f"{major} major and {len(findings) - major} minor findings" if findings else "no findings"
    if known := sum(finding.severity == "major" and finding.status == "known" for finding in findings):
        found += f" ({known} of the major ones known)"
    calls = {(row.dtype, row.depth) for audit in audits for row in audit.rows}
    left = {(row.dtype, row.depth) for audit in audits for row in audit.rows if row.status not in JUDGED}
    share = math.floor(100 * (1 - len(left) / len(calls)))
    dtypes = _listed(audit.dtype for audit in audits)
    were = "was" if len(calls) == 1 else "were"
    return f"{name} in {dtypes}: {found}; {share}% of {counted(len(calls), 'layer call')} {were} judged"


def of_findings(findings: Sequence[Finding]) -> Iterator[str]:
    """One paragraph for the layers that have the same flaw. Minor ones get a line each."""
    groups: defaultdict[tuple[str, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.severity, finding.dtype, finding.stage, finding.op, finding.cause].append(finding)
    minor = []
    for (severity, dtype, stage, _, _), (first, *others) in groups.items():
        also = f"The same in {_layers(one.layer for one in others)}." if others else ""
        if severity == "major":
            head = f"{'[known] ' * (first.status == 'known')}major  {dtype}  {stage}"
            lines = (first.message, " ".join(filter(None, (first.note, first.link))), also, first.case)
            yield "\n  ".join((head, *map(one_line, filter(None, lines))))
        else:
            more = f" and {len(others)} more" if others else ""
            minor.append(f"{dtype} {stage}: {first.cause} in {title(first.layer, first.op)}{more}")
    if minor:
        rest = [f"and {len(minor) - 2 * SHOWN} more kinds"] * (len(minor) > 2 * SHOWN)
        yield "\n  ".join(("Minor findings", *map(one_line, minor[: 2 * SHOWN]), *rest))


def of_dtype(audit: DtypeAudit, remedy: Remedy | None) -> str:
    rows, wide = audit.rows, wider(audit.dtype)
    forward, backward = ([row for row in rows if row.stage == stage] for stage in ("forward", "gradient"))
    errors = {"outputs": audit.error, "gradients": audit.gradient_error}
    off = [f"{_error(error)} in the {what}" for what, error in errors.items() if error is not None]
    lines = [f"{audit.dtype}" + (f": off from {wide} by {' and '.join(off)}" if off else "")]
    if audit.in_dtype < len(forward) / 2:
        lines.append(
            f"Only {audit.in_dtype} of {len(forward)} layer calls work in it. The model sets the others' dtype."
        )
    if lossy := _leading(rows, lambda row: -(row.own_error or 0), lambda row: bool(row.own_error)):
        lines.append(f"Largest own errors, where one rounding is up to {PRECISIONS[audit.dtype].eps / 2:.1e}:")
        lines += [f"  {_error(row.own_error or 0):>8}  {_place(row)}" for row in lossy]
    lines += _headroom(rows)
    lines += _loss_scale(backward, audit.has_loss) if PRECISIONS[audit.dtype].short_range else []
    lines += [_of_remedy(audit, remedy)] if remedy else []
    return "\n  ".join(map(_on_one_line, lines))


def of_unjudged(audits: Sequence[DtypeAudit]) -> Iterator[str]:
    reasons: defaultdict[str, list[str]] = defaultdict(list)
    for row in (row for audit in audits for row in audit.rows if row.status in (NOT_JUDGED, INCONCLUSIVE)):
        reasons[row.note or "rounding could explain any result"].append(title(row.layer, row.op))
    if reasons:
        lines = [one_line(f"{_layers(names)}: {reason}") for reason, names in reasons.items()]
        yield "\n  ".join(("Not judged", *lines[: 2 * SHOWN], *["…"] * (len(lines) > 2 * SHOWN)))


def _on_one_line(line: str) -> str:
    return printable(line).replace("\n", " ")


def _headroom(rows: Sequence[LayerRow]) -> list[str]:
    def factor(row: LayerRow) -> float:
        return (row.overflow_headroom if row.limit == UNDERFLOW else row.headroom) or math.inf

    lines = []
    for row in _leading(rows, factor, lambda row: factor(row) < FAR):
        limit = "overflow" if row.limit == UNDERFLOW else row.limit
        lines.append(f"  {_times(factor(row)):>8}  {_place(row)}, to {limit}")
    touched = [row for row in rows if row.defect_headroom is not None and row.defect_headroom <= 1]
    met = f"A known defect's trigger is met in {_layers(row.layer for row in touched) if touched else 'no layer'}."
    return [*(["Least headroom:", *lines] if lines else []), met]


def _loss_scale(rows: Sequence[LayerRow], has_loss: bool) -> list[str]:
    tightest = min(
        (row for row in rows if row.underflow_headroom), key=lambda row: row.underflow_headroom or 0, default=None
    )
    if tightest is None or not (factor := tightest.underflow_headroom):
        return []
    start = "" if has_loss else " The model returns no loss, so these gradients start from noise of norm 1."
    if factor >= 1:
        return [
            f"Gradients can shrink {_times(factor)} before they underflow, first in {_place(tightest, False)}.{start}"
        ]
    count = sum((row.underflow_headroom or 1) < 1 for row in rows)
    scale = 2 ** math.ceil(-math.log2(factor))
    most = f"most in {_place(tightest, False)}, which needs a loss scale of {scale:,}"
    return [f"Gradients underflow in {counted(count, 'layer call')}, {most}.{start}"]


def _of_remedy(before: DtypeAudit, remedy: Remedy) -> str:
    names, after = _listed(remedy.layers), remedy.after
    if after is None:
        return f"The model does not run with {names} in float32 ({remedy.problem})."
    if after.nan or after.majors:
        place = title(after.nan.layer.name, after.nan.layer.op) if after.nan else after.majors[0].layer
        return f"A few layers in float32 are not enough: with {names} in it, {place} still fails."
    change = f"the outputs are off by {_error(after.error or 0)}"
    change = f"no NaN or inf is left, and {change}" if before.nan else f"{change}, not {_error(before.error or 0)}"
    if before.majors and not before.nan:
        own = [
            max((row.own_error or 0 for row in one.rows if row.layer in remedy.layers), default=0)
            for one in (after, before)
        ]
        change = f"their own error is {_error(own[0])}, not {_error(own[1])}, and {change}"
    if remedy.helps:
        return f"Keep in float32: {names}. Run so, {change}."
    count = f"{len(remedy.layers)} " if len(remedy.layers) > 1 else ""
    return f"A few layers in float32 help little: with the {count}most promising, {change}."


def _leading(
    rows: Sequence[LayerRow], key: Callable[[LayerRow], float], wanted: Callable[[LayerRow], bool]
) -> list[LayerRow]:
    """The first of each op, so that one layer in every block does not fill the list."""
    firsts: dict[str, LayerRow] = {}
    for row in sorted(filter(wanted, rows), key=key):
        firsts.setdefault(row.op, row)
    return list(firsts.values())[:SHOWN]


def _place(row: LayerRow, staged: bool = True) -> str:
    return title(row.layer, row.op) + (f", {row.stage}" if staged else "")


def _times(factor: float) -> str:
    return f"{factor:,.0f}x" if 100 <= factor < FAR else f"{factor:.3g}x"


def _error(error: float) -> str:
    return f"{error:.1e}" if math.isfinite(error) else "inf"


def _layers(names: Iterable[str]) -> str:
    distinct = [name or "the model itself" for name in dict.fromkeys(names)]
    return _listed(distinct if len(distinct) <= SHOWN + 1 else [*distinct[:SHOWN], f"{len(distinct) - SHOWN} more"])


def _listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last

"""What the walks found, as findings and differences that hold no tensor."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import Finding, Witness, finding_id
from layerdiff.reports.model.measure import Measure, numeric_symptom, scaled_error
from layerdiff.reports.model.run import TargetRecord

from .graph import Node
from .probes.modes import TRAINING
from .probes.windows import cropped, is_window
from .procedure import Compared
from .result import Difference, shown
from .verdicts import Element, Ruling


@dataclass(frozen=True)
class Found:
    node: Node
    stage: str
    partner: str
    reason: str | None
    words: str
    worst: Element | None
    error: float | None = None
    major: bool = True


def found_in(result: Compared) -> list[Found]:
    """In the order of the walk."""
    walk = result.walk
    found = [_of_verdict(result, verdict) for verdict in walk.verdicts if verdict.differs or verdict.minor]
    found += [Found(one.node, "forward", "", one.reason, one.words, one.worst) for one in result.mishaps]
    once = {(one.node.layer.operations, one.stage, one.major): one for one in reversed(found)}
    return sorted(once.values(), key=lambda one: walk.graph.place[one.node])


def _of_verdict(result: Compared, verdict: Ruling) -> Found:
    graph, port, key = result.walk.graph, result.walk.partners.port, verdict.stretch.key
    stage, worst = "gradient" if key < 0 else "forward", verdict.worst
    own = [graph.anchors[one].number for one in verdict.node.layer.outputs if one in graph.anchors]
    partner = port.name(own[0] if own else verdict.match.number)
    reason, words = None, "no probe explains it"
    if verdict.explanation:
        reason, words = verdict.explanation.reason, verdict.explanation.words
    elif verdict.draws:
        reason, words = TRAINING, f"the {verdict.draws} draws random numbers here that the other model does not"
    elif verdict.minor:
        words = "the port loses far more digits than is usual, though rounding can explain it"
    elif worst and math.isfinite(worst.got) != math.isfinite(worst.want):
        overflows = math.isfinite(worst.want) and abs(worst.want) > graph.precision.largest
        reason = "overflow" if overflows else "NaN or inf"
        words = f"only the {'port' if math.isfinite(worst.want) else 'original'} has NaN or inf here"
    elif (
        key >= 0
        and any(map(is_window, verdict.node.formula.program.steps))
        and (size := cropped(graph, port, verdict.node))
    ):
        reason, words = "padding", size
    if reason is None and verdict.others:
        names = list(dict.fromkeys(shown(node.layer.name) for node in verdict.others))
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        words += f", and it may also lie in {', '.join(names[:3])}{more}, whose values the port does not show"
    if reason is None and result.backward and (number := result.backward.of.get(key)) is not None:
        words += f" (in the gradient of {name})" if (name := graph.trace.values[number].name) else ""
    return Found(verdict.node, stage, partner, reason, words, worst, result.walk.errors.get(key), verdict.differs)


def as_difference(found: Found, target: TargetRecord, dtype: str, case: str) -> Difference:
    layer, worst = found.node.layer, found.worst
    got, want = (worst.got, worst.want) if worst else ("", "")
    size = f"off by {found.error:.2g} of the norm" if found.error else "different"
    element = ""
    if worst:
        at = f"{', most' * bool(found.error)} at {list(worst.index)}" if worst.index else ""
        element = f"{at}: got {worst.got:.7g}, want {worst.want:.7g}" + (f" ± {worst.bound:.2g}" if worst.bound else "")
    message = f"{shown(layer.name)}: {size}{element} ({f'{found.reason}; ' if found.reason else ''}{found.words})"
    finite = worst is None or (math.isfinite(worst.got) and math.isfinite(worst.want))
    grade = {
        "kind": "value" if finite and (found.major or found.reason) else "stability",
        "severity": "major" if found.major else "minor",
    }
    where = {"adapter": target.adapter, "device": target.device, "mode": target.mode, "op": layer.op, "dtype": dtype}
    cause = found.reason or str(Cause.BEYOND_ROUNDING if found.major else Cause.CANCELLATION)
    measure = Measure(numeric_symptom(worst.got, worst.want), error=scaled_error(got, want)) if worst else Measure()
    witness = Witness(cause, case, got, want, message, measure=measure, count=1)
    finding = Finding(
        id=finding_id(**where, **grade, api=f"{layer.name}@{layer.turn}", stage=found.stage),
        target=target.name,
        api=found.partner or layer.kind or layer.op,
        stage=found.stage,
        cause=cause,
        case=case,
        got=got,
        want=want,
        message=message,
        count=1,
        causes=(witness,),
        layer=layer.name,
        **where,
        **grade,
    )
    words = re.sub("^matches", "the port matches the original", found.words)
    return Difference(layer.name, found.partner, found.stage, found.reason, f"{words[0].upper()}{words[1:]}.", finding)

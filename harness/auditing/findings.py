"""What is wrong with a layer, as a finding with the line that replays it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from layerdiff.adapters.call import Observation
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.explain.messages import got_and_want, item_name, true_value
from layerdiff.judge.grading import LOST_DIGITS
from layerdiff.judge.judging import explained_by
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.models.layers import Layer
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import Finding, Witness, finding_id
from layerdiff.reports.model.measure import Measure, numeric_symptom, scaled_error
from layerdiff.reports.model.run import TargetRecord

from .first_nan import FirstNan
from .own_error import ITSELF, Graded


@dataclass(frozen=True)
class Flaw:
    major: bool
    cause: Cause
    got: float
    want: float
    text: str


def flaw_of(graded: Graded, layer: Layer, eps: float, *, overflows: bool) -> Flaw | None:
    """`eps` is the coarsest that the model chose here. `overflows` says whether an inner step spoils this stage so."""
    error = graded.error or 0.0
    lossy = error > LOST_DIGITS * max(graded.filled.precision.eps, eps)
    mismatch = graded.mismatch or (_furthest(graded) if lossy else None)
    # Digits that a few small elements lose are no matter to a model.
    if mismatch is None or (mismatch.symptom in (Symptom.LOST_DIGITS, Symptom.GROSS) and not lossy):
        return None
    major, cause, why = _explained(graded, layer, mismatch, overflows=overflows and lossy)
    kept = graded.posed.kept.get(graded.item, {})
    index = [int(kept[axis][i]) if axis in kept else i for axis, i in enumerate(mismatch.index)]
    said = got_and_want(graded.filled.case, mismatch).removesuffix(" ± 0.0e+00")
    share = f", and the whole is off by {error:.1e}" if 0 < error < math.inf else ""
    reason = "; ".join(filter(None, (cause, why)))
    text = f"in {item_name(graded.filled.op, graded.item)}{index or ''}: {said}{share} ({reason})"
    return Flaw(major, cause, float(mismatch.got), float(mismatch.want), text)


def flaw_of_nan(found: FirstNan, dtype: str, wide: str) -> Flaw:
    what = f"its {'output' if found.stage == 'forward' else 'gradient'}{list(found.index) or ''} is {found.got}"
    reach = "outputs" if found.stage == "forward" else "gradients"
    text, cause = f"makes the first NaN or inf that reaches the model's {reach}: {what}", Cause.NAN_OR_INF
    if found.given:
        text = f"is the first to read {found.given}, which holds NaN or inf in {dtype}: {what}"
    if found.wide is not None and not math.isfinite(found.wide):
        text += f", as in {wide}"
    elif found.wide is not None:
        beyond = abs(found.wide) > PRECISIONS[dtype].largest
        text += f", where {wide} has {true_value(found.wide, dtype)}" + f", which is too large for {dtype}" * beyond
        cause = Cause.OVERFLOW if beyond or PRECISIONS[dtype].short_range else cause
    return Flaw(True, cause, found.got, math.nan if found.wide is None else found.wide, text)


def finding_of(flaw: Flaw, layer: Layer, dtype: str, stage: str, target: TargetRecord, shapes: str) -> Finding:
    api = layer.call.api if layer.call else layer.op
    where = {"adapter": target.adapter, "device": target.device, "mode": target.mode, "op": layer.op, "dtype": dtype}
    what = {"stage": stage, "kind": flaw.cause.kind, "severity": "major" if flaw.major else "minor"}
    turn = f", turn={layer.turn}" if layer.turn else ""
    line = f"layerdiff.check(**layerdiff.isolate(model, inputs, {layer.name!r}, {dtype!r}{turn}))"
    message = f"{title(layer.name, layer.op)} {flaw.text}"
    symptom = numeric_symptom(flaw.got, flaw.want if math.isfinite(flaw.got) else 0.0)
    measure = Measure(symptom, error=scaled_error(flaw.got, flaw.want))
    witness = Witness(str(flaw.cause), line, flaw.got, flaw.want, message, shapes, measure=measure, count=1)
    shown = {name: getattr(witness, name) for name in ("cause", "case", "got", "want", "message")}
    identity = finding_id(api=f"{api}\n{layer.name}\n{layer.turn}", **where, **what)
    return Finding(
        identity, target.name, api=api, **where, **what, **shown, count=1, causes=(witness,), layer=layer.name
    )


def title(name: str, op: str) -> str:
    return f"{name or 'the model itself'} ({op})"


def _explained(graded: Graded, layer: Layer, mismatch: Mismatch, *, overflows: bool) -> tuple[bool, Cause, str]:
    filled, item, got = graded.filled, graded.item, graded.got
    if overflows:  # a NaN is major only if it reaches the model's results, but a wrong number would never show there
        return math.isfinite(float(mismatch.got)), Cause.OVERFLOW, "a step inside it overflows"
    if mismatch.symptom in (Symptom.NON_FINITE, Symptom.WRONG_SPECIAL):
        return mismatch.major and graded.held_to != ITSELF, Cause.NAN_OR_INF, ""
    if (
        (trade := layer.call and layer.call.trade)
        and graded.held_to != ITSELF
        and filled.fast(trade[0]).explains(item, got.values)
    ):
        return False, Cause.DOCUMENTED_TRADE, "{}; the stable way is {}".format(*trade)
    if (
        np.abs(filled.expectation.want[item]).max(initial=0, where=~filled.expectation.answers[item].free)
        < filled.precision.tiny
    ):
        return False, Cause.UNDERFLOW, ""
    if mismatch.symptom is Symptom.LOST_DIGITS:
        return False, Cause.CANCELLATION, ""
    if mismatch.symptom is Symptom.GROSS:
        return mismatch.major and graded.held_to != ITSELF, Cause.BREAKDOWN, ""
    # What a formula loses in 16 bits is for its owner to weigh. A wrong kernel of the framework's is not.
    major = mismatch.major and not (graded.held_to == ITSELF and filled.precision.narrow)
    seen = Observation(gradients={item: got}) if isinstance(item, str) else Observation(outputs=(got,) * (item + 1))
    if filled.precision.narrow and not filled.huge and explained_by(filled, "narrow", seen, item):
        return major, Cause.NARROW_ACCUMULATOR, ""
    return major, Cause.BEYOND_ROUNDING, ""


@np.errstate(all="ignore")
def _furthest(graded: Graded) -> Mismatch:
    """Of a result that is within its bounds, which are wide because the formula itself loses digits."""
    answer, got = graded.filled.expectation.answers[graded.item], graded.got.values
    off = np.where(answer.free | ~np.isfinite(answer.want), 0, np.nan_to_num(np.abs(got - answer.want), nan=np.inf))
    index = tuple(map(int, np.unravel_index(off.argmax(), got.shape)))
    value, stage = float(got[index]), graded.filled.stage(graded.item)
    symptom = Symptom.LOST_DIGITS if math.isfinite(value) else Symptom.NON_FINITE
    return Mismatch(symptom, stage, False, value, float(answer.want[index]), graded.item, index)

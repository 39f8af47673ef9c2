"""A witness's root: what tells its defect from all others. It must come out the same from any witness of the defect,
so it takes from the diagnosis only the class of the cause, and from the probes only what they have proven."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.generate.themes import CHANNELS_LAST
from layerdiff.cases.model.dtypes import BFLOAT, HALF, PRECISIONS, SINGLE
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Mismatch, stored_symptom
from layerdiff.reference.definition import REQUIRED
from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.reports.model.defect import stem
from layerdiff.reports.model.measure import NON_FINITE, gist
from layerdiff.reports.model.trigger import DTYPE, ORDINARY, PRECISION

from .facts import A_MASK, DEFAULT, MIXED_DTYPES
from .probing import Probed

_OF_INPUT = {"empty": Cause.EMPTY_INPUT, "infinite": Cause.INFINITE_INPUT, "huge": Cause.OVERFLOW}
# An op's output and its gradient have kernels of their own, each of which can have such a fault without the other.
_BY_PASS = (Cause.WRONG_FORMULA, Cause.NARROW_ACCUMULATOR, Cause.MEMORY_LAYOUT, Cause.TIE_OR_KINK)
# Their trigger is a dtype and no more, and they come from how a framework writes a whole family of ops.
_OF_DTYPE_ALONE = (Cause.INTEGER_TRUNCATION, Cause.FLOAT32_PRECISION)
# What a framework infers or keeps of a type is the same whether or not the tensor has elements.
_OF_TYPES_ALONE = (Cause.SHAPE_NOT_INFERRED, Cause.WEAK_TYPE, Cause.RETRACING, Cause.STATE_CHANGES_DTYPE)
_REORDERED = frozenset(("transposed", *CHANNELS_LAST))
_PASSES = {"forward": "output", "gradient": "gradient"}


def of_probed(op: Op, mismatch: Mismatch, cause: str, probed: Probed, *, follows: bool) -> str:
    """`follows` says that the output is wrong too."""
    of_values = mismatch.symptom.has(Sign.NUMERIC) or mismatch.symptom is Symptom.VANISHED
    mixed = PRECISION in probed.proven and MIXED_DTYPES in probed.clause.words_of(PRECISION)
    if mixed and not of_values and not mismatch.symptom.has(Sign.FATAL) and mismatch.major:
        return _root(Cause.MIXED_DTYPES, op)  # one rule of promotion is missing, wherever that shows
    if mismatch.symptom in (Symptom.RAISED, Symptom.LIMITED):
        # An api words one limit differently in each rank and layer, so what it needs tells it better.
        needed = _options_set(op, probed) if mismatch.symptom is Symptom.LIMITED else ""
        return _root(mismatch.symptom.about.cause or cause, op, needed or gist(str(mismatch.got)))
    if DTYPE in probed.proven:
        return _root(Cause.INTEGER_TRUNCATION, op)
    if not of_values:
        return _root(cause, op)
    dtypes = probed.clause.words_of(DTYPE)
    if cause == Cause.BREAKDOWN and set(dtypes) == {HALF.name}:
        cause = Cause.OVERFLOW  # bfloat16 is right with fewer digits, so it is the range that runs out
    cause = _of_values(op, mismatch, cause, probed)
    if cause == Cause.OVERFLOW and BFLOAT.name in dtypes and SINGLE.name not in dtypes:
        cause = Cause.CANCELLATION  # the two have one range, so it is digits that run out
    if cause == Cause.WRONG_FORMULA and (arguments := _arguments(probed, "option", "tensor")):
        return _root(cause, op, arguments)  # so one trigger joins its stages
    stage = _PASSES.get("forward" if follows else mismatch.stage, "higher derivative")
    if cause == Cause.MEMORY_LAYOUT and _needs_gaps(probed):
        return _root(cause, op, f"{stage}, gaps in a parameter")
    return _root(cause, op, stage if cause in _BY_PASS else "")


def of_unprobed(op: Op, stage: str, cause: str, got: object) -> str:
    """The root that probing most often gives a major fault with this diagnosis."""
    if cause in (Cause.EXCEPTION, Cause.LIMIT):
        return _root(cause, op, gist(str(got)))
    return _root(cause, op, _PASSES.get(stage, "higher derivative") if cause in _BY_PASS else "")


def of_minor(op: Op, mismatch: Mismatch, cause: str, unusual: str) -> str:
    """`unusual` says what keeps its input from being ordinary."""
    numeric = mismatch.symptom.has(Sign.NUMERIC)
    if (unusual == "empty" and cause not in _OF_TYPES_ALONE) or (unusual == "infinite" and numeric):
        return _root(_OF_INPUT[unusual], op)
    if mismatch.symptom is Symptom.RAISED:
        return _root(Cause.EXCEPTION, op, gist(str(mismatch.got)))
    if numeric and shared_traits(cause) & (Trait.ROUNDING | Trait.VAGUE) and cause != Cause.FLOAT32_PRECISION:
        lost = unusual == ORDINARY and stored_symptom(mismatch) != NON_FINITE
        return _root(Cause.CANCELLATION if lost else Cause.OVERFLOW, op)
    return _root(cause, op)


def _arguments(probed: Probed, *kinds: str) -> str:
    named = (fact.partition(" ") for fact in probed.proven)
    return ", ".join(sorted(name for kind, _, name in named if kind in kinds))


def _options_set(op: Op, probed: Probed) -> str:
    """Those that the trigger wants off their default. One that fixes a shape, as groups do, cannot just be left out."""
    defaults = ((name, default) for name, default in op.definition.options.items() if default is not REQUIRED)
    words = {name: set(probed.clause.words_of(f"option {name}")) - {DEFAULT, repr(value)} for name, value in defaults}
    return _arguments(probed, "option") or ", ".join(sorted(name for name in words if words[name]))


def _needs_gaps(probed: Probed) -> bool:
    """To take a parameter for dense is one fault, and to mistake the order of a tensor's axes is another.

    A tensor that has as many axes as the input, as a key or an optimiser's gradient has, is no parameter.
    """
    ranks = {name: len(spec.shape) for name, spec in probed.simplest.tensors.items()}
    facts = (f"layout of {name}" for name, rank in ranks.items() if rank < next(iter(ranks.values())))
    return any(fact in probed.proven and _REORDERED.isdisjoint(probed.clause.words_of(fact)) for fact in facts)


def _of_values(op: Op, mismatch: Mismatch, cause: str, probed: Probed) -> str:
    kinds, traits = {fact.partition(" ")[0] for fact in probed.proven}, shared_traits(cause)
    if "layout" in kinds and "call" not in kinds:
        return Cause.MEMORY_LAYOUT
    if any(A_MASK in one.among and one.fact in probed.proven for one in probed.clause.conditions):
        return Cause.MASKING
    non_finite = stored_symptom(mismatch) == NON_FINITE
    narrow = all(name in PRECISIONS and PRECISIONS[name].narrow for name in probed.clause.words_of(DTYPE))
    masks = {f"tensor {name}" for name, spec in probed.simplest.tensors.items() if spec.dtype == "bool"}
    if non_finite and not narrow and masks & probed.proven:
        return Cause.MASKING  # whether or not the masked logits are -inf
    rounding = Trait.ROUNDING in traits and cause != Cause.FLOAT32_PRECISION
    by_size = rounding or cause == Cause.ALL_ZEROS or "call" in kinds
    if by_size and (cause == Cause.NARROW_ACCUMULATOR if probed.long_sum is None else probed.long_sum):
        return Cause.NARROW_ACCUMULATOR
    if by_size and probed.long_sum is False and cause != Cause.CANCELLATION:
        return Cause.OVERFLOW  # a few large values do what many did
    if not (rounding or Trait.FORMULA in traits):
        return cause
    if op.ties and mismatch.stage != "forward" and ("gap" in kinds or not (probed.plain or "option" in kinds)):
        return Cause.TIE_OR_KINK
    # A NaN that wider dtypes do not have is no other formula, whichever options bring it about.
    plain = probed.plain and not (non_finite and narrow)
    if plain and (cause == Cause.WRONG_IN_THIS_DTYPE or not rounding or kinds & {"option", "tensor"}):
        return Cause.WRONG_FORMULA
    if non_finite:  # either at a special point such as 0, or at the end of the range
        special = any(one.among and one.fact.startswith("values") for one in probed.clause.conditions)
        return Cause.NAN_OR_INF if special and cause != Cause.OVERFLOW else Cause.OVERFLOW
    if cause == Cause.OVERFLOW and "spread" not in kinds:
        return cause
    return Cause.CANCELLATION if rounding or "spread" in kinds else Cause.WRONG_FORMULA


def _root(cause: str, op: Op, particulars: str = "") -> str:
    if cause in _OF_DTYPE_ALONE or (cause, op.family) == (Cause.NARROW_ACCUMULATOR, "loss"):  # losses reduce alike
        return f"{cause}; {op.family} ops"
    return "; ".join(filter(None, (str(cause), stem(op.name), particulars)))

"""The ways in which a result can be seen to be wrong. A new one needs a member here, and code that detects it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Flag, StrEnum, auto

from layerdiff.adapters.scripts.claims import Assertion
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.measure import NON_FINITE, NUMBER, RAISES, SPECIAL

_BY_CHANCE = "by chance less than once in 1e12"


class Sign(Flag):
    """What diagnosis, shrinking and replay need to know of a symptom."""

    NONE = 0
    STOPS = auto()  # the call gave no result
    FATAL = auto()  # and cost the worker its life
    NUMERIC = auto()  # it is stored by what `got` and `want` are: numbers, NaN or inf
    BOUNDED = auto()  # it was found by comparing elements with their bounds
    UNEXPLAINED = auto()  # only probes can tell its cause
    WRONG_VALUE = NUMERIC | BOUNDED | UNEXPLAINED
    SECOND_CALL = auto()  # it shows only if the call is made twice
    PROBED = auto()  # it shows only if inference and the twins are asked
    FROM_INFERENCE = auto()  # a probe of inference, which the mismatch's `source` names, has shown it
    INFERENCE = PROBED | FROM_INFERENCE
    STOCK = auto()  # it shows only without the adapter's `Override`
    CONTRASTED = auto()  # it is worth asking whether a twin or another target gets the case right
    SCREENED = auto()  # it can be looked for at other sizes with no trials of the bounds


@dataclass(frozen=True)
class About:
    stored: str = ""  # its words in a `Measure`. They are part of the stored formats.
    cause: Cause | None = None  # if it is its own diagnosis
    traits: Sign = Sign.NONE
    assertion: Assertion = Assertion.ELEMENT  # of its bug-report script
    sentence: str = ""  # of its message, in place of "got ..., want ..."
    evidence: str = ""  # what follows the cause there
    kind: str = "value"  # if it has no cause


class Symptom(StrEnum):
    about: About

    def __new__(cls, name: str, about: About) -> Symptom:
        member = str.__new__(cls, name)
        member._value_, member.about = name, about
        return member

    def has(self, sign: Sign) -> bool:
        return sign in self.about.traits

    RAISED = (
        "raised",
        About(
            cause=Cause.EXCEPTION,
            traits=Sign.STOPS | Sign.CONTRASTED | Sign.SCREENED,
            sentence="{got}",
            assertion=Assertion.NO_ERROR,
        ),
    )
    # Raised, in words that say that the api does not support the case.
    LIMITED = "limited", About(cause=Cause.LIMIT, traits=Sign.STOPS, sentence="{got}", assertion=Assertion.NO_ERROR)
    CRASHED = (
        "crashed",
        About(
            "crash", Cause.CRASH, Sign.STOPS | Sign.FATAL | Sign.CONTRASTED | Sign.SCREENED, Assertion.NO_ERROR, "{got}"
        ),
    )
    HUNG = "hung", About("hang", Cause.HANG, Sign.STOPS | Sign.FATAL | Sign.CONTRASTED, Assertion.NO_ERROR, "{got}")
    # Unsupported, though it passed in an earlier run.
    NO_LONGER_SUPPORTED = (
        "lost",
        About("no longer supported", Cause.NO_LONGER_SUPPORTED, assertion=Assertion.NO_ERROR, sentence="{got}"),
    )
    INPUT_CHANGED = (
        "changed",
        About("input changed", Cause.INPUT_CHANGED, assertion=Assertion.INPUTS_KEPT, sentence="{got}"),
    )
    UNREPEATABLE = (
        "unrepeatable",
        About(
            "not repeatable",
            Cause.NOT_REPEATABLE,
            Sign.SECOND_CALL,
            Assertion.REPEATS,
            "got {want!r}, then {got!r}",
            "the same call gave both",
        ),
    )
    WRONG_DTYPE = "dtype", About("wrong dtype", Cause.WRONG_DTYPE, Sign.CONTRASTED | Sign.SCREENED, Assertion.DTYPE)
    # Integer input gave integers, where the answer has fractions.
    TRUNCATED = "truncated", About("integer result", Cause.INTEGER_TRUNCATION, assertion=Assertion.FLOATS)
    WRONG_SHAPE = "shape", About("wrong shape", Cause.WRONG_SHAPE, Sign.CONTRASTED | Sign.SCREENED, Assertion.SHAPE)
    # There is no derivative, where the true one is not zero.
    NO_DERIVATIVE = (
        "missing",
        About(
            "no derivative",
            Cause.MISSING_GRADIENT,
            Sign.BOUNDED | Sign.CONTRASTED | Sign.SCREENED,
            Assertion.DERIVATIVE,
        ),
    )
    # Beyond both bounds.
    WRONG_NUMBER = "number", About(NUMBER, traits=Sign.WRONG_VALUE | Sign.CONTRASTED | Sign.SCREENED)
    # NaN or inf, where the answer is a number.
    NON_FINITE = (
        "non-finite",
        About(NON_FINITE, traits=Sign.WRONG_VALUE | Sign.CONTRASTED | Sign.SCREENED, kind="stability"),
    )
    # The answer is NaN or inf, and the result is something else.
    WRONG_SPECIAL = "special", About(SPECIAL, traits=Sign.WRONG_VALUE)
    # The gradients of tied elements do not add up.
    WRONG_TOTAL = "total", About(traits=Sign.WRONG_VALUE | Sign.CONTRASTED)
    # Lost by a standard algorithm, though a careful one keeps them.
    LOST_DIGITS = (
        "digits",
        About(
            cause=Cause.CANCELLATION,
            traits=Sign.NUMERIC | Sign.BOUNDED,
            evidence="within what the textbook formula loses",
        ),
    )
    # Within the bounds, but plain to see, where a careful algorithm is right.
    GROSS = (
        "gross",
        About(cause=Cause.BREAKDOWN, traits=Sign.NUMERIC | Sign.BOUNDED, evidence="a careful algorithm is right here"),
    )
    # Forward mode ignores an option by which the gradient differs from the derivative.
    UNLIKE_REVERSE = (
        "unlike reverse",
        About(
            cause=Cause.UNLIKE_REVERSE_MODE,
            traits=Sign.NUMERIC | Sign.BOUNDED,
            evidence="it ignores an option that changes the gradient",
        ),
    )
    # Each element is within its bound, but their mean is off.
    BIAS = "bias", About("steady bias", Cause.STEADY_BIAS)
    VANISHED = (
        "vanished",
        About("all zeros", Cause.ALL_ZEROS, evidence="each true value is subnormal, but their total is large"),
    )
    # A random layer's draws do not follow their law.
    WRONG_RATE = "rate", About("wrong rate", Cause.WRONG_RATE, assertion=Assertion.RATE, evidence=_BY_CHANCE)
    SAME_DRAW = (
        "same draw",
        About("same draw", Cause.SAME_DRAW, Sign.SECOND_CALL, Assertion.FRESH_DRAWS, "{got} {want}", _BY_CHANCE),
    )
    # These two: float64 is lost under a default setting, which the adapter overrides.
    NARROWED_DTYPE = (
        "narrowed dtype",
        About("float32 by default", Cause.DEFAULT_SETTINGS, Sign.PROBED | Sign.STOCK, Assertion.DTYPE),
    )
    NARROWED_VALUE = (
        "narrowed value",
        About("float32 precision by default", Cause.FLOAT32_PRECISION, Sign.PROBED | Sign.STOCK),
    )
    WRONGLY_INFERRED = (
        "inferred",
        About(
            "wrongly inferred",
            Cause.WRONGLY_INFERRED,
            Sign.INFERENCE,
            Assertion.INFERRED_TYPE,
            "inferred as {got} by {source}, but runs as {want}",
        ),
    )
    UNINFERRED = (
        "uninferred",
        About(
            "cannot be inferred",
            Cause.CANNOT_BE_INFERRED,
            Sign.INFERENCE,
            Assertion.INFERABLE,
            "under {source}, {got}",
            "the real call works",
        ),
    )
    SHAPE_NOT_INFERRED = (
        "unknown",
        About(
            "shape not inferred",
            Cause.SHAPE_NOT_INFERRED,
            Sign.INFERENCE,
            Assertion.INFERRED_TYPE,
            "inferred as {got} by {source}, and runs as {want}",
        ),
    )
    OVERINFERRED = (
        "overinferred",
        About(
            "inferred though refused",
            Cause.WRONGLY_INFERRED,
            Sign.INFERENCE,
            Assertion.NOT_INFERABLE,
            "inferred as {got} by {source}, but the real call raises {want}",
        ),
    )
    WEAK_TYPE = (
        "weak",
        About(
            "weak type",
            Cause.WEAK_TYPE,
            Sign.INFERENCE,
            Assertion.STRONG_TYPE,
            evidence="it takes the dtype of whatever it meets next",
        ),
    )
    RETRACED = (
        "retraced",
        About("retraced", Cause.RETRACING, Sign.PROBED, Assertion.ONE_TRACE, "the same call again traced {got}"),
    )
    STATE_CHANGED = (
        "state",
        About(
            "state changes dtype",
            Cause.STATE_CHANGES_DTYPE,
            assertion=Assertion.DTYPE,
            sentence="went in as {want} and came out as {got}",
            evidence="the next step gets other types",
        ),
    )
    MISPLACED = (
        "misplaced",
        About(
            "wrong device",
            Cause.WRONG_DEVICE,
            assertion=Assertion.PLACE,
            sentence="came back on {got}, with its inputs on {want}",
        ),
    )
    # The cause of the last four is what sets the subject apart from its twin.
    REFUSES_UNLIKE_TWIN = (
        "refuses",
        About(
            "refuses what its twin takes",
            None,
            Sign.PROBED,
            Assertion.NO_ERROR,
            "raises {got}, but {source} gives {want}",
            kind="error",
        ),
    )
    ACCEPTS_UNLIKE_TWIN = (
        "accepts",
        About(
            "takes what its twin refuses",
            None,
            Sign.PROBED,
            Assertion.TWIN_WORKS,
            "gives {got}, but {source} raises {want}",
            kind="error",
        ),
    )
    DTYPE_UNLIKE_TWIN = (
        "unlike",
        About(
            "dtype unlike its twin's",
            None,
            Sign.PROBED,
            Assertion.TWIN_DTYPE,
            "got {got}, but {want} {source}",
            kind="dtype",
        ),
    )
    VALUE_UNLIKE_TWIN = (
        "disagrees",
        About(
            "differs from eager mode",
            assertion=Assertion.TWIN_VALUE,
            evidence="the reference agrees with the compiled result",
        ),
    )


def stopped_by(status: str) -> Symptom:
    """Of an observation's status."""
    return next(symptom for symptom in Symptom if symptom.has(Sign.STOPS) and symptom == status)


def stored_as(words: str) -> Symptom | None:
    """The symptom of a stored `Measure`. None if it has none, or a later release's."""
    if words.startswith(RAISES):
        return Symptom.RAISED
    return next((symptom for symptom in Symptom if words and symptom.about.stored == words.partition(":")[0]), None)

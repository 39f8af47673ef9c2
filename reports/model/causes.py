"""The causes of a finding. A cause is inferred from probes, so no sentence here says more than those showed."""

from __future__ import annotations

from enum import Flag, StrEnum, auto


class Trait(Flag):
    """What shrinking, matching and grading need to know of a cause."""

    NONE = 0
    FORMULA = auto()  # it is not the op's formula. Which such cause the probes find depends on the case.
    BY_MAGNITUDE = auto()  # told by the sizes of values, where other elements can mislead, so the shrunk case decides
    VAGUE = auto()  # given for want of anything sharper
    ERRATIC = auto()  # it comes and goes
    PROVEN = auto()  # a probe has borne it out, and then the values only decide how far off the result is
    OF_ITS_DTYPE = auto()  # the same case says nothing in another dtype
    FATAL = auto()  # to show it costs a worker its life
    PLAINLY_WRONG = auto()  # it is a fault even in a derivative that a kernel's author never promised
    # Each of these four holds the names that one defect gets from different cases.
    ROUNDING = auto()
    OTHER_FUNCTION = auto()
    MASKS = auto()
    SPECIAL_VALUES = auto()
    CLASSES = ROUNDING | OTHER_FUNCTION | MASKS | SPECIAL_VALUES


class Cause(StrEnum):
    """Its value is the name that is shown and stored."""

    kind: str  # the table that it usually goes in
    sentence: str
    traits: Trait
    where: str  # for a twin: how it ran

    def __new__(cls, name: str, kind: str, sentence: str, traits: Trait = Trait.NONE, where: str = "") -> Cause:
        member = str.__new__(cls, name)
        member._value_, member.kind, member.sentence, member.traits, member.where = name, kind, sentence, traits, where
        return member

    WRONG_DTYPE = "wrong dtype", "dtype", "A result has another dtype than its inputs call for.", Trait.PLAINLY_WRONG
    INTEGER_TRUNCATION = (
        "integer truncation",
        "dtype",
        "Integer input is computed in integers, so the fractions of the answer are lost.",
        Trait.PROVEN,
    )
    DEFAULT_SETTINGS = (
        "default settings",
        "dtype",
        "A float64 layer gives float32, unless a setting tells the framework to keep float64.",
    )
    WRONG_SHAPE = "wrong shape", "value", "A result has another shape than the op defines.", Trait.PLAINLY_WRONG
    WRONG_FORMULA = (
        "wrong formula",
        "value",
        "It is wrong even on values of unit size, so it computes another function.",
        Trait.FORMULA | Trait.OTHER_FUNCTION | Trait.PLAINLY_WRONG,
    )
    CONVENTION = (
        "convention",
        "value",
        "It computes another definition of the op than the one that was asked for.",
        Trait.FORMULA | Trait.OTHER_FUNCTION | Trait.PLAINLY_WRONG,
    )
    WRONG_AT_THIS_SIZE = (
        "wrong at this size",
        "value",
        "It is right on smaller tensors, and wrong at this size even on values of unit size.",
        Trait.FORMULA | Trait.OTHER_FUNCTION | Trait.PLAINLY_WRONG,
    )
    WRONG_FOR_SOME_VALUES = (
        "wrong for some values",
        "value",
        "It is right on values of unit size, and wrong on these by more than rounding explains.",
        Trait.FORMULA | Trait.OTHER_FUNCTION | Trait.BY_MAGNITUDE | Trait.VAGUE,
    )
    WRONG_IN_THIS_DTYPE = (
        "wrong in this dtype",
        "value",
        "It is right in a wider dtype, and wrong in this one by more than rounding explains.",
        Trait.ROUNDING | Trait.OTHER_FUNCTION | Trait.BY_MAGNITUDE,
    )
    FLOAT32_PRECISION = (
        "float32 precision",
        "value",
        "The result is float64, but only as accurate as float32.",
        Trait.ROUNDING | Trait.PROVEN | Trait.OF_ITS_DTYPE,
    )
    STEADY_BIAS = (
        "steady bias",
        "value",
        "Each element is within its bound, but they are off to one side by more than rounding explains.",
    )
    TIE_OR_KINK = (
        "tie or kink",
        "value",
        "At a tie or a kink, the gradient is none of the right ones.",
        Trait.OTHER_FUNCTION,
    )
    MISSING_GRADIENT = "missing gradient", "value", "There is no derivative for an input on which the result depends."
    NAN_LOST = (
        "NaN lost",
        "value",
        "A NaN in the input vanishes from a result that depends on it.",
        Trait.SPECIAL_VALUES,
    )
    INFINITE_INPUT = (
        "infinite input",
        "value",
        "An infinite input gives another result than its limit.",
        Trait.SPECIAL_VALUES | Trait.VAGUE,
    )
    FITS_NO_DRAW = (
        "fits no draw",
        "value",
        "No draw of the random layer gives this result.",
        Trait.OTHER_FUNCTION | Trait.ERRATIC,
    )
    WRONG_RATE = (
        "wrong rate",
        "value",
        "The random layer's draws do not follow the probability that was asked for.",
        Trait.ERRATIC,
    )
    SAME_DRAW = "same draw", "value", "The random layer draws the same on every call."
    FIRST_DERIVATIVES_ONLY = (
        "first derivatives only",
        "value",
        "A higher derivative is wrong, of a function that promises only the first.",
    )
    UNLIKE_REVERSE_MODE = (
        "unlike reverse mode",
        "value",
        "Forward mode ignores an option that changes the gradient, so the two modes give different Jacobians.",
    )
    WITHOUT_GRADIENTS = (
        "without gradients",
        "value",
        "It is right in a call that records gradients, and fails in one that does not.",
    )
    SECOND_BACKWARD_PASS = (
        "second backward pass",
        "value",
        "It is right in a plain call, and fails when a kept graph is differentiated again.",
    )
    OUTPUT_CHANGED_IN_PLACE = (
        "output changed in place",
        "value",
        "It is right in a plain call, and fails once its output has been changed in place.",
    )
    VMAP = "vmap", "value", "It is right in a plain call, and fails when it is mapped over a batch."
    OUT_ARGUMENT = "out argument", "value", "It is right in a plain call, and fails when it is given `out=`."
    IN_PLACE = "in place", "value", "It is right in a plain call, and fails in its in-place form."
    BEYOND_ROUNDING = "beyond rounding", "value", "A model's layer is further off than rounding explains.", Trait.VAGUE
    NOT_DIAGNOSED = "not diagnosed", "value", "The run ended before the cause was looked into.", Trait.VAGUE
    OVERFLOW = (
        "overflow",
        "stability",
        "A step on the way overflows, though the true result fits the dtype.",
        Trait.ROUNDING | Trait.BY_MAGNITUDE | Trait.OF_ITS_DTYPE,
    )
    CANCELLATION = (
        "cancellation",
        "stability",
        "Digits are lost on the way that a careful algorithm keeps, as when near-equal terms cancel.",
        Trait.ROUNDING | Trait.BY_MAGNITUDE | Trait.OF_ITS_DTYPE,
    )
    BREAKDOWN = (
        "breakdown",
        "stability",
        "Rounding in the usual formula spoils the result visibly, where a careful algorithm is right.",
        Trait.OF_ITS_DTYPE,
    )
    NARROW_ACCUMULATOR = (
        "narrow accumulator",
        "stability",
        "A sum is kept in 16 bits, and so drops small terms once it has grown.",
        Trait.ROUNDING | Trait.PROVEN | Trait.OF_ITS_DTYPE,
    )
    DOCUMENTED_TRADE = (
        "documented trade",
        "stability",
        "The api documents a fast way and a stable one, and the fast one loses these digits.",
    )
    UNDERFLOW = (
        "underflow",
        "stability",
        "A result of a model's layer is so small that the dtype keeps few of its digits.",
    )
    ALL_ZEROS = (
        "all zeros",
        "stability",
        "Every element is zero. Each true value is tiny, but together they are not, as in a long softmax.",
    )
    MASKING = "masking", "stability", "Masked logits spoil elements that have an answer.", Trait.MASKS | Trait.PROVEN
    NAN_OR_INF = (
        "NaN or inf",
        "stability",
        "The result is NaN or infinite where the true one is a number.",
        Trait.ROUNDING | Trait.MASKS,
    )
    NAN_SPREADS = (
        "NaN spreads",
        "stability",
        "A NaN in the input reaches elements that do not depend on it.",
        Trait.SPECIAL_VALUES,
    )
    MEMORY_LAYOUT = (
        "memory layout",
        "stability",
        "It is right on contiguous tensors, and wrong on the same values laid out otherwise.",
        Trait.ERRATIC | Trait.PROVEN,
    )
    NOT_REPEATABLE = (
        "not repeatable",
        "stability",
        "The same call gives different results.",
        Trait.ERRATIC | Trait.PROVEN,
    )
    INPUT_CHANGED = "input changed", "stability", "The call writes to one of its inputs."
    WRONGLY_INFERRED = (
        "wrongly inferred",
        "stability",
        "What the framework infers without running differs from what runs.",
    )
    CANNOT_BE_INFERRED = (
        "cannot be inferred",
        "stability",
        "The call runs, but the framework cannot infer its result without running it.",
    )
    SHAPE_NOT_INFERRED = "shape not inferred", "stability", "The framework leaves a length open that the inputs settle."
    WEAK_TYPE = "weak type", "stability", "The result is weakly typed, so it takes the dtype of whatever it meets next."
    RETRACING = "retracing", "stability", "The same call is traced again, where the compiled one should be reused."
    STATE_CHANGES_DTYPE = (
        "state changes dtype",
        "stability",
        "State comes out in another dtype than it went in, so the next step gets other types.",
    )
    EXCEPTION = "exception", "error", "A valid case raises an exception."
    LIMIT = "limit", "error", "The api says that it does not support the case."
    NO_LONGER_SUPPORTED = (
        "no longer supported",
        "error",
        "The target declines a case that it answered rightly in an earlier run.",
    )
    CRASH = "crash", "error", "A valid case kills the process.", Trait.ERRATIC | Trait.FATAL
    HANG = "hang", "error", "A valid case does not return within the time limit.", Trait.ERRATIC | Trait.FATAL
    MIXED_DTYPES = "mixed dtypes", "error", "The forward pass accepts these mixed dtypes, and a later pass raises."
    EMPTY_INPUT = "empty input", "error", "A valid case with an empty axis raises an exception."
    WRONG_DEVICE = (
        "wrong device",
        "error",
        "A result comes back on another device than its inputs are on.",
        Trait.PLAINLY_WRONG,
    )
    # What sets a target apart from its twin, which is the same function run in a plainer way.
    MODE = "mode", "error", "The compiled call behaves otherwise than the eager one.", Trait.NONE, "in eager mode"
    DEVICE = "device", "error", "The call behaves otherwise on this device than on the CPU.", Trait.NONE, "on the CPU"
    KERNELS = (
        "kernels",
        "error",
        "The call behaves otherwise with these kernels than with the default ones.",
        Trait.NONE,
        "with the default kernels",
    )
    PLACEMENT = (
        "placement",
        "error",
        "The call behaves otherwise when its tensors are not all on the first device.",
        Trait.NONE,
        "on the first device",
    )
    MIXED_PRECISION = (
        "mixed precision",
        "error",
        "The call behaves otherwise under mixed precision than without.",
        Trait.NONE,
        "without mixed precision",
    )


_BY_NAME = {cause.lower(): cause for cause in Cause}


def cause_named(name: str) -> Cause | None:
    """A stored cause is text, since a later release may have one that this lacks."""
    return _BY_NAME.get(name.lower())


def shared_traits(*names: str) -> Trait:
    """Those that all of these stored causes have. A cause that was not recorded is vague."""
    traits = ~Trait.NONE
    for name in names:
        cause = cause_named(name)
        traits &= cause.traits if cause else Trait.NONE if name else Trait.VAGUE
    return traits

"""A trigger in words, such as "float16, gradient, |x| ≥ 148"."""

from __future__ import annotations

from collections.abc import Sequence

from layerdiff.reports.model.trigger import (
    ALWAYS,
    DTYPE,
    INPUT,
    NEAR,
    OF_THE_FAILURE,
    SEVERITY,
    SOMETIMES,
    STAGE,
    Clause,
    Condition,
)

FLOATS = ("float64", "float32", "bfloat16", "float16")
_SHOWN = 3  # clauses
_HOW_OFTEN = {ALWAYS: "", SOMETIMES: " (not on every such case)"}
_STAGES = {"jvp": "forward mode", "second_order": "second derivative"}
# By a fact's first word: the phrase for its words, and the name of its number.
_WORDS = {
    "layout": "{of} is {words}",
    "gradient": "{of}'s gradient is {words}",
    "tensor": "{of} is {words}",
    "option": "{of} is {words}",
    "values": "{of} holds {words}",
    "masks": "{of} masks with {words}",
    "lines": "a line of {of} is {words}",
    "call": "called {words}",
    "mapped": "mapped along axis {words}",
    "placement": "placed {words}",
    "dtype": "{of} is {words}",
    "shapes": "{of} differ in {words}",
}
_NUMBERS = {
    "option": "{of}",
    "values": "{of}",
    "sizes": "|{of}|",
    "largest": "max |{of}|",
    "repeats": "equal values in {of}",
}
_SPELT = {
    "no_grad": "without gradients",
    "backward_twice": "with a second backward pass",
    "inplace_output": "with its output changed in place",
    "vmap": "under vmap",
    "vmap_others": "under vmap over its other tensors",
    "vmap_all": "under vmap over all tensors",
    "vmap_gradients": "for per-sample gradients",
    "vmap_sums": "under vmap with a sum of each slice",
    "out": "with out=",
    "inplace": "in place",
    "vmap_last": "under vmap over a last axis",
    "channels_last": "channels-last",
    "channels_last_strict": "strictly channels-last",
    "reverse_over_reverse": "reverse over reverse",
    "forward_over_reverse": "forward over reverse",
    "forward_over_forward": "forward over forward",
}


def in_words(clauses: Sequence[Clause]) -> str:
    """Those of minor findings are left out beside a major one's, and so is what only the failure shows."""
    major = [clause for clause in clauses if not clause.words_of(SEVERITY)]
    phrases = list(dict.fromkeys(map(_clause, major or clauses)))
    more = [f"{len(phrases) - _SHOWN} more"] if len(phrases) > _SHOWN else []
    unprobed = all(clause.fails not in _HOW_OFTEN for clause in major or clauses)
    return "; or ".join(phrases[:_SHOWN] + more) + (" (not probed further)" if unprobed else "")


def _clause(clause: Clause) -> str:
    text = ", ".join(_condition(one) for one in clause.conditions if one.fact not in OF_THE_FAILURE)
    return text + _HOW_OFTEN.get(clause.fails, "")


def _condition(condition: Condition) -> str:
    kind, _, rest = condition.fact.partition(" ")
    of = rest.removeprefix("of ")
    if kind == "harm" and not condition.among:
        result, _, flaw = rest.removeprefix("to ").partition(" from ")
        if condition.span[0] <= NEAR and condition.most is None:
            return f"{flaw} would spoil {result}"
        return f"{flaw} would give {result} {_range('an error', condition)} times its bound"
    if not condition.among:
        return _range(_NUMBERS[kind].format(of=of) if kind in _NUMBERS else condition.fact, condition)
    words = [_SPELT.get(word, word) for word in condition.among]
    if condition.fact == DTYPE:
        rest_of_them = [word for word in words if word not in FLOATS]
        floats = [dtype for dtype in FLOATS if dtype in words]
        return _either([*(["any float"] if len(floats) == len(FLOATS) else floats), *rest_of_them])
    if {"vmap", "vmap_last"} <= set(condition.among) and all(word.startswith("vmap") for word in condition.among):
        return "called under vmap"
    if condition.fact == STAGE:
        return _either([_STAGES.get(word, word) for word in words])
    if condition.fact == INPUT:
        return f"{_either(words)} input"
    return _WORDS.get(kind, "{words}").format(of=of, words=_either(words))


def _range(name: str, condition: Condition) -> str:
    least, most = (limit is not None and f"{limit:,.6g}" for limit in (condition.least, condition.most))
    if least and most:
        return f"{name} = {least}" if least == most else f"{least} ≤ {name} ≤ {most}"
    return f"{name} ≥ {least}" if least else f"{name} ≤ {most}" if most else f"any {name}"


def _either(words: Sequence[str]) -> str:
    return " or ".join(words)

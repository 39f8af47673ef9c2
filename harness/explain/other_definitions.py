"""The definitions that a function may follow in place of the op's own, each with the words that name it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from layerdiff.cases.declare.catalogue import OPS, Convention, Op, Options
from layerdiff.cases.generate.chain import chain
from layerdiff.cases.generate.chain_wiring import of_link, unwired
from layerdiff.cases.model.case import CONTIGUOUS, Case
from layerdiff.cases.model.dtypes import round_to
from layerdiff.cases.model.recipes import stored_data
from layerdiff.reference.definition import REQUIRED, Function, Result

GAINS = ("weight", "gamma", "scale", "w")  # what a user's own reference may call the tensor that scales a norm


@dataclass(frozen=True)
class OtherDefinition:
    words: str
    op: Op
    options: Options = field(default_factory=dict)  # those that differ
    raised: str = ""  # a tensor whose values get 1 added, where the op has no formula to add it in

    def of(self, case: Case) -> Case:
        options = {**case.options, **self.options}
        if spec := case.tensors.get(self.raised):
            values = round_to(1 + spec.values().astype(float), spec.dtype)
            spec = replace(spec, recipe=stored_data(values), layout=CONTIGUOUS)
            case = replace(case, tensors={**case.tensors, self.raised: spec})
        return replace(
            case, op=self.op.name, options={k: v for k, v in options.items() if k in self.op.definition.options}
        )


def other_definitions(op: Op, case: Case) -> Iterator[OtherDefinition]:
    """The simplest come first. A weight that is stored less one often comes with another eps, or another activation."""
    options = op.complete(case.options)
    single = list(_of_links(op, options) if op.links else _of_op(op, options))
    gains = [(name, words) for name, words in _gains(op) if name in case.tensors]
    for name, words in gains:
        yield OtherDefinition(words, op, raised=name) if op.program else OtherDefinition(words, _plus_one(op, name))
    yield from single
    for name, words in gains:
        for other in single:
            also = other.words if op.links else other.words.removeprefix("matches ")
            yield OtherDefinition(f"{words}, and {also}", _plus_one(other.op, name), other.options)


def _conventions(op: Op, options: Options) -> Iterator[Convention]:
    """The known ones, and each option left unread."""
    yield from op.conventions(options)
    for name, value in options.items():
        default = op.definition.options[name]
        if default is not REQUIRED and (value != default or isinstance(value, bool)):
            yield Convention({name: not value if isinstance(value, bool) else default})


def _of_op(op: Op, options: Options) -> Iterator[OtherDefinition]:
    for convention in _conventions(op, options):
        yield OtherDefinition(str(convention), OPS[convention.op] if convention.op else op, convention.options)


def _of_links(op: Op, options: Options) -> Iterator[OtherDefinition]:
    for number, link in enumerate(op.links, 1):
        for convention in _conventions(link, unwired(of_link(options, number))):
            names = [(convention.op or own.name) if n == number else own.name for n, own in enumerate(op.links, 1)]
            changed = {f"{name}_{number}": value for name, value in convention.options.items()}
            other = chain(tuple(names)) if convention.op else op
            yield OtherDefinition(f"{_link(number, link)} {convention}", other, changed)


def _link(number: int, link: Op) -> str:
    return f"link {number}, {link.name},"


def _gains(op: Op) -> Iterator[tuple[str, str]]:
    """The tensors that Gemma's norms, and others, keep as the gain's distance from one."""
    for number, link in enumerate(op.links, 1):
        for name, words in _gains(link):
            yield f"{name}_{number}", f"{_link(number, link)} {words}"
    if not op.certified:
        named = (name for name in op.definition.tensors if re.split(r"[._]", name)[-1] in GAINS)
        yield from ((name, f"matches with 1 + {name}") for name in named if name not in op.definition.indices)
    elif op.family == "normalization" and op.name.endswith("_norm"):
        yield "weight", "matches with 1 + weight"


def _plus_one(op: Op, name: str) -> Op:
    """The addition is a step of the formula, so that the bounds allow for its rounding."""

    def shifted(function: Function) -> Function:
        def evaluate(**arguments: Any) -> Result:
            return function(**{**arguments, name: 1 + arguments[name]})

        return evaluate

    definition = replace(op.definition, function=shifted(op.definition.function))
    return replace(op, definition=definition, standard=tuple(map(shifted, op.standard)))

"""Tell a float32 function whose matrix products keep only ten bits, as TF32 does, from one with a wrong formula."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from layerdiff.adapters.program import Kind
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, SINGLE, TF32, Values
from layerdiff.cases.model.recipes import stored_data
from layerdiff.examine.unit_values import redrawn
from layerdiff.judge.filled_case import FilledCase, if_valid
from layerdiff.judge.judging import explained_by
from layerdiff.judge.traced import TracedExpectation
from layerdiff.targets.subject import Subject

TF32_WORDS = 'matches with TF32 or float16 inside, which computes_in="tf32" accepts'
_WITH_PRODUCTS = ("linear", "convolution", "attention", "recurrent")


def follows_tf32(subject: Subject, filled: FilledCase, item: Item) -> bool:
    """A slightly wrong formula is within TF32's bound too. But its error stays when the inputs move by a few of
    TF32's roundings, where a rounding error becomes another."""
    if filled.case.precision is not SINGLE or not _has_products(filled):
        return False
    coarse = filled.held_to(TF32)
    if not explained_by(coarse, "textbook", subject.observe(filled), item):
        return False
    errors: list[list[Values]] = [[], []]
    for seed in range(max(1, 8 // max(filled.expectation.want[item].size // 8, 1))):
        plain = redrawn(filled, 1, seed)
        for side, case in zip(errors, (plain, plain.map(_stretched)), strict=True):
            if (other := if_valid(filled.op, case)) is None:
                return False
            seen, want = subject.observe(other), other.expectation.want[item]
            got = other.results(seen).get(item)
            if got is None or np.abs(want).max(initial=0) <= other.expectation.negligible:
                return False
            if not explained_by(other.held_to(TF32), "textbook", seen, item):
                return False
            side.append(np.ravel(got.values - want) / np.abs(want).max())
    first, second = (np.concatenate(side) for side in errors)
    return bool(np.linalg.norm(first - second) > np.linalg.norm(first) / 2 and first.std() > TF32.eps / 100)


def _has_products(filled: FilledCase) -> bool:
    if isinstance(e := filled.expectation, TracedExpectation):
        return any(step.kind is Kind.PRODUCT or "conv" in step.name for step in e.replay.program.steps)
    return any(op.family in (*_WITH_PRODUCTS, "own") for op in filled.op.links or [filled.op])


def _stretched(spec: TensorSpec) -> TensorSpec:
    drawn = spec.dtype in PRECISIONS and spec.recipe.kind == "normal"
    return replace(spec, recipe=stored_data(spec.values() * (1 + 5.3 * TF32.eps))) if drawn else spec

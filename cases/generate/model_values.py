"""Values for a case of a model's size. Such cases are few, so none has zeros, ties or extremes to hide a fault."""

from __future__ import annotations

import math
from dataclasses import replace
from random import Random

from layerdiff.cases.declare.draw import Shape, Slot
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import SEEDS, Recipe

from .model_sizes import GIVEN, HEAVY, ROWS, VOCABULARY
from .signature import Signature
from .themes import POSITIVE, UNIT

# The rows of the largest cases repeat, so that one trial of the bounds counts as many. The period is a prime: a kernel
# that reads a row too early or too late by any power of two still gets other values.
PERIOD = 13
GENTLE = Recipe("normal", (0, 0.125))  # cotangents whose sum over all the repeated rows still fits float16
FLAT = Recipe("normal", (0, 0.05))  # logits as a model has them at first, whose normaliser is the vocabulary's size


def cases_of_size(signature: Signature, seed: int) -> list[Case]:
    size, random = signature.request.size, Random(seed)
    assert size is not None
    rows = signature.slots[0].shape[:1] if size.kind in (*HEAVY, GIVEN) else None

    def spec(shape: Shape, dtype: str, recipe: Recipe) -> TensorSpec:
        recipe = replace(recipe, period=PERIOD) if shape[:1] == rows and not recipe.explicit else recipe
        return TensorSpec(shape, dtype, recipe.seeded(random.randrange(SEEDS)))

    def case(data: Recipe, penalty: Recipe = UNIT) -> Case:
        tensors = {}
        for slot in signature.slots:
            domain = signature.domains.get(slot.name)
            recipe = domain.tame if domain else penalty if slot.role == "penalty" else _recipe(slot, data)
            tensors[slot.name] = spec(slot.shape, signature.dtypes[slot.name], recipe)
        dtype = signature.precision.name
        # A loss has one cotangent, which by chance could be too small to show anything.
        many = GENTLE if size.kind in (ROWS, GIVEN) else UNIT
        pulled = (
            s if s is None else spec(s, dtype, many if math.prod(s) > 4 else POSITIVE) for s in signature.cotangents
        )
        return signature.case(tensors, tuple(pulled), {})

    # Beside float64's lowest number the bounds need long double, which is too slow at these sizes.
    affordable = rows is None and not signature.precision.double
    if affordable and any(slot.role == "penalty" for slot in signature.slots):
        # As transformers fills a mask: whole tiles of padding at the start, or a whole row. That hides keys.
        lowest = replace(UNIT, sprinkle=(-signature.precision.largest,), line=-1, padding=random.choice((0, 0.7)))
        return [case(UNIT, lowest), case(UNIT)]
    logits = size.kind == VOCABULARY and signature.slots[0].name in signature.request.op.logits
    return [case(UNIT), case(FLAT)] if logits and signature.precision.short_range else [case(UNIT)]


def _recipe(slot: Slot, data: Recipe) -> Recipe:
    match slot.role:
        case "data":
            return data
        case "weight" if len(slot.shape) > 1:
            return Recipe("normal", (0, 2.0 ** -(math.prod(slot.shape[1:]).bit_length() // 2)))
        case "weight" | "variance" | "share":
            return POSITIVE
        case "index":
            return Recipe("integers", (0, slot.choices - 1))
        case "keep":
            return Recipe("pick", (1,), sprinkle=(0,), share=0.1)
        case _:
            return UNIT

"""Tensors with a domain: roundings that every seed shares are no bias, and a wrong factor still is one."""

import pytest

import layerdiff
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe
from layerdiff.errors import NothingChecked

torch = pytest.importorskip("torch")

NEAR_ONE, ONES = Recipe("uniform", (0.96875, 0.9921875)), Recipe("pick", (1,))
PLAIN = Recipe("uniform", (0.1, 0.9), 1)


def causes(kernel, x, target):
    tensors = {"x": TensorSpec((10, 32), "bfloat16", x), "target": TensorSpec((10, 32), "bfloat16", target)}
    case = ids.encode(Case("dice_loss", tensors, {"dim": (0, 1)}, (), ()))
    result = layerdiff.check(kernel, "dice_loss", framework="torch", case=case)
    return {finding.cause for finding in result.findings if finding.severity == "major"}


def dice(x, target, dim):
    return 1 - 2 * (x * target).sum(dim) / (x.sum(dim) + target.sum(dim))


def test_steps_that_round_alike_near_one_are_no_bias():
    with pytest.raises(NothingChecked, match="rounding could explain"):
        causes(dice, NEAR_ONE, ONES)


def test_a_loss_of_probabilities_that_is_too_large_has_one():
    def scaled(x, target, dim):
        return (1.012 * dice(x.float(), target.float(), dim)).to(x.dtype)

    assert causes(scaled, PLAIN, PLAIN.seeded(2)) == {"steady bias"}

"""What a framework does on purpose is no finding."""

import numpy as np
import pytest

from layerdiff.cases.case import Case, TensorSpec
from layerdiff.cases.catalogue import OPS
from layerdiff.cases.recipes import Recipe, literal
from layerdiff.judge import Judge


@pytest.mark.parametrize(("dtype", "eps"), [("float32", 2**-11.5), ("float64", 2**-26)])
def test_optax_holds_a_short_embedding_to_a_least_norm(target, dtype, eps):
    x = TensorSpec((3, 1), dtype, Recipe("uniform", (eps / 10, eps)))
    tensors = {"x": x, "target": TensorSpec((3,), "int64", literal(np.array([0.0, 1, 1])))}

    def outcome(eps):
        judge = Judge(OPS["ntxent_loss"], Case("ntxent_loss", tensors, {"eps": eps}, (), ()))
        return judge.verdict(target("jax").observe(judge.expectation.call("optax.losses.ntxent"))).outcome

    assert (outcome(eps), outcome(0.0)) == ("agreed", "unsupported")

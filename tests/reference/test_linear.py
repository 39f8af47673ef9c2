"""Linear maps against NumPy's own einsum."""

import numpy as np

from layerdiff import reference
from layerdiff.cases.ops.linear import EQUATIONS


def test_einsum_dense_is_einsum_for_every_equation_that_is_drawn():
    random = np.random.default_rng(0)
    for equation in EQUATIONS:
        inputs, weights = equation.partition("->")[0].replace("...", "ef").split(",")
        x, weight = (random.standard_normal([2 + "abcdef".index(c) for c in term]) for term in (inputs, weights))
        y, _ = reference.einsum_dense(x, weight, equation=equation)
        np.testing.assert_allclose(y, np.einsum(equation, x, weight), atol=1e-12, strict=True)


def test_scale_broadcasts_from_the_last_axis():
    y, _ = reference.scale([[1.0, 2], [3, 4]], [10.0, -1], [0.5, 0])
    assert y.tolist() == [[10.5, -2], [30.5, -4]]

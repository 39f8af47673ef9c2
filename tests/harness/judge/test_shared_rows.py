"""Rows that share their memory may share their gradient."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of


@pytest.mark.parametrize(
    ("layout", "factor", "outcome"),
    [("broadcast", 1, "agreed"), ("broadcast", 1.001, "failed"), ("contiguous", 1, "failed")],
)
def test_the_mean_of_the_rows_is_right_only_where_they_are_one_row(make_case, layout, factor, outcome):
    case = make_case("tanh", "float32", x=[[0.5, -1.0]] * 3)
    (dy,) = make_case("tanh", "float32", x=[[1.0, 2.0], [0.0, 0.0], [-3.0, 0.5]]).tensors.values()
    case = replace(case, tensors={"x": replace(case.tensors["x"], layout=layout)}, cotangents=(dy,))
    filled = FilledCase(OPS["tanh"], case)
    want = filled.expectation.want
    y, dx = (Tensor(x.astype("float32"), "float32") for x in (want[0], np.tile(want["x"].mean(0) * factor, (3, 1))))
    assert verdict_of(filled, Observation(outputs=(y,), gradients={"x": dx})).outcome == outcome

"""Every standard algorithm computes its op. One that did not would widen the bounds and hide real faults."""

import numpy as np
import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.reference.branches import Lean, leaning
from layerdiff.reference.definition import STANDARD

ALGORITHMS = [(name, index) for name, op in OPS.items() for index in range(len(op.standard))]
TOLERANCE = 1e-10  # against the largest element, since these formulas may cancel

pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="long double is no wider than float64")


def results(sample, function):
    with np.errstate(all="ignore"):  # as the judge calls them
        outputs, pullback = sample.run(function)
        gradients = pullback([dy.astype(np.longdouble) for dy in sample.cotangents(outputs)])
    return dict(enumerate(outputs)) | {name: gradients[name] for name in sample.floats}


def on_an_inner_kink(op, sample):
    """In a composite, the last bit of one layer's result may decide the slope of the next."""
    if not op.composite:
        return False
    with leaning(lean := Lean(0, absolute=1e-14)):
        results(sample, op.definition.function)
    return lean.met > 0


@pytest.mark.parametrize(("name", "index"), ALGORITHMS)
def test_a_standard_algorithm_equals_its_op(samples, name, index):
    compared = 0
    for sample in samples(name):
        sample = sample.cast(np.longdouble)
        wanted = results(sample, OPS[name].definition.function)
        finite = (np.isfinite(want) | ((want == -np.inf) & (item == 0)) for item, want in wanted.items())  # or masked
        if not all(map(np.all, finite)) or on_an_inner_kink(OPS[name], sample):
            continue
        for item, got in results(sample, OPS[name].standard[index]).items():
            allowed = TOLERANCE * np.abs(wanted[item]).max(initial=1, where=np.isfinite(wanted[item]))
            np.testing.assert_allclose(got, wanted[item], rtol=0, atol=allowed, strict=True, err_msg=f"{item} {sample}")
        compared += 1
    assert compared >= 24


def test_every_registered_algorithm_reaches_its_op():
    declared = {name: len(algorithms) for name, algorithms in STANDARD.items()}
    assert {name: len(op.standard) for name, op in OPS.items() if op.standard} == declared

"""State that a function takes must come back new: returned, or written to its arguments."""

from functools import partial

import numpy as np
import pytest

import layerdiff

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
F = torch.nn.functional
check = partial(
    layerdiff.check, framework="torch", dtypes="float32", cases=40, skip=["jvp", "second_order"], shapes=(4, 3, 5)
)


def updating(norm, *names):
    def kernel(x, running_mean, running_var, momentum=0.1):
        given = {"running_mean": running_mean, "running_var": running_var}
        mean, var = (s if name in names else s.clone() for name, s in given.items())
        return norm(x, mean, var, None, None, True, momentum)

    return kernel


def stale(result):
    said = " ".join(w.message for f in result.findings if f.severity == "major" for w in f.causes)
    return {name for name in ("running_mean", "running_var", "u", "v") if f"new {name}" in said}


@pytest.mark.parametrize(("op", "mode"), [("batch_norm", "training"), ("instance_norm", "use_input_stats")])
def test_statistics_that_are_neither_returned_nor_updated_are_a_major_finding(op, mode):
    trained, norm = partial(check, op=op, options={mode: True}), getattr(F, op)
    never = trained(updating(norm))
    assert stale(never)
    assert "must return the new running_" in never.notes[0]
    assert stale(trained(updating(norm, "running_mean"))) == {"running_var"}
    assert stale(trained(updating(norm, "running_var"))) == {"running_mean"}
    both = trained(updating(norm, "running_mean", "running_var"))
    assert both
    assert not both.notes
    assert check(updating(norm), op, options={mode: True, "momentum": 0.0})


def test_a_function_that_takes_no_statistics_has_none_to_update():
    result = check(lambda x: F.instance_norm(x), "instance_norm")
    assert result
    assert not result.notes


@pytest.mark.parametrize("updates", [True, False])
def test_one_vector_of_a_spectral_norm_is_judged_without_the_other(updates):
    def kernel(x, u):
        with torch.no_grad():
            v = F.normalize(u @ x, dim=0)
            new = F.normalize(x @ v, dim=0)
            if updates:
                u.copy_(new)
        return x / (new @ x @ v)

    result = check(kernel, "spectral_norm", shapes=(4, 3))
    assert (bool(result), stale(result)) == ((True, set()) if updates else (False, {"u"}))


def test_with_immutable_arrays_the_statistics_must_be_returned():
    pytest.importorskip("jax")

    def kernel(x, running_mean, running_var, training):
        mean, var = (x.mean(0), x.var(0)) if training else (running_mean, running_var)
        return (x - mean) / (var + 1e-5) ** 0.5

    in_jax = partial(check, kernel, "batch_norm", framework="jax", shapes=(4, 3), cases=8, gradients=False)
    assert stale(in_jax(options={"training": True}))
    assert in_jax(options={"training": False})


def test_a_reference_that_gives_no_statistics_asks_for_none():
    def reference(x, running_mean, running_var):
        return (x - running_mean) / np.sqrt(running_var + 1e-5)

    assert check(
        lambda x, m, v: F.batch_norm(x, m, v), "batch_norm", reference=reference, shapes=(4, 3), gradients=False
    )

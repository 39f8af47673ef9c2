"""Higher derivatives and devices in `Backend`, and in MLX, which is built on it."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.drivers.driver import Unavailable
from layerdiff.backend import Backend

from .derivatives import DERIVATIVES, along, assert_derives_the_product, program, shown

X = Tensor(np.array([0.5, -1.5, 2.0], "float32"), "float32")
CALL = Call("op", "api", {"x": X}, {}, ("x",), (X,))


class Minimal(Backend):
    """It has only what the first release asked for, and never calls the base's constructor."""

    def __init__(self, mode):
        pass

    def tensor(self, values, dtype):
        return values

    def array(self, tensor):
        return tensor, tensor.dtype.name

    def vjp(self, function, primals, cotangents):
        return function(*primals), cotangents


class Forward(Minimal):
    gradients = False

    def jvp(self, function, primals, tangents):
        return function(*primals), tangents


@pytest.fixture
def mx():
    return pytest.importorskip("mlx.core")


def test_a_backend_is_asked_only_for_what_it_offers():
    def statuses(driver):
        calls = [*(along(CALL, derivative) for derivative in DERIVATIVES), replace(CALL, compute="float16")]
        return [driver.observe(np.positive, call).status for call in calls]

    assert statuses(Minimal("eager")) == ["unsupported"] * 5
    assert statuses(Forward("eager")) == ["ok", *["unsupported"] * 4]
    seen = Minimal("eager").observe(np.positive, replace(CALL, infer=True, placement="sharded"))
    assert (seen.status, seen.inferences, seen.gradients["x"].values.tolist()) == ("ok", (), X.values.tolist())


def test_higher_derivatives(mx):
    assert_derives_the_product(load_driver("mlx", "eager"))


def test_a_missing_rule_is_unsupported_and_a_failing_one_is_not(mx):
    driver, failing = load_driver("mlx", "eager"), mx.custom_function(lambda x: 2 * x)
    failing.jvp(lambda x, t: 1 / 0)
    seen = driver.observe(failing, along(CALL, "jvp"))
    assert (seen.status, seen.stage, len(seen.outputs)) == ("raised", "jvp", 1)
    seen = driver.observe(lambda x: mx.convolve(x, x), along(CALL, "jvp"))  # MLX 0.32 has no rule for it
    assert (seen.status, seen.refused) in (("unsupported", True), ("ok", False))


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_scripts_of_higher_derivatives(target, derivative):
    call = target("mlx").call("lstm", "float32", present=("h0", "c0"))
    call = replace(call, differentiate=("x", "c0"), cotangents=(call.cotangents[0], None, None))
    call, variables = along(call, derivative), {}
    wanted, want = shown(call, target("mlx").observe(call), "c0")
    exec(program("mlx", call, wanted), variables)
    np.testing.assert_allclose(variables["got"], want.values, 1e-4, 1e-6)


def test_a_gpu_runs_or_is_named_as_absent(mx):
    present = {"mps": mx.metal.is_available(), "cuda": mx.cuda.is_available()}
    with pytest.raises(Unavailable, match="it has cpu"):
        load_driver("mlx", "eager", min(present, key=present.get))
    if not any(present.values()):
        pytest.skip("MLX has no GPU here")
    assert_derives_the_product(load_driver("mlx", "eager", max(present, key=present.get)))

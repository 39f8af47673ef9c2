"""Placement in jax. The number of host devices is fixed at start-up, so these tests use other processes."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.client.worker import Worker
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.drivers.driver import Unavailable
from layerdiff.adapters.jax.placement import partition
from layerdiff.adapters.scripts.wanted import Wanted

from .derivatives import along, program

jax = pytest.importorskip("jax")

X = Tensor(np.linspace(-1, 2, 8, dtype="float32").reshape(2, 4), "float32")
SOFTMAX = Call("softmax", "jax.nn.softmax", {"x": X, "where": None}, {"dim": -1}, ("x",), (X,))
PLANTED = """
import json, jax, numpy as np
from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.registry import load_driver

first = jax.devices()[0]
x = Tensor(np.arange(4, dtype="float32"), "float32")
tied, free = jax.device_put(x.values, first), jax.numpy.asarray(x.values)
stray_backward = jax.custom_vjp(lambda x: x)
stray_backward.defvjp(lambda x: (x, None), lambda _, dy: (jax.device_put(dy, first),))
functions = {
    "free constant": lambda x: x * free,
    "zeros": lambda x: jax.numpy.zeros(4),
    "moved": lambda x: jax.device_put(x, first),
    "moved gradient": stray_backward,
    "tied constant": lambda x: x * tied,
}
driver, found = load_driver("jax", "auto"), {}
for placement in ("other", "sharded"):
    for name, function in functions.items():
        seen = driver.observe(function, Call("op", "api", {"x": x}, {}, ("x",), (x,), placement=placement))
        found.setdefault(placement, {})[name] = [seen.status, *([m.item, m.got, m.want] for m in seen.misplaced)]
print(json.dumps(found))
"""


def printed(source, **environment):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    done = subprocess.run([sys.executable, "-c", source], env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_axis_that_is_split():
    assert partition((3, 2, 4, 5), "sharded") == (None, "devices")
    assert partition((3, 2, 4, 5), "sharded_last") == (None, None, "devices")
    assert partition((3, 0), "sharded") == ()


def test_a_worker_has_two_devices_that_agree_with_the_script():
    with Worker("jax", "compiled", timeout=60) as worker:
        assert worker.start().devices == ("cpu:0", "cpu:1")
        call = along(SOFTMAX, "forward_over_reverse")
        want = worker.observe(call).second["x"].values
        for placement in ("other", "sharded", "sharded_last"):  # the last needs the devices to exchange sums
            call = replace(call, placement=placement)
            seen = worker.observe(call)
            assert (seen.status, seen.misplaced) == ("ok", ())
            np.testing.assert_allclose(seen.second["x"].values, want, 1e-4, 1e-6)
    source = program("jax", call, Wanted("second_order", "x", "compiled"))
    got, place = printed(f"{source}import json; print(json.dumps([got.tolist(), got_place]))")
    assert place == "cpu:0, cpu:1"
    np.testing.assert_allclose(got, want, 1e-4, 1e-6)


def test_a_function_that_is_tied_to_the_first_device_shows():
    found = printed(PLANTED, JAX_NUM_CPU_DEVICES="2")
    for placement, home in {"other": "cpu:1", "sharded": "cpu:0, cpu:1"}.items():
        assert found[placement] == {
            "free constant": ["ok"],
            "zeros": ["ok"],
            "moved": ["ok", [0, "cpu:0", home]],
            "moved gradient": ["ok", ["x", "cpu:0", home]],
            "tied constant": ["raised"],
        }


def test_an_absent_device_names_those_that_are_there():
    driver = type(load_driver("jax", "compiled"))
    with pytest.raises(Unavailable, match=r"no abacus device here; it has cpu:0"):
        driver("compiled", "abacus")


@pytest.mark.gpu
def test_a_gpu_multiplies_in_full_precision():
    try:
        driver = load_driver("jax", "compiled", "cuda")
    except Unavailable as error:
        pytest.skip(str(error))
    x = Tensor(np.random.default_rng(0).normal(size=(128, 128)).astype("float32"), "float32")
    seen = driver.observe(lambda x: x @ x, Call("op", "api", {"x": x}, {}, ("x",), (x,)))
    assert (seen.status, seen.misplaced) == ("ok", ())
    np.testing.assert_allclose(seen.outputs[0].values, x.values.astype(float) @ x.values, atol=1e-4)

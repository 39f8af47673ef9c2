"""What only a real CUDA device can show of the handling of its faults and switches."""

from functools import partial

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.client.worker import Worker
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.drivers.mishaps import guarded
from layerdiff.cases.declare.catalogue import OPS

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu

X = Tensor(np.random.default_rng(0).normal(size=(256, 256)).astype("float32"), "float32")
CALL = Call("op", "api", {"x": X}, {})


def lookup(row):
    tensors = {"x": Tensor(np.array([row]), "int64"), "weight": X}
    return Call("embedding", "torch.nn.functional.embedding", tensors, OPS["embedding"].complete({}))


def test_a_worker_outlives_a_device_side_assert():
    with Worker("torch", "eager", "cuda") as worker:
        seen = worker.observe(lookup(1000))
        assert (seen.status, "device-side assert" in seen.message) == ("crashed", True), seen.message
        assert (worker.observe(lookup(1)).status, worker.flukes) == ("ok", [])


def test_a_lack_of_memory_is_unsupported_and_spoils_nothing():
    driver = load_driver("torch", "eager", "cuda")
    assert guarded(partial(driver.observe, lambda x: x.new_ones(1 << 45)), CALL).mishap == "out of memory"
    assert driver.observe(torch.sin, CALL).status == "ok"


def test_products_are_in_full_precision_whatever_the_user_has_set():
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        seen = load_driver("torch", "eager", "cuda").observe(lambda x: x @ x, CALL)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision(before)
    np.testing.assert_allclose(seen.outputs[0].values, X.values.astype(float) @ X.values, atol=3e-4)

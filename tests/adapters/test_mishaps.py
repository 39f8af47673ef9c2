"""Which of the frameworks' exceptions mean an unusable device or a lack of memory."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Inference, Observation, Tensor
from layerdiff.adapters.drivers.mishaps import guarded, with_mishap
from layerdiff.adapters.failure import LIMIT, describe

CALL = Call("op", "api", {"x": Tensor(np.ones(2, np.float32), "float32")}, {})
ILLEGAL = "CUDA error: an illegal memory access was encountered"
MEANINGS = {
    "unusable device": [
        ILLEGAL,
        "CUDA error: device-side assert triggered",
        "CUDA error: misaligned address",
        "CUDA error: unspecified launch failure",
        "Triton Error [CUDA]: an illegal instruction was encountered",
        "cudaErrorIllegalAddress",
        "INTERNAL: " + "Failed to synchronize the stream. " * 20 + "CUDA_ERROR_ILLEGAL_ADDRESS",
    ],
    "out of memory": [
        "CUDA out of memory. Tried to allocate 2.00 GiB",
        "MPS backend out of memory (MPS allocated: 8.00 GiB)",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4096 bytes.",
        "OOM when allocating tensor with shape[4096,4096]",
        "Out of GPU memory trying to allocate 1 GiB",
    ],
    "": [
        "CUDA error: invalid argument\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",
        "out of resource: shared memory, Required: 131072, Hardware limit: 101376",
        "RESOURCE_EXHAUSTED: Shared memory size limit exceeded",
        "ReadOnlyMemoryError()",
        "x has a misaligned address",
    ],
}


@pytest.mark.parametrize(("text", "mishap"), [(text, key) for key, texts in MEANINGS.items() for text in texts])
def test_what_an_exception_means_even_if_another_wraps_it(text, mishap):
    wrapper = ValueError("the layer failed")
    wrapper.__cause__ = RuntimeError(text)
    for message in map(describe, (wrapper.__cause__, wrapper)):
        assert len(message) <= LIMIT
        assert with_mishap(Observation("raised", message=message)).mishap == mishap


@pytest.mark.parametrize("name", ["torch", "jax", "tensorflow"])
def test_a_real_allocation_that_no_machine_can_serve(target, name):
    driver, framework = target(name).driver, pytest.importorskip("jax.numpy" if name == "jax" else name)
    for library in (framework, np):
        seen = guarded(partial(driver.observe, lambda x, library=library: library.ones((1 << 25, 1 << 25))), CALL)
        assert (seen.status, seen.refused, seen.mishap) == ("unsupported", False, "out of memory")


def test_a_mishap_outside_the_function_counts_and_another_exception_passes():
    def failing(text, call):
        raise RuntimeError(text)

    assert guarded(partial(failing, ILLEGAL), CALL).status == "crashed"
    with pytest.raises(RuntimeError, match="other"):
        guarded(partial(failing, "other"), CALL)


def test_a_mishap_in_a_probe_is_no_failure_to_infer():
    seen = Observation(outputs=(CALL.tensors["x"],))
    assert with_mishap(replace(seen, inferences=(Inference("probe", "raised", message="MemoryError"),))) == seen
    assert with_mishap(replace(seen, inferences=(Inference("probe", "raised", message=ILLEGAL),))).status == "crashed"

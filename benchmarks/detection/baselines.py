"""The two usual tests of a kernel. Each returns True when it fails the kernel, as it does one that raises."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from detection.calls import jax_x64, run_kernel, run_stock, to_torch
from detection.kernel import FLOAT_DTYPES, Kernel
from detection.samples import Sample, samples


def _differentiated(kernel: Kernel, sample: Sample, convert: Callable[[Any], Any]) -> tuple[Any, list[Any]]:
    tensors = {name: convert(array) for name, array in sample.tensors.items()}
    bound = sample.bind(kernel.function, tensors)
    return lambda *primals: sample.carrying_gradients(bound(*primals)), [
        tensors[name] for name in sample.differentiable
    ]


def _gradcheck_torch(kernel: Kernel, sample: Sample) -> None:
    function, primals = _differentiated(kernel, sample, to_torch)
    torch.autograd.gradcheck(function, [primal.requires_grad_() for primal in primals])


def _gradcheck_jax(kernel: Kernel, sample: Sample) -> None:
    import jax
    from jax.test_util import check_grads

    with jax_x64():
        function, primals = _differentiated(kernel, sample, jax.numpy.asarray)
        check_grads(jax.jit(function), tuple(primals), order=1, modes=["rev"])


def _gradcheck_tensorflow(kernel: Kernel, sample: Sample) -> None:
    import tensorflow as tf

    function, primals = _differentiated(kernel, sample, tf.constant)

    # compute_gradient takes one output, and calls the function once or twice per element, hence the graph.
    @tf.function(autograph=False)
    def flat(*primals: Any) -> Any:
        return tf.concat([tf.reshape(output, [-1]) for output in function(*primals)], 0)

    # It only returns the two Jacobians; they are compared at torch's gradcheck tolerances.
    for derived, measured in zip(*tf.test.compute_gradient(flat, primals), strict=True):
        np.testing.assert_allclose(derived, measured, rtol=1e-3, atol=1e-5, equal_nan=False)


_GRADCHECKS = {"torch": _gradcheck_torch, "jax": _gradcheck_jax, "tensorflow": _gradcheck_tensorflow}


def gradcheck(kernel: Kernel, seed: int) -> bool:
    """The framework's own finite-difference check, on one small float64 input with default options."""
    sample = samples(kernel, seed)[0].for_function(kernel.function)
    try:
        _GRADCHECKS[kernel.framework](kernel, sample)
    except Exception:
        return True
    return False


def assert_close(kernel: Kernel, seed: int) -> bool:
    """Outputs and gradients against torch's own op in the same dtype, at `assert_close`'s default tolerances."""
    for sample in samples(kernel, seed):
        for dtype in kernel.dtypes or FLOAT_DTYPES:
            want = run_stock(sample, dtype, seed)
            try:
                torch.testing.assert_close(run_kernel(kernel, sample, dtype, seed), want)
            except Exception:
                return True
    return False

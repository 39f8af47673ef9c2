"""Every binding computes what torch's does, in float64."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.registry import routes

OPS = sorted(routes("torch"))

# Real defects, which the bindings must leave visible: these compute some step of a float64 call in float32.
ONLY_FLOAT32_ACCURATE = {
    "flax.nnx.dot_product_attention",
    "jax.nn.dot_product_attention",
    "tf.nn.gelu",
    "torch.nn.functional.hardsigmoid",
}


def in_torch(torch, call):
    call = replace(call, api=routes("torch")[call.op][0])
    if call.op != "batch_norm" or not call.options["training"]:
        return torch.observe(call)
    unbiased = torch.observe(replace(call, options=call.options | {"unbiased": True}))
    y, mean, var = unbiased.outputs
    count = y.values.size / mean.values.size
    kept = (1 - call.options["momentum"]) * call.tensors["running_var"].values
    biased = replace(var, values=kept + (var.values - kept) * (count - 1) / count)
    return replace(unbiased, outputs=(y, mean, biased))


def lacks_a_gradient_kernel(call):
    """TensorFlow's own CPU kernels, without oneDNN."""
    return call.api == "tf.nn.conv2d" and (call.options["groups"] > 1 or call.options["dilation"] != 1)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("adapter", ["jax", "tensorflow"])
def test_a_binding_agrees_with_torch(target, adapter, op):
    ran = set()
    for call in target(adapter).calls(op):
        got, want = target(adapter).observe(call), in_torch(target("torch"), call)
        assert (want.status, want.changed) == ("ok", ()), want.message
        if got.status == "unsupported":
            continue
        pairs = list(zip(got.outputs, want.outputs, strict=True)) if got.outputs else []
        if (got.status, got.stage) != ("raised", "gradient") or not lacks_a_gradient_kernel(call):
            assert got.status == "ok", (call.options, got.message)
            pairs += [(got.gradients[name], want.gradients[name]) for name in call.differentiate]
        tolerance = 1e-5 if {call.api, *routes("torch")[op]} & ONLY_FLOAT32_ACCURATE else 1e-12
        for a, b in pairs:
            assert a.dtype == "float64"
            np.testing.assert_allclose(a.values, b.values, atol=tolerance, rtol=0, strict=True, err_msg=call.options)
        ran.add(call.api)
    assert ran == set(routes(adapter)[op])

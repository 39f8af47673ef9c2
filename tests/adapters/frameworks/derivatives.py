"""Calls for higher derivatives, and the scripts that show them."""

from dataclasses import replace

import numpy as np

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.scripts.script import call_source
from layerdiff.adapters.scripts.wanted import Wanted

DERIVATIVES = ("jvp", "forward_over_reverse", "reverse_over_reverse", "forward_over_forward")

_X, _WEIGHT, _DY = (Tensor(row, "float32") for row in np.random.default_rng(0).normal(size=(3, 4)).astype("float32"))
_TENSORS = {"x": _X, "weight": _WEIGHT, "index": Tensor(np.arange(4, dtype="int32"), "int32")}
PRODUCT = Call("op", "api", _TENSORS, {}, tuple(_TENSORS), (_DY, None))


def along(call, derivative):
    """The call, asking for this derivative along seeded tangents."""
    rng = np.random.default_rng(1)
    floats = {name: x for name in call.differentiate if (x := call.tensors[name]) and "float" in x.dtype}
    tangents = {name: replace(x, values=rng.normal(size=x.values.shape).astype(x.dtype)) for name, x in floats.items()}
    return replace(call, derivative=derivative, tangents=tangents, cotangents=call.cotangents * (derivative != "jvp"))


def assert_derives_the_product(driver):
    """Of x²·weight, beside an integer input and output."""
    for derivative in DERIVATIVES:
        call = along(PRODUCT, derivative)
        seen = driver.observe(lambda x, weight, index: (x * x * weight, index), call)
        x, w, dy, tx, tw = (tensor.values for tensor in (_X, _WEIGHT, _DY, *call.tangents.values()))
        pairs = [(seen.outputs[0], x * x * w)]
        if derivative == "jvp":
            assert seen.tangents[1] is None
            pairs += [(seen.tangents[0], 2 * x * w * tx + x * x * tw)]
        else:
            assert seen.second["index"] is None
            pairs += [(seen.gradients["x"], 2 * x * w * dy), (seen.second["weight"], 2 * x * dy * tx)]
            pairs += [(seen.second["x"], 2 * dy * (w * tx + x * tw))]
        for got, want in pairs:
            np.testing.assert_allclose(got.values, want, 1e-5, strict=True)


def shown(call, seen, name):
    """What to ask of a script, and the tensor that it should give."""
    return (
        (Wanted("jvp", 1), seen.tangents[1]) if call.stage == "jvp" else (Wanted(call.stage, name), seen.second[name])
    )


def program(adapter, call, wanted):
    imports, body = call_source(adapter, call, wanted)
    tensors = {**call.tensors, **{f"dy{i}": dy for i, dy in enumerate(call.cotangents)}}
    tensors |= {f"t_{name}": t for name, t in call.tangents.items()}
    arrays = [f"{name} = np.array({x.values.tolist()}, '{x.values.dtype}')" for name, x in tensors.items() if x]
    return "\n".join([*imports, *arrays, body])

"""A Keras model on jax and on torch. A process has one backend, so this file is run as a script for each."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_a_model_is_traced_on_another_backend(backend):
    if not all(map(importlib.util.find_spec, ("keras", backend))):
        pytest.skip(f"needs keras and {backend}")
    environment = {**os.environ, "KERAS_BACKEND": backend}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]


def main():
    import keras

    from layerdiff.models.cotangents import starting_cotangents
    from layerdiff.models.layers import layers_of
    from layerdiff.models.opening import open_model

    keras.utils.set_random_seed(0)
    layers = [
        keras.layers.Conv1D(4, 2, activation="gelu", name="conv"),
        keras.layers.BatchNormalization(name="norm"),
        keras.layers.Dropout(0.3, seed=1, name="drop"),
        keras.layers.LSTM(3, name="lstm"),
        keras.Sequential([keras.layers.Dense(2, name="last")], name="tail"),
    ]
    model = keras.Sequential([keras.Input((4, 3)), *layers])
    x = np.random.default_rng(0).standard_normal((5, 4, 3), np.float32)
    before, outputs = [v.numpy() for v in model.variables], {}
    opened = open_model(model, {"inputs": x, "training": True}).model
    assert opened.adapter == keras.backend.backend()
    for dtype, kept in (("float32", ()), ("float64", ()), ("bfloat16", ("tail",))):
        with opened.run(dtype, backward=True, in_float32=kept) as trace:
            trace.pull(starting_cotangents(trace))
            (output,) = (trace.values[number] for number in trace.outputs.values())
            named = {value.name: (number, value) for number, value in enumerate(trace.values) if value.name}
            assert (output.dtype, named["conv.kernel"][1].dtype, named["norm.moving_mean"][1].role) == (
                dtype,
                dtype,
                "state",
            )
            assert named["tail.last.kernel"][1].dtype == ("float32" if kept else dtype)
            assert all(number in trace.cotangents for number, value in named.values() if value.role != "state")
            found = layers_of(trace)
            assert not (odd := [(one.name, one.op, one.opaque) for one in found if one.opaque or one.random]), odd
            names = [layer.name for layer in found if layer.name not in ("", "tail")]
            assert list(dict.fromkeys(names)) == ["conv", "norm", "drop", "lstm", "tail.last"], names
            outputs[dtype] = output.read()
    assert all(np.array_equal(v.numpy(), old) for v, old in zip(model.variables, before, strict=True))
    want = keras.ops.convert_to_numpy(model(x, training=True))
    for dtype, got in outputs.items():
        np.testing.assert_allclose(got, want, atol=0.03 if dtype == "bfloat16" else 1e-5, err_msg=dtype)
    assert np.abs(outputs["float64"] - outputs["float64"].astype(np.float32)).max() > 0


if __name__ == "__main__":
    main()

"""`compare` between frameworks. The benchmark of ported models has many more of these."""

import numpy as np
import pytest

import layerdiff

torch = pytest.importorskip("torch")
X = np.random.default_rng(0).standard_normal((2, 3, 6, 6), np.float32)


@pytest.fixture
def original():
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.GELU(), nn.Flatten(), nn.Linear(36, 16), nn.LayerNorm(16)).eval()


def weights(original):
    """For channels last."""
    kernel, bias, matrix, shift, *_ = (x.detach().numpy() for x in original.parameters())
    return kernel.transpose(2, 3, 1, 0), bias, matrix.reshape(16, 4, 9).transpose(2, 1, 0).reshape(36, 16), shift


def found(original, port):
    result = layerdiff.compare(original, port, X, port_inputs=X.transpose(0, 2, 3, 1), progress=False)
    assert bool(result) != bool(result.differences)
    assert "gradient" in set(result.layers.stage)
    return [(one.layer, one.reason) for one in result.differences]


@pytest.mark.parametrize("sound", [True, False])
def test_a_flax_port_with_its_defaults(original, sound):
    nn = pytest.importorskip("flax.linen")

    class Port(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.gelu(nn.Conv(4, (3, 3), 2, 1 if sound else "SAME", name="conv")(x), approximate=not sound)
            x = nn.Dense(16, name="dense")(x.reshape(len(x), -1))
            return nn.LayerNorm(1e-5 if sound else 1e-6, use_bias=False, use_scale=False)(x)

    kernel, bias, matrix, shift = weights(original)
    port = Port().bind(
        {"params": {"conv": {"kernel": kernel, "bias": bias}, "dense": {"kernel": matrix, "bias": shift}}}
    )
    assert found(original, port) == ([] if sound else [("0", "padding"), ("1", "tanh form"), ("4", "eps")])


@pytest.mark.parametrize("sound", [True, False])
def test_a_keras_port_whose_flattened_features_are_in_another_order(original, sound):
    keras = pytest.importorskip("keras")
    layers = keras.layers
    conv, dense = layers.Conv2D(4, 3, 2, activation="gelu"), layers.Dense(16)
    steps = [layers.ZeroPadding2D(1), conv, layers.Flatten(), dense, layers.LayerNormalization(epsilon=1e-5)]
    port = keras.Sequential([keras.Input((6, 6, 3)), *steps])
    kernel, bias, matrix, shift = weights(original)
    conv.set_weights([kernel, bias])
    dense.set_weights([matrix if sound else original[3].weight.detach().numpy().T, shift])
    assert found(original, port) == ([] if sound else [("3", "permuted weight")])


def test_plain_functions_with_jax_as_the_original():
    jax = pytest.importorskip("jax")
    x = jax.numpy.asarray(X)

    def compare(approximate):
        def port(x):
            return torch.nn.functional.gelu(x, approximate=approximate)

        return layerdiff.compare(lambda x: jax.nn.gelu(x), port, x, progress=False)

    assert compare("tanh")
    assert [one.reason for one in compare("none").differences] == ["tanh form"]

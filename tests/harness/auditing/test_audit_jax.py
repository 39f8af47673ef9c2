"""Whole audits of small models of flax and equinox, and of jax functions."""

import numpy as np
import pytest

import layerdiff
from layerdiff.auditing import own_error

jax = pytest.importorskip("jax")
nnx, linen, jnp = pytest.importorskip("flax.nnx"), pytest.importorskip("flax.linen"), jax.numpy

RANDOM = np.random.default_rng(0)
X, W = RANDOM.standard_normal((2, 4, 4)).astype("float32")


def audit(model, inputs, dtypes=None):
    return layerdiff.audit(model, inputs, dtypes=dtypes, progress=False)


def fixed(*_):
    return jnp.asarray(W)


class Tagger(nnx.Module):
    """It has a tied weight, a layer that is called twice, dropout, running statistics and a dict as its result."""

    def __init__(self):
        rngs = nnx.Rngs(0)
        self.embed = nnx.Embed(4, 4, embedding_init=fixed, rngs=rngs)
        self.mix = nnx.Linear(4, 4, kernel_init=fixed, rngs=rngs)
        self.norm, self.drop = nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.25, rngs=rngs)

    def __call__(self, ids):
        x = self.mix(self.drop(self.norm(self.mix(self.embed(ids)))))
        return {"logits": self.embed.attend(x), "hidden": x}


@pytest.mark.filterwarnings("error::FutureWarning")
def test_a_sound_nnx_model_passes_and_is_left_as_it_was():
    model = Tagger()
    before = jax.tree.leaves(nnx.state(model))
    result = audit(model, np.array([3, 0, 1, 2]), "bfloat16")
    forward = result.layers.query("stage == 'forward'")
    assert list(forward.layer) == ["embed", "mix", "norm", "drop", "mix", "embed"]
    assert (set(result.layers.status), result.findings) == ({"agreed"}, [])
    assert 0 < forward.accumulated_error.iloc[-1] < 0.05
    assert not (result.layers.defect_headroom <= 1).any()
    assert all(a is b for a, b in zip(before, jax.tree.leaves(nnx.state(model)), strict=True))


def test_a_linen_layer_that_overflows_is_named_replayed_and_mended():
    class Norm(linen.Module):
        def __call__(self, x):
            return x / jnp.sqrt(x * x + 1)

    class Net(linen.Module):
        @linen.compact
        def __call__(self, x):
            return Norm(name="norm")(linen.Dense(4, kernel_init=fixed)(x))

    model, inputs = Net(), 300 * X
    result = audit(model, inputs, "float16")
    majors = [finding for finding in result.findings if finding.severity == "major"]
    assert {(finding.layer, finding.cause) for finding in majors} == {("norm", "overflow")}
    assert "Keep in float32: norm." in str(result)
    assert eval(majors[0].case, {"layerdiff": layerdiff, "model": model, "inputs": inputs}).findings


def test_equinoxs_batch_norm_is_judged_under_vmap():
    equinox = pytest.importorskip("equinox")
    norm, state = equinox.nn.make_with_state(equinox.nn.BatchNorm)(4, "batch", mode="batch")
    result = audit(jax.vmap(norm, (0, None), (0, None), axis_name="batch"), (X, state))
    assert set(result.layers.status) == {"agreed"}


def test_a_large_layer_with_named_shapes_and_a_variance_is_judged_on_fewer_rows(monkeypatch):
    def standardised(x):
        return (2 * x / x.std(-1, keepdims=True)).reshape(-1, 2, 2)[..., :1] * 2

    monkeypatch.setattr(own_error, "SAMPLE", 32)
    layers = audit(standardised, jnp.asarray(np.tile(X, (8, 1)))).layers
    assert set(layers.status) == {"agreed"}
    assert layers.sampled.max() < 0.5

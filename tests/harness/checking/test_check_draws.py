"""A random kernel must draw afresh on each call, unless by its design it cannot."""

from functools import partial

import pytest

import layerdiff

check = partial(
    layerdiff.check, op="dropout", dtypes="float32", cases=24, shapes=(16, 32), gradients=False, skip="inference"
)


def causes(result):
    return {witness.cause for finding in result.findings if finding.severity == "major" for witness in finding.causes}


def test_a_fixed_seed_is_a_fault_only_where_the_caller_did_not_fix_it():
    torch = pytest.importorskip("torch")
    in_torch = partial(check, framework="torch")

    def seeded(x, seed):
        return 2 * x * (torch.rand(x.shape, generator=torch.Generator().manual_seed(seed)) < 0.5)

    hidden = in_torch(lambda x: seeded(x, 3))
    assert causes(hidden) == {"same draw"}
    assert "fixed on purpose" in hidden.notes[0]
    assert causes(in_torch(lambda x, seed: seeded(x, 3))) == {"same draw"}
    assert in_torch(seeded)
    assert in_torch(lambda x: torch.nn.functional.dropout(x))
    assert in_torch(partial(seeded, seed=3))
    assert in_torch(lambda x: seeded(x, 3), options={"seed": 3})
    with pytest.warns(UserWarning, match="philox_seed"):
        assert in_torch(lambda x, philox_seed=3: seeded(x, philox_seed))


def test_a_jax_kernel_must_draw_afresh_only_if_it_takes_a_seed():
    jax = pytest.importorskip("jax")
    in_jax = partial(check, framework="jax")

    def seeded(x, seed):
        return 2 * x * jax.random.bernoulli(jax.random.key(seed), 0.5, x.shape)

    assert in_jax(lambda x: seeded(x, 3))
    assert in_jax(seeded)
    assert causes(in_jax(lambda x, seed: seeded(x, 3))) == {"same draw"}


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_tensorflows_global_generator_draws_afresh_under_a_global_seed(mode):
    tf = pytest.importorskip("tensorflow")
    in_tensorflow = partial(check, framework=f"tensorflow:{mode}")
    tf.random.set_seed(5)
    try:
        assert in_tensorflow(lambda x: tf.nn.dropout(x, 0.5))
        assert causes(in_tensorflow(lambda x: tf.nn.experimental.stateless_dropout(x, 0.5, [1, 2]))) == {"same draw"}
    finally:
        tf.random.set_seed(None)

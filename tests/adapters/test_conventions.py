"""What a framework does on purpose is no finding."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.worker.answer import answer
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe, literal
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of


@pytest.mark.parametrize(("dtype", "eps"), [("float32", 2**-11.5), ("float64", 2**-26)])
def test_optax_holds_a_short_embedding_to_a_least_norm(target, dtype, eps):
    x = TensorSpec((3, 1), dtype, Recipe("uniform", (eps / 10, eps)))
    tensors = {"x": x, "target": TensorSpec((3,), "int64", literal(np.array([0.0, 1, 1])))}

    def outcome(eps):
        filled = FilledCase(OPS["ntxent_loss"], Case("ntxent_loss", tensors, {"eps": eps}, (), ()))
        return verdict_of(filled, target("jax").observe(filled.call("optax.losses.ntxent"))).outcome

    assert (outcome(eps), outcome(0.0)) == ("agreed", "unsupported")


def test_keras_gives_its_ctc_loss_in_float32_and_is_still_held_to_the_value(target, plain):
    keras = target("keras-tensorflow")
    for filled in plain("ctc_loss", "float16"):
        seen = answer(keras.name, keras.driver, keras.bindings, filled.call("keras.ops.ctc_loss"))
        if verdict_of(filled, seen).outcome == "agreed":
            break
    (y,) = seen.outputs
    assert (y.dtype, verdict_of(filled, seen).outcome) == ("float32", "agreed")
    assert [m.symptom for m in verdict_of(filled, replace(seen, returns="")).mismatches] == ["dtype"]
    assert verdict_of(filled, replace(seen, outputs=(replace(y, values=2 * y.values),))).outcome == "failed"


def test_tensorflow_puts_an_integer_image_on_another_scale_than_a_float_one(target):
    def outcome(dtype):
        tensors = {
            name: TensorSpec((1, 1, 1), own, literal(np.array([[[value]]])))
            for name, own, value in (("x", dtype, 1.0), ("target", "float32", -100.0))
        }
        filled = FilledCase(OPS["psnr"], Case("psnr", tensors, {}, (), ()))
        return verdict_of(filled, target("tensorflow").observe(filled.call("tf.image.psnr"))).outcome

    assert (outcome("float32"), outcome("int32")) == ("agreed", "unsupported")


def test_torch_clamps_integers_to_whole_bounds(target):
    def outcome(dtype, max_val):
        x = TensorSpec((2,), dtype, literal(np.array([-2.0, 3.0])))
        filled = FilledCase(OPS["hard_tanh"], Case("hard_tanh", {"x": x}, {"max_val": max_val}, (), ()))
        return verdict_of(filled, target("torch").observe(filled.call("torch.nn.functional.hardtanh"))).outcome

    assert (outcome("int32", 2.0), outcome("float32", 1.7), outcome("int32", 1.7)) == (
        "agreed",
        "agreed",
        "unsupported",
    )

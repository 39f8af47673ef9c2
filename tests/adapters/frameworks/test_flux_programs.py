"""What the Flux adapter does on the Python side, which needs no Julia."""

import numpy as np
import pytest

from layerdiff.adapters.binding import Unsupported
from layerdiff.adapters.call import Call, Observation, Tensor
from layerdiff.adapters.discovery.registry import load_bindings, routes
from layerdiff.adapters.flux.links import observe_chain
from layerdiff.adapters.flux.translation import Translation

BINDINGS = load_bindings("flux")


def translated(call):
    return Translation(BINDINGS[call.op, call.api], call)


def first_taken(filled_cases, api):
    for filled in filled_cases:
        try:
            return filled, translated(filled.call(api))
        except Unsupported:
            pass
    pytest.fail("the route takes none of the cases that are drawn")


@pytest.mark.parametrize("op", ["linear", "conv_transpose2d", "multi_head_attention", "maxout", "gather"])
def test_a_gradient_goes_back_to_where_its_element_came_from(plain, op):
    filled, translation = first_taken(plain(op, "float32"), routes("flux")[op][0])
    sent = translation.lowered()
    seen = translation.lifted(Observation(gradients={name: sent.tensors[name] for name in sent.differentiate}))
    assert tuple(seen.gradients) == filled.case.differentiate
    for name, dx in seen.gradients.items():
        np.testing.assert_array_equal(dx.values, filled.inputs.stored[name])


def test_a_cotangent_is_arranged_as_its_output_is(plain):
    op = "scaled_dot_product_attention"
    filled_cases = (filled for filled in plain(op, "float32") if min(filled.expectation.want[0].shape) > 1)
    filled, translation = first_taken(filled_cases, routes("flux")[op][0])
    (y,) = translation.lifted(Observation(outputs=translation.cotangents())).outputs
    np.testing.assert_array_equal(y.values, filled.inputs.stored_cotangents[0].values)


def test_modules_are_left_out_of_what_zygote_differentiates():
    x = Tensor(np.ones(2), "float64")
    tensors = {"x": x, "target": x, "weight": None}
    translation = translated(Call("mse_loss", "Flux.Losses.mse", tensors, {"reduction": "mean"}, ("x",), (x,)))
    program = translation.lowered().options
    assert "(x) -> mse(x, target)" in program["source"]
    assert program["names"] == ["Flux.Losses.mse"]


def test_no_text_of_a_case_becomes_julia():
    call = Call("elu", "NNlib.elu", {"x": Tensor(np.ones(2), "float64")}, {"alpha": "exit()"})
    with pytest.raises(Unsupported, match="type str"):
        translated(call)


def test_in_a_chain_a_pullback_gets_the_dtype_that_the_next_gave():
    x, asked = Tensor(np.ones(2, "float32"), "float32"), []

    def run(link, cast):
        asked.extend((link.op, dy.dtype, cast) for dy in link.cotangents if link.differentiate)
        return Observation(outputs=(x,), gradients={name: Tensor(np.ones(2), "float64") for name in link.differentiate})

    seen = observe_chain(Call("relu>selu", "a>b", {"x": x}, {}, ("x",), (x,)), run)
    assert asked == [("selu", "float32", True), ("relu", "float64", False)]
    assert seen.gradients["x"].dtype == "float64"

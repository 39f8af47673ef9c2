"""Each op's declaration reaches all of its options and tensors, and the shapes and dtypes at which defects sit."""

import numpy as np
import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.generate.signature import Request
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model.case import LAYOUTS
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.reference.definition import REQUIRED
from layerdiff.reference.ops.pooling import pool_windows

# The reference draws no random numbers, and a whole run meets gelu's tanh form as gelu_tanh.
NEVER_DRAWN = {"dropout_p", "approximate"}


def sizes(cases):
    return {size for case in cases for spec in case.tensors.values() for size in spec.shape}


def first(case):
    return next(iter(case.tensors.values()))


def test_every_option_is_both_set_and_left_at_its_default(op, corpus):
    cases, options = corpus(op.name), op.definition.options
    assert {name for case in cases for name in case.options} == options.keys() - NEVER_DRAWN
    left = {name for case in cases for name in options.keys() - case.options.keys()}
    assert left == {name for name, default in options.items() if default is not REQUIRED}


def test_the_tanh_form_of_gelu_is_drawn_when_it_is_named(drawn):
    signatures = drawn(Request(OPS["gelu"], "float32", narrowing=Narrowing(names={"approximate"})), 12)
    assert {signature.options.get("approximate") for signature in signatures} == {None, "tanh"}


def test_every_tensor_is_given_differentiated_and_if_optional_left_out(op, corpus):
    cases, tensors = corpus(op.name), op.definition.tensors
    assert {name for case in cases for name in case.tensors} == set(tensors)
    assert {name for case in cases for name in case.differentiate} == set(tensors) - {
        *op.constant,
        *op.definition.indices,
    }
    absent = {name for case in cases for name in tensors.keys() - case.tensors.keys()}
    assert absent == {name for name, required in tensors.items() if not required}


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("leaky_relu", "negative_slope"),
        ("elu", "alpha"),
        ("softplus", "beta"),
        ("layer_norm", "eps"),
        ("batch_norm", "momentum"),
        ("scaled_dot_product_attention", "scale"),
        ("huber_loss", "delta"),
        ("sparse_softmax_cross_entropy", "label_smoothing"),
    ],
)
def test_an_option_takes_values_that_float32_cannot_hold(corpus, name, option):
    values = [case.options[option] for case in corpus(name) if option in case.options]
    assert any(float(np.float32(value)) != value for value in values)


def test_axes_are_empty_single_of_vector_length_with_and_without_a_remainder_and_long(op, corpus):
    assert 0 in sizes(corpus(op.name, "empty"))
    assert 1 in sizes(corpus(op.name, "small"))
    assert {size % 8 == 0 for size in sizes(corpus(op.name, "simd")) if size >= 8} == {False, True}
    assert max(sizes(corpus(op.name, "long"))) > 256


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("softmax", lambda case: first(case).shape[case.options.get("dim", -1)]),
        ("layer_norm", lambda case: first(case).shape[-1]),
        ("linear", lambda case: first(case).shape[-1]),
        ("mse_loss", lambda case: 1 if case.options.get("reduction") == "none" else first(case).size),
    ],
)
def test_reductions_run_from_hundreds_of_terms_to_70000(drawn, name, terms):
    lengths = {terms(dress(signature, 0, 0)) for signature in drawn(Request(OPS[name], "float16", "long"), 72)}
    assert any(200 < length < 1000 for length in lengths)
    assert any(2048 < length < 20_000 for length in lengths)  # float16 cannot count beyond 2048
    assert max(lengths) >= 70_000


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_windows_overhang_the_padding(corpus, name):
    def overhangs(case):
        options = {"dilation": 1} | OPS[name].complete(case.options)
        geometry = (options[key] for key in ("kernel_size", "stride", "padding", "dilation", "ceil_mode"))
        return not pool_windows(2, first(case).values(), *geometry).padded.all()

    assert {overhangs(case) for case in corpus(name, "small")} == {False, True}


def test_inputs_parameters_and_cotangents_each_get_every_layout(corpus):
    cases = [case for name in OPS for case in corpus(name, "small")]
    inputs = [first(case) for case in cases]
    parameters = [spec for case in cases for spec in list(case.tensors.values())[1:]]
    for specs in (inputs, parameters, [dy for case in cases for dy in case.cotangents if dy]):
        assert {spec.layout for spec in specs} == set(LAYOUTS)
    for spec in inputs:
        if spec.layout == "broadcast":  # memory with a stride of 0 holds one row
            values = spec.values()
            np.testing.assert_array_equal(values, np.broadcast_to(values[0], values.shape))


def test_only_the_mixed_regime_mixes_float_dtypes(op, corpus):
    assert all(len(case.floats) == (not op.discrete) for case in corpus(op.name, "small", "simd", "long", "empty"))
    for case in corpus(op.name, "mixed"):
        assert len(case.floats) == 2
        coarsest = min(case.floats, key=lambda dtype: PRECISIONS[dtype].digits)
        assert {spec.dtype for spec in case.cotangents if spec} == {coarsest}


def test_an_op_with_a_weight_beside_its_input_gets_mixed_dtypes(corpus):
    weighted = {
        name for name, op in OPS.items() if "weight" in op.definition.tensors and "x" not in op.definition.indices
    }
    assert {name for name in OPS if corpus(name, "mixed")} >= weighted | {"lstm"}


def test_integer_input_is_drawn_unless_the_input_is_indices_or_has_a_domain(op, corpus):
    kinds = {first(case).values().dtype.name for case in corpus(op.name, "integer")}
    name = next(iter(op.definition.tensors))
    if not any(name in op.domains_in(case) for case in corpus(op.name, "small")):
        assert kinds == (set() if name in op.definition.indices else {"int32"})


def test_a_declaration_names_only_what_its_op_has(op, corpus):
    assert {*op.constant, *op.logits} <= op.definition.tensors.keys()
    assert {*op.state, *op.positions} < set(op.outputs)
    assert op.derivative_under.keys() <= op.definition.options.keys()
    options = op.complete(corpus(op.name, "small")[0].options)
    for convention in op.conventions(options):
        assert convention.options.keys() <= OPS[convention.op or op.name].definition.options.keys()
    for other in op.also_right(options):
        assert other.keys() <= op.definition.options.keys()

"""A call that makes no sense is refused with a ValueError that names the culprit."""

import numpy as np
import pytest

from layerdiff import reference
from layerdiff.cases.declare.catalogue import OPS

WORDS = [
    (name, option)
    for name, op in OPS.items()
    for option, default in op.definition.options.items()
    if isinstance(default, str)
]


def test_a_missing_or_complex_first_tensor(op, samples):
    sample = samples(op.name)[0]
    name, x = next(iter(sample.tensors.items()))
    for bad in (None, x.astype(complex), x.astype(str)):
        with pytest.raises(ValueError, match=f"{op.name}: {name} must"):
            sample.with_tensors({name: bad}).run(op.definition.function)


def test_a_cotangent_that_would_only_broadcast(op, samples):
    outputs, pullback = samples(op.name)[0].run(op.definition.function)
    with pytest.raises(ValueError, match="the cotangent has shape"):
        pullback([np.ones((1, *np.shape(y))) for y in outputs])


def test_a_wrong_number_of_cotangents():
    (y, h, _), pullback = reference.lstm(np.ones((3, 1, 1)), np.ones((4, 1)), np.ones((4, 1)))
    for dy in (y, (y, h)):  # y has three rows, and must not be taken for the three cotangents
        with pytest.raises(ValueError, match="takes 3 cotangents"):
            pullback(dy)


@pytest.mark.parametrize(("name", "option"), WORDS)
def test_an_unknown_word_for_an_option(samples, name, option):
    sample = samples(name)[0]
    with pytest.raises(ValueError, match=f"{option}.*'nonsense'"):
        getattr(reference, name)(**sample.tensors, **sample.options | {option: "nonsense"})


def test_a_tensor_of_another_shape_is_refused_by_name_or_works_throughout(op, samples):
    """No error may leak from NumPy, and no silent broadcast may leave a gradient with the wrong shape."""
    for sample in samples(op.name)[:6]:
        for name in sample.floats:
            x = sample.tensors[name]
            shapes = {(), x.shape[1:], (2, *x.shape)}
            shapes |= {(*x.shape[:i], n, *x.shape[i + 1 :]) for i in range(x.ndim) for n in (1, x.shape[i] + 1)}
            for shape in sorted(shapes):
                changed = sample.with_tensors({name: np.ones(shape)})
                try:
                    outputs, pullback = changed.run(op.definition.function)
                except ValueError as error:
                    raiser = pytest.ExceptionInfo.from_exception(error).traceback[-1].name
                    assert raiser in ("require", "require_shape"), (changed, error)  # noqa: PT017
                else:
                    gradients = pullback(outputs)
                    assert all(gradients[n].shape == changed.tensors[n].shape for n in changed.floats), changed


def ones(*shape):
    return np.ones(shape)


IMAGE, FILTERS, HEADS = ones(1, 4, 5, 5), ones(2, 4, 3, 3), ones(1, 4, 3, 2)
ATTENTION, CROSS_ENTROPY = "scaled_dot_product_attention", "sparse_softmax_cross_entropy"


@pytest.mark.parametrize(
    ("name", "tensors", "options", "message"),
    [
        ("softplus", [ones(2)], {"beta": 0}, "beta must not be 0"),
        ("softmax", [ones(2, 3)], {"dim": 2}, "dim 2 is out of range"),
        ("linear", [ones(2, 3), ones(4, 3), ones(1)], {}, r"bias has shape \(1,\), but must have shape \(4,\)"),
        ("conv2d", [IMAGE, FILTERS], {"stride": 0}, "stride must be"),
        ("conv2d", [IMAGE, FILTERS], {"stride": 1.5}, "stride must be"),
        ("conv2d", [IMAGE, FILTERS], {"padding": (1, 1, 1)}, "padding must be one or 2"),
        ("conv2d", [IMAGE, FILTERS], {"padding": "full"}, "padding must be.*'full'"),
        ("conv2d", [IMAGE, FILTERS], {"groups": 3}, "groups=3 must divide"),
        ("conv2d", [IMAGE, FILTERS], {"groups": 0}, "groups=0 must divide"),
        ("conv2d", [IMAGE, FILTERS], {"dilation": 3}, "a window of 7 does not fit"),
        ("max_pool2d", [IMAGE], {"kernel_size": 2, "padding": 2}, "at most half"),
        ("max_pool2d", [ones(1, 1, 1)], {"kernel_size": 2, "padding": 1, "dilation": 2}, "nothing but padding"),
        ("avg_pool2d", [IMAGE], {"kernel_size": 2, "divisor_override": 0}, "divisor_override"),
        ("layer_norm", [ones(2, 3)], {"normalized_shape": 2}, r"does not end in \(2,\)"),
        ("batch_norm", [ones(2, 3), None, None], {}, "evaluation needs running_mean"),
        ("batch_norm", [ones(2, 3), ones(3), None], {"training": True}, "both running_mean and running_var"),
        ("batch_norm", [ones(1, 3), None, None], {"training": True}, "more than one value per channel"),
        (ATTENTION, [HEADS] * 3, {"dropout_p": 0.1}, "dropout_p must be 0"),
        (ATTENTION, [HEADS, HEADS[:, :3], HEADS[:, :3]], {"enable_gqa": True}, "3 key heads do not divide 4"),
        (ATTENTION, [HEADS, HEADS[:, :2], HEADS[:, :2]], {}, "batch and head axes"),
        (ATTENTION, [HEADS, HEADS, HEADS, ones(3, 2)], {}, "attn_mask has shape"),
        ("lstm", [ones(1, 0, 1), ones(4, 1), ones(4, 1)], {}, "with a step"),
        ("embedding", [ones(2), ones(3, 2)], {}, "x must hold integers"),
        ("embedding", [[-1], ones(3, 2)], {}, "indices from 0 to 2"),
        ("embedding", [[3], ones(3, 2)], {}, "indices from 0 to 2"),
        ("embedding", [[0], ones(3, 2)], {"padding_idx": 3}, "padding_idx 3"),
        ("embedding", [[0], ones(3, 2)], {"max_norm": 1, "norm_type": 0}, "norm_type must be positive"),
        ("huber_loss", [ones(2), ones(2)], {"delta": 0}, "delta must be positive"),
        (CROSS_ENTROPY, [ones(1, 3), [3]], {}, "classes from 0 to 2"),
        (CROSS_ENTROPY, [ones(2, 3), [0]], {}, "target has shape"),
        (CROSS_ENTROPY, [ones(1, 3), [0]], {"label_smoothing": 1.5}, "label_smoothing"),
    ],
)
def test_a_bad_option_or_value(name, tensors, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(reference, name)(*tensors, **options)

"""Sample calls of every op, with several sets of options."""

from functools import cache

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.registry import ADAPTERS, load_bindings, load_driver, routes


def _samples():
    """(op, tensors, options). A tensor is a shape, an array or None."""
    x = {"x": (2, 3)}
    for op in ("relu", "selu", "gelu_tanh", "silu", "sigmoid", "hard_sigmoid", "tanh"):
        yield op, x, {}
    yield "leaky_relu", x, {"negative_slope": 0.25}
    yield "elu", x, {"alpha": 1.0}
    yield "elu", {"x": ()}, {"alpha": 0.5}
    yield "gelu", x, {"approximate": "none"}
    yield "gelu", x, {"approximate": "tanh"}
    yield "softplus", x, {"beta": 1.0, "threshold": 20.0}
    yield "softplus", x, {"beta": 2.0, "threshold": 1.0}
    for op in ("softmax", "log_softmax"):
        yield op, x, {"dim": -1}
        yield op, {"x": (2, 3, 2)}, {"dim": 1}

    yield "linear", {"x": (2, 2, 3), "weight": (4, 3), "bias": (4,)}, {}
    yield "linear", {"x": (2, 3), "weight": (4, 3), "bias": None}, {}
    yield "linear", {"x": (3,), "weight": (4, 3), "bias": None}, {}

    plain = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
    conv = {"x": (2, 2, 5, 6), "weight": (4, 2, 2, 3), "bias": (4,)}
    yield "conv2d", conv, plain | {"stride": (2, 1), "padding": (1, 2)}
    yield "conv2d", conv | {"x": (2, 5, 6), "bias": None}, plain | {"padding": "same"}
    yield "conv2d", conv, plain | {"dilation": (2, 1), "padding": "valid"}
    yield "conv2d", conv | {"weight": (4, 1, 2, 3)}, plain | {"groups": 2}

    for shape, kernel, stride, padding, ceil_mode in (
        ((2, 2, 5, 6), (2, 3), None, 0, False),
        ((2, 5, 7), 3, 2, 1, False),
        ((1, 2, 5, 5), 2, 2, 0, True),
        ((1, 1, 6, 5), (3, 2), 2, 1, True),
    ):
        window = {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        yield "max_pool2d", {"x": shape}, window | {"dilation": 1}
        for counted in (False, True):
            yield "avg_pool2d", {"x": shape}, window | {"count_include_pad": counted, "divisor_override": None}

    norm = {"x": (2, 3, 4), "running_mean": (3,), "running_var": np.array([0.5, 1, 2]), "weight": (3,), "bias": (3,)}
    for training in (False, True):
        options = {"training": training, "momentum": 0.25, "eps": 0.01, "unbiased": False}
        yield "batch_norm", norm, options
        yield "batch_norm", norm | {"x": (4, 3), "weight": None}, options
    for shape, weight in ((None, (4,)), ((3, 4), (3, 4)), ((4,), None)):
        options = {"normalized_shape": shape, "eps": 0.01}
        yield "layer_norm", {"x": (2, 3, 4), "weight": weight, "bias": weight}, options
        yield "rms_norm", {"x": (2, 3, 4), "weight": weight}, options

    op, plain = (
        "scaled_dot_product_attention",
        {"dropout_p": 0.0, "is_causal": False, "scale": None, "enable_gqa": False},
    )
    heads = {"query": (2, 4, 2, 4), "key": (2, 4, 3, 4), "value": (2, 4, 3, 4), "attn_mask": None}
    yield op, heads, plain | {"is_causal": True}
    yield op, heads | {"attn_mask": np.array([[True, False, True], [False, True, True]])}, plain | {"scale": 0.25}
    yield op, heads | {"key": (2, 2, 3, 4), "value": (2, 2, 3, 4), "attn_mask": (4, 1, 3)}, plain | {"enable_gqa": True}
    yield op, {"query": (2, 2, 4), "key": (2, 3, 4), "value": (2, 3, 4), "attn_mask": (2, 2, 3)}, plain

    lstm = {"x": (2, 3, 4), "weight_ih": (12, 4), "weight_hh": (12, 3), "bias": (12,), "h0": (2, 3), "c0": (2, 3)}
    yield "lstm", lstm, {}
    yield "lstm", lstm | {"bias": None, "h0": None, "c0": None}, {}

    plain = {"padding_idx": None, "max_norm": None, "norm_type": 2.0, "scale_grad_by_freq": False}
    yield "embedding", {"x": np.array([[0, 2], [2, 3]]), "weight": (4, 3)}, plain
    yield "embedding", {"x": np.array([1, 1], np.int32), "weight": (4, 3)}, plain | {"max_norm": 0.5}

    for reduction in ("none", "mean", "sum"):
        yield "mse_loss", x | {"target": (2, 3), "weight": None}, {"reduction": reduction}
        yield "huber_loss", x | {"target": (2, 3), "weight": None}, {"reduction": reduction, "delta": 0.75}
    plain = {"ignore_index": -100, "reduction": "none", "label_smoothing": 0.0}
    for shape, target in (((2, 3), [2, 0]), ((3,), 1), ((1, 3, 2), [[1, 2]])):
        yield "sparse_softmax_cross_entropy", {"x": shape, "target": np.array(target), "weight": None}, plain


SAMPLES = list(_samples())


class Target:
    """An adapter in this process, in its default mode."""

    def __init__(self, name):
        for module in ADAPTERS[name].modules:
            pytest.importorskip(module)
        self.name, self.mode = name, ADAPTERS[name].modes[0]
        self.driver, self.bindings = load_driver(name, self.mode), load_bindings(name)

    def observe(self, call):
        return self.driver.observe(self.bindings[call.op, call.api], call, refusals=True)

    def calls(self, op, dtype="float64"):
        """The op's samples through each route, with gradients. Their values are exact in every float dtype."""
        for seed, (name, specs, options) in enumerate(SAMPLES):
            if name != op:
                continue
            random = np.random.RandomState(seed)
            tensors = {name: _tensor(spec, dtype, random) for name, spec in specs.items()}
            floats = tuple(name for name, x in tensors.items() if x and x.dtype == dtype and "running" not in name)
            cotangents = [_tensor(shape, dtype, random) for shape in _output_shapes(op, specs, tensors, options)]
            for api in routes(self.name)[op]:
                yield Call(op, api, tensors, options, floats, tuple(cotangents))


def _tensor(spec, dtype, random):
    if spec is None:
        return None
    if isinstance(spec, tuple):  # 8 significant bits, no zeros, and no ties in a pool's window
        spec = ((random.permutation(max(256, int(np.prod(spec))))[: int(np.prod(spec))] - 127.5) / 64).reshape(spec)
    if spec.dtype.kind != "f":
        return Tensor(spec, spec.dtype.name)
    return Tensor(spec.astype("float32" if dtype == "bfloat16" else dtype), dtype)


def _output_shapes(op, specs, tensors, options):
    if op == "batch_norm":
        return [specs["x"], None, None]
    forward = _target("torch").observe(Call(op, routes("torch")[op][0], tensors, options))
    return [y.values.shape for y in forward.outputs]


_target = cache(Target)


@pytest.fixture
def target():
    """target(name) gives a Target, or skips the test if the framework is not installed."""
    return _target

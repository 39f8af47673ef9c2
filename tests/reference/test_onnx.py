"""Outside evidence: the reference gives the outputs of ONNX's own node tests, which the onnx package generates.

Each function below says one ONNX operator in our terms, and raises Inexpressible for an attribute that our op lacks.
"""

import functools
import math
import warnings
from collections import defaultdict

import numpy as np
import pytest

from layerdiff import reference

onnx = pytest.importorskip("onnx")

OPERATORS = {}


class Inexpressible(Exception):
    pass


def need(condition):
    if not condition:
        raise Inexpressible


def operator(function):
    OPERATORS[function.__name__] = function
    return function


def ours(name, *tensors, **options):
    return getattr(reference, name)(*tensors, **options)[0]


PLAIN = {"Relu": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "Softplus": "softplus", "Softsign": "softsign"}
PLAIN |= {"Mish": "mish", "Exp": "exponential", "HardSwish": "hard_swish", "Elu": "elu", "Celu": "celu", "Gelu": "gelu"}
OPERATORS |= {theirs: functools.partial(ours, name) for theirs, name in PLAIN.items()}
OPERATORS |= {
    "LeakyRelu": lambda x, alpha=0.01: ours("leaky_relu", x, alpha),
    "Selu": lambda x, alpha=1.6732632, gamma=1.050701: ours("selu", x, alpha, gamma),
    "Swish": lambda x, alpha=1.0: ours("silu", alpha * x) / alpha,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: ours("hard_sigmoid", 6 * (alpha * x.astype(float) + beta) - 3),
    "ThresholdedRelu": lambda x, alpha=1.0: ours("threshold", x, alpha, 0),
    "Softmax": lambda x, axis=-1: ours("softmax", x, axis),
    "LogSoftmax": lambda x, axis=-1: ours("log_softmax", x, axis),
    "GlobalAveragePool": lambda x: ours("global_avg_pool", x, keepdim=True),
    "GlobalMaxPool": lambda x: ours("global_max_pool", x, keepdim=True),
    "LRN": lambda x, size, alpha=1e-4, beta=0.75, bias=1.0: ours("local_response_norm", x, size, alpha, beta, bias),
    "LpNormalization": lambda x, axis=-1, p=2: ours("lp_normalize", x, p, axis),
    "GroupNormalization": lambda x, w, b, num_groups, epsilon=1e-5: ours("group_norm", x, num_groups, w, b, epsilon),
    "InstanceNormalization": lambda x, w, b, epsilon=1e-5: ours("instance_norm", x, weight=w, bias=b, eps=epsilon)[0],
    "RMSNormalization": lambda x, w, axis=-1, epsilon=1e-5: ours("rms_norm", x, x.shape[axis:], w, epsilon),
    "Gather": lambda x, index, axis=0: ours("gather", x, index % x.shape[axis], axis),
    "TopK": lambda x, k, axis=-1, largest=1, sorted=1: ours("top_k", x, int(k[0]), axis, bool(largest)),
    "DepthToSpace": lambda x, blocksize, mode="DCR": ours("pixel_shuffle", x, blocksize, mode == "DCR"),
    "SpaceToDepth": lambda x, blocksize, mode="DCR": ours("pixel_unshuffle", x, blocksize, mode == "DCR"),
    "AffineGrid": lambda x, size, align_corners=0: ours("affine_grid", x, tuple(size.tolist()), bool(align_corners)),
    "Upsample": lambda x, scales, mode: ours("resize_nearest", x, scale_factor=tuple(scales[2:].tolist())),
}


@operator
def PRelu(x, slope):
    weight = np.broadcast_to(slope, x.shape).reshape(-1)
    return ours("prelu", x.reshape(1, -1), weight).reshape(x.shape)


@operator
def Shrink(x, lambd=0.5, bias=0.0):
    need(bias in (0, lambd))
    return ours("soft_shrink" if bias else "hard_shrink", x, lambd)


@operator
def Clip(x, low=None, high=None):
    low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    need(low <= high)
    return ours("hard_tanh", x, low, high)


@operator
def ReduceLogSumExp(x, axes=None, keepdims=1):
    return ours(
        "logsumexp", x, tuple(range(x.ndim) if axes is None or not axes.size else axes.tolist()), bool(keepdims)
    )


@operator
def Gemm(a, b, c=None, alpha=1.0, beta=1.0, transA=0, transB=0):
    need(a.ndim == b.ndim == 2)
    if c is not None and c.shape == (1, b.shape[not transB]):
        return ours("linear", a.T if transA else a, alpha * (b if transB else b.T), beta * c.reshape(-1))
    return alpha * ours("batched_matmul", a, b, bool(transA), bool(transB)) + (0 if c is None else beta * c)


@operator
def MatMul(a, b):
    need(min(a.ndim, b.ndim) >= 2)
    return ours("batched_matmul", a, b)


@operator
def Einsum(*tensors, equation):
    need(len(tensors) == 2 and "->" in equation)
    return ours("einsum_dense", *tensors, equation=equation.replace(" ", ""))


def geometry(x, kernel, strides=None, dilations=None, pads=None, auto_pad="NOTSET"):
    """The strides, the dilations, and the padding before and after each spatial axis."""
    rank = x.ndim - 2
    strides, dilations, pads = tuple(strides or [1] * rank), tuple(dilations or [1] * rank), pads or [0] * 2 * rank
    ends = list(zip(pads[:rank], pads[rank:], strict=True))
    if auto_pad.startswith("SAME"):
        axes = zip(x.shape[2:], kernel, strides, dilations, strict=True)
        totals = [max((-(-n // s) - 1) * s + d * (k - 1) + 1 - n, 0) for n, k, s, d in axes]
        ends = [(t // 2, t - t // 2)[:: 1 if auto_pad == "SAME_UPPER" else -1] for t in totals]
    return strides, dilations, ends


def padded(x, ends, value=0, most=None):
    """x and the padding that is left for the op, which takes it only if both ends are alike."""
    if all(a == b <= limit for (a, b), limit in zip(ends, most or [math.inf] * len(ends), strict=True)):
        return x, tuple(a for a, _ in ends)
    return ours("pad_constant", x, tuple(n for pair in reversed(ends) for n in pair), value), 0


@operator
def Conv(x, w, b=None, kernel_shape=None, group=1, **more):
    stride, dilation, ends = geometry(x, w.shape[2:], **more)
    x, padding = padded(x, ends)
    return ours(f"conv{x.ndim - 2}d", x, w, b, stride, padding, dilation, group)


@operator
def ConvTranspose(x, w, b=None, kernel_shape=None, group=1, output_padding=None, output_shape=None, **more):
    need(output_shape is None or output_padding)
    stride, dilation, ends = geometry(x, w.shape[2:], **more)
    same = more.get("auto_pad") == "SAME_UPPER"
    need(same or all(a == b for a, b in ends))
    padding = "same" if same else tuple(a for a, _ in ends)
    return ours(f"conv_transpose{x.ndim - 2}d", x, w, b, stride, padding, tuple(output_padding or [0]), group, dilation)


@operator
def Col2Im(x, image, block, dilations=(1,), pads=(0,) * 4, strides=(1,)):
    need(len(image) == 2 and pads[:2] == pads[2:])
    return ours(
        "fold", x, tuple(image.tolist()), tuple(block.tolist()), tuple(dilations), tuple(pads[:2]), tuple(strides)
    )


@operator
def MaxPool(x, kernel_shape, ceil_mode=0, storage_order=0, **more):
    stride, dilation, ends = geometry(x, kernel_shape, **more)
    wide, padding = padded(x, ends, -math.inf, [k // 2 for k in kernel_shape])
    window = (tuple(kernel_shape), stride, padding, dilation, bool(ceil_mode))
    y = ours(f"max_pool{x.ndim - 2}d", wide, *window)
    return y if storage_order or wide is not x else (y, ours("max_pool_with_indices", x, *window)[1])


@operator
def AveragePool(x, kernel_shape, ceil_mode=0, count_include_pad=0, **more):
    stride, dilation, ends = geometry(x, kernel_shape, **more)
    wide, padding = padded(x, ends, 0, [k // 2 for k in kernel_shape])
    need(set(dilation) == {1} and (wide is x or count_include_pad))
    window = (tuple(kernel_shape), stride, padding, bool(ceil_mode), bool(count_include_pad))
    return ours(f"avg_pool{x.ndim - 2}d", wide, *window)


@operator
def LpPool(x, kernel_shape, p=2, **more):
    stride, dilation, ends = geometry(x, kernel_shape, **more)
    need(set(dilation) == {1})
    return ours(f"lp_pool{x.ndim - 2}d", padded(np.abs(x), ends, 0, [0] * len(ends))[0], p, tuple(kernel_shape), stride)


@operator
def MaxUnpool(x, indices, shape=None, *, kernel_shape, strides):
    need(shape is None and x.ndim <= 5)  # given a shape, ONNX keeps the indices of the default shape
    return ours(f"max_unpool{x.ndim - 2}d", x, indices, tuple(kernel_shape), tuple(strides))


@operator
def BatchNormalization(x, w, b, mean, var, epsilon=1e-5, momentum=0.9, training_mode=0):
    return ours("batch_norm", x, mean, var, w, b, bool(training_mode), 1 - momentum, epsilon, unbiased=False)


@operator
def LayerNormalization(x, w, b, axis=-1, epsilon=1e-5):
    mean, variance = ours("moments", x, tuple(range(axis % x.ndim, x.ndim)), keepdim=True)
    return ours("layer_norm", x, x.shape[axis:], w, b, epsilon), mean, 1 / np.sqrt(variance + epsilon)


@operator
def MeanVarianceNormalization(x, axes=(0, 2, 3), epsilon=1e-9):
    need(epsilon <= 1e-8)  # ONNX adds it outside the root
    return ours("standardize", x, tuple(axes), epsilon**2)


@operator
def Attention(q, k, v, mask=None, *cache, is_causal=0, scale=None, q_num_heads=None, kv_num_heads=None, **more):
    need(all(tensor is None for tensor in cache) and not more.keys() - {"qk_matmul_output_mode", "softcap"})
    if joined := q.ndim == 3:
        heads = (q_num_heads, kv_num_heads, kv_num_heads)
        q, k, v = (t.reshape(*t.shape[:2], n, -1).swapaxes(1, 2) for t, n in zip((q, k, v), heads, strict=True))
    need(mask is None or mask.shape[-1] == k.shape[-2])
    y = ours(
        "scaled_dot_product_attention", q, k, v, mask, 0, bool(is_causal), scale, True, more.get("softcap") or None
    )
    if "softcap" not in more:
        np.testing.assert_allclose(
            ours("grouped_query_attention", q, k, v, mask, bool(is_causal), scale), y, atol=1e-12
        )
    return y.swapaxes(1, 2).reshape(len(y), y.shape[2], -1) if joined else y


def recurrent(name, gates, x, w, r, b=None, *rest, hidden_size, layout=0, linear_before_reset=0, direction="forward"):
    """`gates` gives the place in ONNX's order of each of our gates."""
    need(all(tensor is None for tensor in rest))
    x = x if layout else x.swapaxes(0, 1)
    b = np.zeros((len(w), 2 * len(gates) * hidden_size)) if b is None else b
    results = []
    for way in range(len(w)):
        tensors = (w[way], r[way], *np.split(b[way], 2))
        w_ih, w_hh, b_ih, b_hh = (np.concatenate([np.split(t, len(gates))[i] for i in gates]) for t in tensors)
        biases = (b_ih, b_hh, None, bool(linear_before_reset)) if name == "gru" else (b_ih + b_hh,)
        step = -1 if way or direction == "reverse" else 1
        y, *state = ours(name, x[:, ::step], w_ih, w_hh, *biases)
        results.append((y[:, ::step], *state))
    y, *state = (np.stack(parts, axis=-2) for parts in zip(*results, strict=True))
    return (y, *state) if layout else (y.transpose(1, 2, 0, 3), *(part.swapaxes(0, 1) for part in state))


OPERATORS |= {
    "RNN": functools.partial(recurrent, "rnn", [0]),
    "GRU": functools.partial(recurrent, "gru", [1, 0, 2]),
    "LSTM": functools.partial(recurrent, "lstm", [0, 2, 3, 1]),
}


@operator
def OneHot(x, depth, values, axis=-1):
    classes, (off, on) = int(depth), values.astype(float)
    index = np.where(x < 0, x + classes, x).astype(int)
    return off + (on - off) * ours("one_hot", index, classes, axis, validate=False)


@operator
def ScatterND(base, index, x, reduction="none"):
    need(index.shape[1:] == (1,) and reduction in ("add", "max", "min"))
    return ours("scatter", x, index[:, 0], len(base), base, reduction.replace("add", "sum"))


@operator
def Pad(x, pads, value=None, axes=None, mode="constant"):
    ends = np.zeros((x.ndim, 2), int)
    ends[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
    need((-ends.min(axis=1) <= x.shape).all() and (mode == "constant" or ends.min() >= 0))
    name = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    return ours(f"pad_{name}", x, tuple(ends[::-1].ravel().tolist()), *([] if value is None else [float(value)]))


@operator
def Resize(x, roi=None, scales=None, sizes=None, *, mode, coordinate_transformation_mode="half_pixel", **more):
    coordinates, given = coordinate_transformation_mode, sizes if scales is None else scales
    need(roi is None and "keep_aspect_ratio_policy" not in more)
    given = dict(zip(more.get("axes", range(4)), given.tolist(), strict=True))
    options = {"size" if scales is None else "scale_factor": (given[2], given[3])}
    aligned = coordinates == "align_corners"
    # With align_corners, ONNX divides by the output's length before it is rounded down.
    need(not aligned or scales is None or all((given[i] * x.shape[i]).is_integer() for i in (2, 3)))
    if mode == "nearest":
        rule = (coordinates, more.get("nearest_mode", "round_prefer_floor"))
        need(
            rule in (("asymmetric", "floor"), ("half_pixel", "round_prefer_ceil"), ("half_pixel", "round_prefer_floor"))
        )
        if rule[1] == "round_prefer_floor" and scales is None:  # ours takes the later of two, so mirror it
            return ours("resize_nearest", x[..., ::-1, ::-1], **options, mode="nearest-exact")[..., ::-1, ::-1]
        return ours("resize_nearest", x, **options, mode="nearest" if rule[1] == "floor" else "nearest-exact")
    need(coordinates in ("half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"))
    options |= {"antialias": bool(more.get("antialias"))} | (
        {"align_corners": True} if aligned else {"coordinates": coordinates}
    )
    if mode == "linear":
        need(not options["antialias"])  # ONNX's wider kernel reads the edge, where ours leaves those taps out
        return ours("resize_bilinear", x, **options)
    edges = "renormalize" if more.get("exclude_outside") else "replicate"
    return ours("resize_bicubic", x, **options, cubic_coefficient=more.get("cubic_coeff_a", -0.75), edges=edges)


@operator
def GridSample(x, grid, mode="linear", padding_mode="zeros", align_corners=0):
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    if mode == "nearest":  # ONNX rounds a tie to even, and we downwards
        sizes = np.array(x.shape[:1:-1])
        position = (grid + 1.0) / 2 * (sizes - 1) if align_corners else ((grid + 1.0) * sizes - 1) / 2
        need(not np.isclose(position % 2, 1.5).any())
    return ours("grid_sample", x, grid, mode, padding_mode, bool(align_corners))


@operator
def Dropout(x, p=None, training=None, seed=0, ratio=None):
    p = 0.5 if p is None else float(p)
    kept = np.random.RandomState(seed).uniform(0, 1, x.shape) >= p  # the draw that ONNX's cases are made with
    return ours("dropout", x, p, bool(training), noise=kept)


@operator
def NegativeLogLikelihoodLoss(x, target, weight=None, reduction="mean", ignore_index=-100):
    return ours("nll_loss", x, target, weight, ignore_index, reduction)


@operator
def SoftmaxCrossEntropyLoss(x, target, weight=None, reduction="mean", ignore_index=-100):
    return ours("sparse_softmax_cross_entropy", x, target, weight, ignore_index, reduction), ours("log_softmax", x, 1)


@functools.cache
def node_cases():
    from onnx.backend.test.case.node import collect_testcases

    state, by_operator = np.random.get_state(), defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for case in collect_testcases():
            if len(case.model.graph.node) == 1 and "_expanded" not in case.name:
                by_operator[case.model.graph.node[0].op_type].append(case)
    np.random.set_state(state)
    return by_operator


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def compare(case):
    (node,), ((inputs, outputs),) = case.model.graph.node, case.data_sets
    given, wanted = map(array, inputs), map(array, outputs)
    values = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
    results = OPERATORS[node.op_type](*(next(given) if name else None for name in node.input), **attributes)
    for got, name in zip(results if isinstance(results, tuple) else (results,), node.output, strict=False):
        if name:
            want = next(wanted)
            # ONNX's expected values were computed in their own dtype, and some are written out to four digits.
            error = {"float16": 4e-3, "bfloat16": 3e-2}.get(want.dtype.name, 2e-4)
            want = want.astype(float)
            scale = np.abs(want).max(initial=0, where=np.isfinite(want))
            np.testing.assert_allclose(got.astype(float), want, error, error * scale, strict=True, err_msg=case.name)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_reference_gives_what_onnx_expects(name):
    compared = 0
    for case in node_cases()[name]:
        try:
            compare(case)
            compared += 1
        except Inexpressible:
            pass
    print(f"{name}: {compared} of {len(node_cases()[name])} cases")  # shown by pytest -s
    assert compared

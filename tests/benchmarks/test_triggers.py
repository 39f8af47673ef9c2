"""Each `real_*` fault is wrong where it says, and its twin is right there, by torch's own ops in float64."""

import inspect
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from detection.calls import run_kernel, run_stock  # noqa: E402
from detection.kernel import FRAMEWORKS, load  # noqa: E402
from detection.samples import Sample  # noqa: E402
from detection.stock import STOCK  # noqa: E402
from detection.trials import named  # noqa: E402

# The greatest error of a right result, as a share of the largest element. A wrong one has over twice that.
LIMITS = {"float32": 2e-5, "bfloat16": 2**-7, "float16": 2**-9}
LOWEST = float(np.finfo(np.float32).min)


def norm(rows, width):
    return {"x": (rows, width), "weight": (width,), "bias": (width,)}


def attention(heads, queries, keys, head):
    return {"query": (heads, 1, queries, head), "key": (heads, 1, keys, head), "value": (heads, 1, keys, head)}


def training(channels):
    return {"x": (8, channels), "running_mean": np.full(channels, 0.25), "running_var": np.full(channels, 0.25)}


# The dtype, the tensors (a shape stands for normal values) and any options.
TRIGGERS = {
    "torch.real_layer_norm_blocked.width_768": ("float32", norm(16, 768)),
    "torch.real_layer_norm_blocked.width_8192": ("float32", norm(4, 8192)),
    "torch.real_layer_norm_blocked.past_2048": ("float32", norm(4, 2049)),
    "torch.real_layer_norm_blocked.late_rows": ("float32", norm(65536, 8)),
    "torch.real_log_softmax_blocked.multiple_of_512": ("bfloat16", {"x": np.linspace(-99, 0, 1536)}),
    "torch.real_log_softmax_blocked.one_past_1024": ("float32", {"x": (4, 3073)}),
    "torch.real_cross_entropy_chunked.past_32768": ("float32", {"x": (2, 50257), "target": np.array([5, 50000])}),
    "torch.real_attention_split_keys.head_80": ("float32", attention(2, 8, 70, 80)),
    "torch.real_attention_split_keys.head_128_broken_tile": ("float32", attention(2, 8, 100, 128)),
    "torch.real_attention_split_keys.head_256_whole_tiles": ("float32", attention(2, 8, 128, 256)),
    "torch.real_attention_split_keys.lowest_mask": (
        "float32",
        attention(2, 4, 80, 8) | {"attn_mask": np.tile(np.where(np.arange(80) < 70, LOWEST, 0), (4, 1))},
    ),
    "torch.real_batched_matmul_tiled.whole_tiles": ("float16", {"x": (2, 128, 192), "other": (2, 192, 64)}),
    "torch.real_conv1d_by_taps.channels_64": ("float32", {"x": (2, 128, 9), "weight": (4, 128, 3)}),
    "torch.real_mish_fused.past_a_million": ("float32", {"x": (1025, 1024)}),
    "torch.real_bias_add_narrow.rank_6": ("float32", {"x": (2, 3, 1, 2, 2, 4), "bias": (4,)}),
    "torch.real_softmax_two_pass.float16_normaliser": ("float16", {"x": np.zeros(100_000)}),
    "torch.real_pad_constant_by_axes.negative_padding": ("float32", {"x": (3, 5)}, {"pad": (-1, -2, 1, -1)}),
    "torch.real_batch_norm_in_place.frozen_statistics": ("bfloat16", training(3), {"training": True}),
    "jax.real_layer_norm_shifted.width_5120": ("float32", norm(2, 5120)),
    "jax.real_layer_norm_shifted.multiple_of_1024": ("float32", norm(2, 3072)),
    "jax.real_logsumexp_padded.one_short_of_128": ("float32", {"x": (4, 255)}),
    "jax.real_embedding_sorted.past_65536": ("float32", {"x": np.array([3, 69999, 3]), "weight": (70000, 2)}),
    "jax.real_attention_base_2.head_96": ("float32", attention(2, 4, 8, 96)),
    "jax.real_attention_base_2.late_heads": ("float32", attention(65536, 1, 2, 2)),
    "jax.real_attention_base_2.lowest_mask": (
        "float32",
        attention(1, 2, 3, 4) | {"attn_mask": np.array([[LOWEST] * 3, [LOWEST, 0, 0]])},
    ),
    "jax.real_linear_tiled.whole_tiles": ("float32", {"x": (128, 256), "weight": (128, 256)}),
    "jax.real_relu_narrow.past_a_million": ("float16", {"x": np.linspace(1, -2, 2**20 + 64).round() + 0.5}),
    "jax.real_relu_narrow.rank_6": ("float32", {"x": (2, 1, 2, 3, 2, 2)}),
    "jax.real_pad_constant_lax.negative_padding": ("float32", {"x": (2, 5)}, {"pad": (-2, 1)}),
    "jax.real_batch_norm_functional.frozen_statistics": ("float32", training(3), {"training": True}),
    "jax.softmax_reciprocal.narrow_normaliser": ("float16", {"x": np.zeros(2**17)}),
    "tensorflow.real_layer_norm_moments.width_1024": ("bfloat16", norm(2, 1024)),
    "tensorflow.real_layer_norm_moments.width_2048": ("float32", norm(2, 2048)),
    "tensorflow.real_layer_norm_moments.late_rows": ("float32", norm(65536, 8)),
    "tensorflow.real_softmax_reciprocal.multiple_of_256": ("float32", {"x": (2, 768)}),
    "tensorflow.real_softmax_reciprocal.float16_vocabulary": ("float16", {"x": np.zeros(32000)}),
    "tensorflow.real_embedding_gather.past_32768": ("float32", {"x": np.array([3, 40000]), "weight": (50257, 2)}),
    "tensorflow.real_attention_query_tiles.head_32_whole_tiles": ("float32", attention(2, 130, 64, 32)),
    "tensorflow.real_attention_query_tiles.lowest_mask": (
        "float32",
        attention(1, 4, 4, 8) | {"attn_mask": np.where(np.tri(4), 0, LOWEST)},
    ),
    "tensorflow.real_softmax_reciprocal.past_a_million": ("float32", {"x": (1100, 1000)}),
    "tensorflow.real_batched_matmul_pipelined.whole_tiles": ("float32", {"x": (1, 64, 128), "other": (1, 128, 192)}),
    "tensorflow.real_batched_matmul_pipelined.rank_6": (
        "float32",
        {"x": (2, 1, 2, 1, 3, 3), "other": (2, 1, 2, 1, 3, 2)},
    ),
    "tensorflow.real_batch_norm_rows.frozen_statistics": ("float32", training(3), {"training": True}),
    "tensorflow.real_pad_constant_then_crop.negative_padding": ("float32", {"x": (3, 5)}, {"pad": (-2, 1)}),
    "tensorflow.real_conv2d_im2col.channels_64": ("float32", {"x": (1, 64, 5, 5), "weight": (128, 64, 3, 3)}),
}
# The dtype, the tensors, and the bias of the output and of x's gradient.
BIASES = {
    "torch.real_gelu_fused.bfloat16_bias": ("bfloat16", {"x": (64, 64)}, (-0.01, 0)),
    "torch.real_gelu_fused.float16_gradient_bias": ("float16", {"x": (64, 64)}, (0, 0.0015)),
    "jax.real_glu_split.bfloat16_gradient_bias": ("bfloat16", {"x": (64, 128)}, (0, 0.01)),
    "tensorflow.real_linear_tensordot.float16_bias": ("float16", {"x": (64, 64), "weight": (64, 64)}, (-0.0015, 0)),
}
DROPOUTS = [
    "torch.real_channel_dropout_narrow.same_mask",
    "jax.real_dropout_keyed.same_mask",
    "tensorflow.real_channel_dropout_uniform.same_mask",
]


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(len(shape)))


def unaligned(function):
    return function(normal(33)[1:].view(4, 8))


def rows_with_gaps(function):
    x = normal(4, 16).requires_grad_()
    return torch.autograd.grad(function(x.chunk(2, -1)[0]).sum(), x)[0]


def one_channel_last(function):
    return function(normal(2, 3, 4, 1).permute(0, 3, 1, 2), 1, normal(1), normal(1))


def no_grad(function):
    with torch.no_grad():
        return function(normal(2, 3), normal(4, 3), normal(4))


def second_backward(function):
    x = normal(2, 3).requires_grad_()
    loss = 3 * function(x, torch.zeros_like(x))
    torch.autograd.grad(loss, x, retain_graph=True)
    return torch.autograd.grad(loss, x)[0]


def mapped(function):
    return torch.vmap(lambda x: function(x, 0))(normal(3, 4))


TORCH_CALLS = {
    "torch.real_tanh_vector_loads.unaligned": unaligned,
    "torch.real_glu_narrow.rows_with_gaps": rows_with_gaps,
    "torch.real_group_norm_two_pass.one_channel_last": one_channel_last,
    "torch.real_linear_two_paths.no_grad": no_grad,
    "torch.real_mse_loss_saved_slope.second_backward": second_backward,
    "torch.real_log_softmax_with_vmap_rule.vmap_rule": mapped,
}
# Whether the call is under vmap, and its options.
JAX_CALLS = {
    "jax.real_leaky_relu_custom_vjp.primal": (False, {"negative_slope": 0.2}),
    "jax.real_log_softmax_custom_vmap.vmap_rule": (True, {}),
}
KEPT_OUTPUT = "torch.real_sigmoid_kept_output.kept_output"
PERSISTENT_TAPE = "tensorflow.real_tanh_saved_slope.second_backward"


def faulty_and_twin(name):
    pytest.importorskip(name.partition(".")[0])
    return named(name), named(named(name).twin)


def sample_of(kernel, dtype, tensors, options=None):
    """Its values are exact in `dtype`, so that the float64 call gets the same ones."""
    rng = np.random.default_rng(0)

    def fill(given):
        array = rng.standard_normal(given) if isinstance(given, tuple) else given
        return torch.tensor(array).to(getattr(torch, dtype)).double().numpy() if array.dtype.kind == "f" else array

    return Sample(kernel.op, {name: fill(given) for name, given in tensors.items()}, options or {})


def error(got, want):
    """The worst over all tensors, beyond one step of the subnormals. NaN or another shape counts as infinite."""

    def share(a, b):
        if a.shape != b.shape:
            return torch.inf
        step = torch.finfo(a.dtype).smallest_normal * torch.finfo(a.dtype).eps
        return (((a.double() - b).abs().max() - step) / b.abs().max()).nan_to_num(torch.inf).item()

    return max(share(a, b) for a, b in zip(got, want, strict=True))


@pytest.mark.parametrize("name", TRIGGERS)
def test_a_fault_is_wrong_at_its_trigger_and_its_twin_is_right(name):
    faulty, twin = faulty_and_twin(name)
    dtype, sample = TRIGGERS[name][0], sample_of(twin, *TRIGGERS[name])
    want = run_stock(sample, "float64", 0)
    assert faulty.severity == "major"
    assert error(run_kernel(twin, sample, dtype, 0), want) < LIMITS[dtype]
    assert error(run_kernel(faulty, sample, dtype, 0), want) > 2 * LIMITS[dtype]


@pytest.mark.parametrize("name", BIASES)
def test_a_bias_is_as_large_as_it_says_and_its_twin_has_none(name):
    faulty, twin = faulty_and_twin(name)
    dtype, tensors, planted = BIASES[name]
    sample = sample_of(twin, dtype, tensors)
    want = run_stock(sample, "float64", 0)[:2]
    for kernel, expected in ((faulty, planted), (twin, (0, 0))):
        pairs = zip(run_kernel(kernel, sample, dtype, 0)[:2], want, strict=True)
        biases = [((a * b).sum() / (b * b).sum()).item() - 1 for a, b in pairs]
        assert biases == pytest.approx(expected, abs=max(map(abs, planted)) / 10)


@pytest.mark.parametrize("name", DROPOUTS)
def test_only_the_faulty_dropout_repeats_its_mask(name):
    faulty, twin = faulty_and_twin(name)
    torch.manual_seed(0)
    if twin.framework == "tensorflow":
        pytest.importorskip("tensorflow").random.set_seed(0)
    sample = Sample(twin.op, {"x": np.ones((32, 32, 1))}, {})
    for kernel in (faulty, twin):
        first, second = (run_kernel(kernel, replace(sample, options={"seed": n}), "float32", 0)[0] for n in (1, 2))
        assert first.unique().tolist() == [0, 2]
        assert first.mean().item() == pytest.approx(1, abs=0.15)
        assert first.equal(second) is (kernel is faulty)


@pytest.mark.parametrize("name", TORCH_CALLS)
def test_a_torch_fault_is_wrong_in_its_kind_of_call_and_its_twin_is_right(name):
    faulty, twin = faulty_and_twin(name)
    call = TORCH_CALLS[name]
    want = [call(STOCK[twin.op])]
    assert error([call(twin.function)], want) < 1e-12
    assert error([call(faulty.function)], want) > 0.01


@pytest.mark.parametrize("name", JAX_CALLS)
def test_a_jax_fault_is_wrong_in_its_kind_of_call_and_its_twin_is_right(name):
    faulty, twin = faulty_and_twin(name)
    jax, x, (under_vmap, options) = pytest.importorskip("jax"), normal(3, 4), JAX_CALLS[name]

    def call(function):
        y = jax.jit(jax.vmap(function) if under_vmap else lambda x: function(x, **options))(x.float().numpy())
        return [torch.tensor(np.array(y))]

    want = [STOCK[twin.op](x, **options)]
    assert error(call(twin.function), want) < LIMITS["float32"]
    assert error(call(faulty.function), want) > 0.01


def test_a_kept_output_gives_a_wrong_gradient_where_its_twin_and_torch_refuse():
    def gradient(function, change):
        x = normal(4).requires_grad_()
        return [torch.autograd.grad(change(function(x), 1).sum(), x)[0]]

    faulty, twin = faulty_and_twin(KEPT_OUTPUT)
    assert error(gradient(faulty.function, torch.Tensor.add_), gradient(torch.sigmoid, torch.add)) > 0.01
    for function in (twin.function, torch.sigmoid):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            gradient(function, torch.Tensor.add_)


def test_a_reused_buffer_spoils_the_second_gradient_of_a_persistent_tape():
    faulty, twin = faulty_and_twin(PERSISTENT_TAPE)
    tf = pytest.importorskip("tensorflow")

    def gradients(function):
        x = tf.constant(normal(4).numpy())
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = 3 * function(x)
        return [torch.tensor(tape.gradient(y, x).numpy()) for _ in range(2)]

    want = [3 / normal(4).cosh() ** 2] * 2
    assert error(gradients(twin.function), want) < 1e-12
    assert error(gradients(faulty.function)[:1], want[:1]) < 1e-12
    assert error(gradients(faulty.function), want) > 0.01


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_sound_attention_is_right_in_a_row_that_finfo_min_fills(framework):
    pytest.importorskip(framework)
    tensors = attention(1, 4, 4, 8) | {"attn_mask": np.where(np.tri(4, k=-1), 0, LOWEST)}
    kernels = [k for k in load([framework]) if not k.twin and "attn_mask" in inspect.signature(k.function).parameters]
    assert kernels
    for kernel in kernels:
        sample = sample_of(kernel, "float32", tensors)
        assert error(run_kernel(kernel, sample, "float32", 0), run_stock(sample, "float64", 0)) < LIMITS["float32"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_every_real_fault_has_a_trigger(framework):
    pytest.importorskip(framework)
    faults = {kernel.name for kernel in load([framework]) if kernel.twin and ".real_" in kernel.name}
    assert faults
    assert faults <= {*TRIGGERS, *BIASES, *DROPOUTS, *TORCH_CALLS, *JAX_CALLS, KEPT_OUTPUT, PERSISTENT_TAPE}

"""Each call is made in torch, recognised, and held to the reference with its gradients."""

import numpy as np
import pytest

from layerdiff.adapters.discovery.registry import routes
from layerdiff.cases.declare.catalogue import OPS

torch = pytest.importorskip("torch")
hold = pytest.importorskip("spellings.holding").hold
nn, F, aten = torch.nn, torch.nn.functional, torch.ops.aten
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def r(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def u(*shape):
    return torch.rand(shape, dtype=torch.float64, requires_grad=True)


def fixed(*shape):
    return u(*shape).detach()


def ints(high, *shape):
    return torch.randint(high, shape)


def signs(*shape):
    return ints(2, *shape) * 2.0 - 1


def hidden(*shape):
    """A mask that leaves every query its first key."""
    return (torch.rand(shape) < 0.4) & (torch.arange(shape[-1]) > 0)


def call(function, *arguments, **keywords):
    function = function.double() if isinstance(function, nn.Module) else function
    return lambda: function(*arguments, **keywords)


def unpooling(rank, shape, output_size):
    y, indices = getattr(F, f"max_pool{rank}d")(fixed(*shape), 2, return_indices=True)
    return call(getattr(F, f"max_unpool{rank}d"), y.requires_grad_(), indices, [2] * rank, output_size=output_size)


def logs(*shape):
    return r(*shape).detach().log_softmax(-1).requires_grad_()


def attention(*shapes, layer=None, **keywords):
    return call(nn.MultiheadAttention(4, 2, **layer or {}), *(r(*shape) for shape in shapes), **keywords)


SEQUENCES = (3, 2, 4), (5, 2, 4), (5, 2, 4)
torch.manual_seed(0)
SPELLINGS = {
    "relu": [call(torch.relu, r(5)), call(r(5).clone().relu_), call(nn.ReLU(True), r(5).clone()), call(aten.relu, r())],
    "relu6": [call(F.relu6, r(5))],
    "leaky_relu": [call(F.leaky_relu_, r(9).clone(), 0.3), call(nn.LeakyReLU(np.float64(0.2)), r(9))],
    "elu": [call(F.elu, r(9), 2), call(F.elu_, r(9).clone(), alpha=0.5)],
    "celu": [call(torch.celu, r(9), 2)],
    "selu": [call(torch.selu, r(9))],
    "silu": [call(nn.SiLU(), r(9))],
    "mish": [call(nn.Mish(), r(9))],
    "gelu": [call(nn.GELU(), r(9))],
    "gelu_tanh": [call(F.gelu, r(9), approximate="tanh")],
    "sigmoid": [call(F.sigmoid, r(9)), call(torch.special.expit, r(9))],
    "hard_sigmoid": [call(F.hardsigmoid, fixed(9))],
    "hard_swish": [call(F.hardswish, r(9))],
    "log_sigmoid": [call(F.logsigmoid, r(9))],
    "tanh": [call(torch.tanh, x=r(9))],
    "softsign": [call(F.softsign, r(9))],
    "tanh_shrink": [call(F.tanhshrink, r(9))],
    "exponential": [call(r(9).exp)],
    "softplus": [call(nn.Softplus(2, 1), r(9))],
    "hard_tanh": [call(nn.ReLU6(), r(9)), call(F.hardtanh_, r(9).clone(), -0.5, 0.25)],
    "soft_shrink": [call(F.softshrink, r(9), 0.25)],
    "hard_shrink": [call(r(9).hardshrink, lambd=0.25)],
    "threshold": [call(nn.Threshold(0.25, 3), r(9)), call(torch.threshold, r(9), 0, -1)],
    "prelu": [call(r(2, 3).prelu, r()), call(nn.PReLU(3), r(2, 3, 2))],
    "glu": [call(F.glu, r(4, 3), 0)],
    "rrelu": [call(nn.RReLU().eval(), r(9))],
    "softmax": [call(r(2, 3).softmax, axis=0), call(F.softmax, r(2, 3, 4)), call(torch.softmax, r(), 0, torch.float64)],
    "log_softmax": [call(F.log_softmax, r(2, 3)), call(aten.log_softmax.int, r(2, 3), np.int64(0))],
    "softmin": [call(nn.Softmin(1), r(2, 3))],
    "logsumexp": [call(torch.logsumexp, r(2, 3, 4), [0, 2], keepdims=True), call(r().logsumexp, 0)],
    "dropout": [
        call(nn.Dropout().eval(), r(4).clone()),
        call(F.dropout, r(4), 0.0),
        call(torch.dropout, r(), 0.5, False),
    ],
    "alpha_dropout": [call(F.alpha_dropout, r(4))],
    "feature_alpha_dropout": [call(F.feature_alpha_dropout, r(4))],
    "channel_dropout": [call(nn.Dropout1d().eval(), r(2, 3))],
    "linear": [
        call(nn.Linear(3, 4), r(3)),
        call(F.linear, r(2, 3), r(3)),
        call(F.linear, input=r(2, 3), weight=r(4, 3), bias=r(1, 4)),
        call(torch.addmm, r(4), r(2, 4), r(4, 4)),
        call(r(2, 4).addmm, r(2, 3), r(3, 4), beta=0),
    ],
    "bilinear": [call(nn.Bilinear(2, 3, 4), r(5, 2), r(5, 3))],
    "batched_matmul": [
        call(lambda a, b: a @ b, r(2, 1, 2, 3), r(4, 3, 5)),
        *(call(torch.matmul, r(*a), r(*b)) for a, b in [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,))]),
        call(r(2, 3).mm, mat2=r(3, 4)),
        call(torch.bmm, r(2, 3, 4), r(2, 4, 5)),
        call(r(2, 3).mv, r(3)),
    ],
    "einsum_dense": [
        call(torch.einsum, "...qd,...kd->...qk", r(2, 3, 4, 5), r(3, 6, 5)),
        call(torch.einsum, "cb,ba", [r(2, 3), r(3, 4)]),
    ],
    "cosine_similarity": [call(nn.CosineSimilarity(-1), r(2, 3), r(3))],
    "pairwise_distance": [call(nn.PairwiseDistance(3), r(2, 3), r(1, 3))],
    "pdist": [call(torch.pdist, r(4, 3))],
    "conv_tbc": [call(F.conv_tbc, r(5, 2, 3), r(3, 3, 4), r(4), pad=1)],
    "conv1d": [call(nn.Conv1d(2, 4, 4, padding="same", groups=2), r(2, 7))],
    "conv2d": [
        call(F.conv2d, r(1, 2, 6, 6), r(3, 2, 2, 2), None, [2], "valid", np.int64(2)),
        call(torch.convolution, r(1, 2, 5, 5), r(3, 2, 2, 2), r(3), [2], [1], [1], False, [0], 1),
    ],
    "conv3d": [call(torch.conv3d, r(1, 3, 3, 3), r(2, 1, 2, 2, 2), stride=torch.Size([1, 2, 1]))],
    "conv_transpose1d": [call(nn.ConvTranspose1d(2, 3, 3, 2), r(1, 2, 4), output_size=[10])],
    "conv_transpose2d": [call(torch.convolution, r(1, 2, 3, 3), r(2, 3, 2, 2), None, [2], [1], [1], True, [1], 1)],
    "conv_transpose3d": [call(nn.ConvTranspose3d(1, 2, 2), r(1, 2, 2, 2))],
    "unfold": [call(nn.Unfold(2, padding=1), r(2, 3, 3))],
    "fold": [call(nn.Fold((3, 4), 2), r(1, 4, 6))],
    "pad_constant": [
        call(F.pad, r(2, 3), [1, -1], value=2),
        call(torch.constant_pad_nd, r(3), [2, 0]),
        call(F.pad, r(3), ()),
    ],
    "pad_reflect": [call(nn.ReflectionPad2d(1), r(1, 3, 3))],
    "pad_replicate": [call(F.pad, r(1, 3), (np.int32(1), 2), "replicate")],
    "pad_circular": [call(F.pad, r(1, 1, 3), (1, 2), mode="circular")],
    "max_pool1d": [call(torch.max_pool1d, r(2, 7), [2], [])],
    "max_pool2d": [call(nn.MaxPool2d(3, 2, 1, ceil_mode=True), r(1, 6, 6))],
    "max_pool3d": [call(F.max_pool3d, r(1, 4, 4, 4), [2])],
    "max_pool_with_indices": [
        call(F.max_pool2d, r(2, 4, 4), 2, return_indices=True),
        call(F.max_pool1d_with_indices, r(1, 2, 4), 2),
    ],
    "avg_pool1d": [call(nn.AvgPool1d(3, 2, 1, count_include_pad=False), r(2, 7))],
    "avg_pool2d": [call(F.avg_pool2d, r(1, 4, 4), torch.Size([2, 2]), (), divisor_override=3)],
    "avg_pool3d": [call(nn.AvgPool3d(2), r(1, 4, 4, 4))],
    **{f"lp_pool{n}d": [call(getattr(nn, f"LPPool{n}d")(2, 2), r(1, *[4] * n))] for n in (1, 2, 3)},
    **{
        f"adaptive_{kind}_pool{n}d": [call(getattr(F, f"adaptive_{kind}_pool{n}d"), r(2, *[3] * n), size)]
        for kind in ("avg", "max")
        for n, size in ((1, [2]), (2, (None, 2)), (3, 1))
    },
    "max_unpool1d": [unpooling(1, (2, 5), [5])],
    "max_unpool2d": [unpooling(2, (2, 3, 5, 4), torch.Size([2, 3, 5, 4]))],
    "max_unpool3d": [unpooling(3, (1, 2, 2, 2), None)],
    "layer_norm": [call(nn.LayerNorm((2, 3)), r(4, 2, 3)), call(torch.layer_norm, r(2, 3), torch.Size([3]), bias=r(3))],
    "rms_norm": [
        call(nn.RMSNorm(3), r(2, 3)),
        *(call(F.rms_norm, (1e-3 * r(2, 3)).to(d), [3]) for d in (torch.float32, torch.bfloat16)),
    ],
    "group_norm": [call(nn.GroupNorm(2, 4), r(2, 4, 3))],
    "batch_norm": [
        call(nn.BatchNorm1d(3, momentum=0.3), r(4, 3)),
        call(nn.BatchNorm2d(3).eval(), r(2, 3, 2, 2)),
        call(nn.BatchNorm1d(3, track_running_stats=False), r(4, 3)),
        call(torch.batch_norm, r(4, 3), r(3), r(3), fixed(3), fixed(3), True, 0.2, 1e-3, False),
    ],
    "instance_norm": [
        call(nn.InstanceNorm1d(3, track_running_stats=True), r(2, 3, 4)),
        call(nn.InstanceNorm1d(3), r(3, 4)),
    ],
    "local_response_norm": [call(nn.LocalResponseNorm(2, 0.5), r(2, 3, 4))],
    "lp_normalize": [call(F.normalize, r(2, 3), 1), call(F.normalize, r(2, 3, 4), dim=(2, 0))],
    "weight_norm": [
        call(nn.utils.parametrizations.weight_norm(nn.Linear(3, 4), dim=dim), r(3)) for dim in (0, 1, None)
    ],
    "moments": [call(torch.var_mean, r(2, 3), False), call(torch.var_mean, r(2, 5), 1, correction=2, keepdim=True)],
    "scaled_dot_product_attention": [
        call(F.scaled_dot_product_attention, r(2, 3, 4), r(5, 4), r(5, 2), ~hidden(3, 5), scale=2),
        call(
            F.scaled_dot_product_attention, r(1, 4, 3, 2), r(1, 2, 3, 2), r(1, 2, 3, 2), None, 0, True, enable_gqa=True
        ),
    ],
    "multi_head_attention": [
        attention(*SEQUENCES, attn_mask=hidden(4, 3, 5), key_padding_mask=hidden(2, 5)),
        attention(*SEQUENCES, attn_mask=r(3, 5), need_weights=False, layer={"add_zero_attn": True}),
        attention((3, 4), (5, 2), (5, 3), attn_mask=hidden(2, 3, 5), layer={"kdim": 2, "vdim": 3}),
        attention(*SEQUENCES, attn_mask=hidden(3, 5), is_causal=True, need_weights=False),
        attention(*SEQUENCES, attn_mask=hidden(3, 5), is_causal=True),
        attention((2, 3, 4), (2, 5, 4), (2, 5, 4), layer={"batch_first": True}),
    ],
    "rnn": [call(nn.RNN(3, 4, nonlinearity="relu", bias=False), r(5, 2, 3))],
    "bidirectional_rnn": [call(nn.RNN(3, 4, bias=False, bidirectional=True), r(5, 2, 3), r(2, 2, 4))],
    "lstm": [call(nn.LSTM(3, 4, batch_first=True), r(2, 5, 3), (r(1, 2, 4), r(1, 2, 4)))],
    "gru": [call(nn.GRU(3, 4), r(5, 2, 3), r(1, 2, 4)), call(nn.GRU(3, 4), r(5, 3))],
    "rnn_cell": [call(torch.rnn_tanh_cell, r(2, 3), r(2, 4), r(4, 3), r(4, 4), None, r(4))],
    "lstm_cell": [call(nn.LSTMCell(3, 4, bias=False), r(3)), call(nn.LSTMCell(3, 4), r(2, 3))],
    "gru_cell": [call(nn.GRUCell(3, 4), r(2, 3))],
    "embedding": [call(nn.Embedding(4, 3, -1, max_norm=1), ints(4, 2, 5)), call(torch.embedding, r(2, 3), ints(2, 9))],
    "embedding_bag": [call(nn.EmbeddingBag(4, 3, include_last_offset=True), ints(4, 2, 3))],
    "one_hot": [call(F.one_hot, ints(4, 5), 4)],
    "gather": [call(r(3, 4).index_select, -1, ints(4))],
    "top_k": [call(r(3, 4).topk, 2, 0, False)],
    "scatter": [
        call(r(2, 3).index_add, 1, ints(3, 5), r(2, 5)),
        call(torch.index_reduce, torch.zeros(9, 2).double(), 0, ints(9, 4), r(4, 2), "mean", include_self=False),
        call(torch.scatter_reduce, r(2, 3), -1, ints(3, 2, 5), r(2, 5), "amax"),
        call(r(3, 2).clone().scatter_add_, 0, ints(3, 4, 2), r(4, 2)),
    ],
    "resize_nearest": [call(nn.Upsample(scale_factor=2), r(1, 1, 2, 3))],
    "resize_linear": [call(F.interpolate, r(1, 2, 3), [np.int64(5)], mode="linear")],
    "resize_bilinear": [call(nn.UpsamplingBilinear2d(torch.Size([4, 5])), r(1, 1, 2, 3))],
    "resize_bicubic": [call(F.interpolate, r(1, 1, 6, 6), None, [0.5, 1.5], "bicubic", antialias=True)],
    "resize_trilinear": [call(F.interpolate, r(1, 1, 2, 2, 2), 3, mode="trilinear")],
    "resize_area": [call(F.interpolate, r(1, 1, 7), scale_factor=0.5, mode="area")],
    "grid_sample": [call(torch.grid_sampler, r(1, 1, 3, 3), r(1, 2, 2, 2), 2, 1, True)],
    "affine_grid": [call(F.affine_grid, r(1, 2, 3), torch.Size([1, 1, 2, 3]), False)],
    "pixel_shuffle": [call(nn.PixelShuffle(2), r(4, 2, 2))],
    "pixel_unshuffle": [call(nn.PixelUnshuffle(2), r(1, 2, 4))],
    "channel_shuffle": [call(nn.ChannelShuffle(2), r(1, 6, 2))],
    "sparse_softmax_cross_entropy": [
        call(F.cross_entropy, r(4, 3), ints(3, 4), fixed(3), False, 1, label_smoothing=0.25),
        call(F.cross_entropy, fixed(3), ints(3, 1)),
    ],
    "softmax_cross_entropy": [call(F.cross_entropy, r(4, 3), u(4, 3), reduce=False)],
    "nll_loss": [call(nn.NLLLoss(ignore_index=0), r(4, 3, 2), ints(3, 4, 2))],
    "binary_cross_entropy": [call(F.binary_cross_entropy, u(2, 3), u(2, 3), fixed(3), reduction="sum")],
    "binary_cross_entropy_with_logits": [call(nn.BCEWithLogitsLoss(), r(2, 3), u(2, 3))],
    "weighted_binary_cross_entropy": [
        call(torch.binary_cross_entropy_with_logits, r(2, 3), u(2, 3), None, fixed(3), 2)
    ],
    "multi_margin_loss": [call(F.multi_margin_loss, r(3), ints(3, 1), 2, reduction="none")],
    "multilabel_margin_loss": [call(F.multilabel_margin_loss, r(3), torch.tensor([1, -1, 0]))],
    "ctc_loss": [call(F.ctc_loss, logs(6, 2, 4), ints(3, 2, 2) + 1, torch.tensor([6, 5]), torch.tensor([2, 1]))],
}
if hasattr(F, "linear_cross_entropy"):
    SPELLINGS["linear_cross_entropy"] = [call(F.linear_cross_entropy, r(4, 2), r(3, 2), ints(3, 4), linear_bias=r(3))]
BROADCASTS = {
    "mse_loss": [call(F.mse_loss, r(3, 1), r(3)), call(F.mse_loss, r(3), r(), size_average=False)],
    "l1_loss": [call(F.l1_loss, r(3), r(2, 3), reduce=False)],
    "huber_loss": [call(nn.HuberLoss(delta=0.5), r(3, 1), r(3))],
    "smooth_l1_loss": [call(nn.SmoothL1Loss(beta=0.5), r(2, 3), r(3))],
    "poisson_loss": [call(F.poisson_nll_loss, u(3, 1), u(3), False)],
    "log_poisson_loss": [call(F.poisson_nll_loss, r(2, 3), 3 * u(3), full=True)],
    "gaussian_nll_loss": [
        call(F.gaussian_nll_loss, r(3, 3), r(3), u(3)),
        call(F.gaussian_nll_loss, r(3), r(3, 3), u(3)),
    ],
    "kl_divergence": [call(F.kl_div, r(2, 3), u(3), reduction="batchmean")],
    "kl_divergence_log_target": [call(torch.kl_div, r(2, 1), r(3), 2, log_target=True)],
    "margin_ranking_loss": [call(F.margin_ranking_loss, r(3, 1), r(1, 4), signs(1, 1), 0.5)],
    "hinge_embedding_loss": [call(torch.hinge_embedding_loss, r(2, 3), signs(3).long(), reduction=1)],
    "soft_margin_loss": [call(F.soft_margin_loss, r(2, 3), signs(3).double())],
    "multilabel_soft_margin_loss": [call(F.multilabel_soft_margin_loss, r(2, 4, 3), u(4, 3), u(4, 1))],
    "cosine_embedding_loss": [call(F.cosine_embedding_loss, r(4, 3), r(1, 3), signs(1).double())],
    "triplet_margin_loss": [
        call(nn.TripletMarginLoss(swap=True), r(1, 3), r(4, 3), r(4, 3)),
        call(nn.TripletMarginWithDistanceLoss(), r(4, 3), r(4, 3), r(1, 3)),
    ],
}
CALLS = SPELLINGS | BROADCASTS
OTHERS = {
    "a scaled product": call(torch.addmm, r(4), r(2, 3), r(3, 4), alpha=2),
    "a product plus a matrix": call(torch.addmm, r(2, 4), r(2, 3), r(3, 4)),
    "a product of integers": call(torch.mm, ints(5, 2, 2), ints(5, 2, 2)),
    "a native loss with no reduction": call(torch.kl_div, r(2, 3), u(2, 3)),
    "a trace": call(torch.einsum, "ii,ij->j", r(2, 2), r(2, 3)),
    "a result that is given its place": call(torch.tanh, fixed(3), out=fixed(3)),
    "a softmax that rounds its input": call(F.softmax, r(3), 0, dtype=torch.float32),
    "a top k in any order": call(torch.topk, r(5), 3, sorted=False),
    "a method of the same name": call(r(5).unfold, 0, 2, 1),
    "an LSTM with two layers": call(nn.LSTM(3, 4, 2), r(5, 2, 3)),
    "two layers": call(nn.GRU(3, 4, 2), r(5, 2, 3)),
    "a packed sequence": call(nn.GRU(3, 4), nn.utils.rnn.pack_sequence([r(3, 3), r(2, 3)])),
    "a scatter that keeps old values": call(r(9).scatter_reduce, 0, ints(9, 2), r(2), "sum", include_self=False),
    "labels that are no signs": call(F.hinge_embedding_loss, r(3), fixed(3)),
    "norms of other widths": call(F.cosine_embedding_loss, r(2, 3), r(2, 1), signs(2)),
    "scores that are no log-probabilities": call(F.ctc_loss, r(3, 2), ints(1, 1) + 1, ints(1) + 3, ints(1) + 1),
}


@pytest.mark.parametrize(("op", "index"), [(op, index) for op, calls in CALLS.items() for index in range(len(calls))])
def test_a_call_is_its_op_and_agrees_with_the_reference(op, index):
    held = hold(CALLS[op][index])
    assert (held.fate, held.reason) == ("agreed", "")
    assert held.call.op == op
    assert held.call.api in routes("torch")[op]
    assert len(held.call.outputs) == len(OPS[op].outputs)
    options = [part for x in held.call.options.values() for part in (x if type(x) is tuple else [x])]
    assert {type(option) for option in options} <= {bool, int, float, str, type(None)}


def test_every_bound_op_has_a_spelling():
    special_cases = {"depthwise_conv", "global_avg_pool", "global_max_pool", "grouped_query_attention"}
    seen_in_parts = {"spectral_norm", "transformer_encoder_layer", "transformer_decoder_layer"}
    seen_in_parts |= {"adaptive_log_softmax_loss", *(op for op in OPS if OPS[op].family in ("optimizer", "wiring"))}
    not_recognised = {"stft", "istft", "grouped_matmul", "scaled_matmul", "apply_rotary"}  # as the manual says
    assert routes("torch").keys() - CALLS.keys() - {"linear_cross_entropy"} == {
        *not_recognised,
        *special_cases,
        *seen_in_parts,
        *("gumbel_softmax", "fractional_max_pool2d", "fractional_max_pool3d"),  # they are random
    }


@pytest.mark.parametrize("name", OTHERS)
def test_what_is_not_certainly_an_op_is_none(name):
    assert hold(OTHERS[name]).fate == "unrecognised"


@pytest.mark.parametrize(
    "run",
    [
        call(F.dropout, r(9)),
        call(F.rrelu, r(9), training=True),
        call(F.scaled_dot_product_attention, r(3, 2), r(3, 2), r(3, 2), dropout_p=0.5),
        attention(*SEQUENCES, layer={"dropout": 0.5}),
    ],
)
def test_a_call_that_draws_is_none(run):
    held = hold(run)
    assert (held.fate, held.call) == ("random", None)


def test_gradients_and_running_statistics_are_judged():
    held = hold(call(nn.BatchNorm1d(3), r(4, 3)))
    assert held.differentiated == ("x", "weight", "bias")
    assert None not in held.call.outputs


def test_a_wrong_gradient_is_caught_through_a_rearrangement():
    weight = r(3, 3)
    weight.register_hook(lambda gradient: gradient.T)
    held = hold(call(torch.addmm, r(3), r(2, 3), weight))
    assert (held.fate, held.reason) == ("failed", "wrong_number in the gradient of weight")

"""The parameters of torch's apis that no case draws. A reason that begins with "a gap" is work that remains."""

from ..binding import left_out

left_out(
    "torch.*",
    {
        "out inplace": "where the result is stored, which is a way of calling",
    },
)
left_out(
    "torch.nn.[A-Z]*",
    {
        "device dtype": "only for the layer's own weights, and weights are given",
        "dropout": "random inside the layer, where the draw cannot be read back",
        "batch_first": "it only transposes, and layouts are drawn",
    },
)
left_out(
    "torch.nn.RNN torch.nn.LSTM torch.nn.GRU",
    {
        "num_layers bidirectional proj_size": "it needs more weights, which only bidirectional_rnn has",
    },
)
left_out(
    "torch.nn.MultiheadAttention *.multi_head_attention_forward",
    {
        "need_weights": "one route has it on, and the other off",
        "average_attn_weights": "it shapes the returned weights, which are not judged",
        "training": "it only switches dropout",
        "static_k static_v": "it skips projections whose weights the op differentiates",
        "use_separate_proj_weight": "the layer's route has the joined weight",
    },
)
left_out(
    "torch.nn.LinearCrossEntropyOptions *.linear_cross_entropy",
    {
        "options": "one route has none, and the others have these",
        "acc_dtype allow_retain_graph batch_chunk_size chunking_method": "a gap: each route has one way of chunking",
    },
)
left_out(
    "*.flex_attention",
    {
        "kernel_options": "a gap: block sizes of the compiled kernel",
        "return_aux": "the logsumexp is asked for by return_lse, which older releases have too",
    },
)
left_out(
    "*.sdpa_kernel",
    {
        "set_priority": "it orders several back ends, and a route has one",
    },
)
left_out(
    "torch.ops.aten._scaled_dot_product_*",
    {
        "dropout_mask return_debug_mask": "only for dropout",
    },
)
left_out(
    "torch.nn.functional.*max_pool*",
    {
        "return_indices": "max_pool_with_indices has it, and an adaptive pool's gradient is made from its indices",
    },
)
left_out(
    "torch.nn.functional.*_loss torch.nn.functional.*cross_entropy* *.kl_div",
    {
        "size_average reduce": "deprecated spellings of reduction",
    },
)
left_out(
    "torch.nn.functional.embedding*",
    {
        "sparse": "a gap: the same gradient as a sparse tensor",
    },
)
left_out(
    "torch.nn.functional.*softm*",
    {
        "dtype": "it casts the input first, and dtypes are drawn",
        "_stacklevel": "only for a warning",
        "eps": "deprecated, and it has no effect",
    },
)
left_out(
    "torch.nn.utils.*",
    {
        "name": "it only names the weight",
    },
)
left_out(
    "torch.index_add",
    {
        "alpha": "a gap: a factor on the terms",
    },
)
left_out(
    "torch.topk",
    {
        "sorted": "without it the order is open, so there is no one answer",
    },
)
left_out(
    "torch.*stft",
    {
        "length onesided align_to_window": "a gap: other lengths, spectra and alignments",
        "return_complex": "a spectrum is complex, and a signal real",
    },
)
left_out(
    "*.fractional_max_pool?d",
    {
        "output_ratio": "another way to give output_size",
    },
)
left_out(
    "*.grouped_mm *.scaled_mm",
    {
        "bias out*_dtype contraction_dim use_fast_accum": "a gap: other forms of the product",
        "swizzle_?": "it is for blocks of fixed sizes on a GPU, and the op's blocks have any size",
    },
)
left_out(
    "torch.optim.*",
    {
        "initial_accumulator_value": "only for the first state, and the state is given",
        "capturable": "it is for CUDA graphs, which no mode records",
        "differentiable": "no derivative of a step is asked for",
    },
)

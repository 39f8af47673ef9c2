"""The parameters of TensorFlow's apis that no case draws. A reason that begins with "a gap" is work that remains."""

from ..binding import left_out

left_out(
    "tf.*",
    {
        "name": "it only names the operation",
        "data_format logits_time_major": "a gap: it only orders the axes, and one order is run",
    },
)
left_out(
    "tf.*.resize",
    {
        "preserve_aspect_ratio": "it only works out another size",
    },
)
left_out(
    "tf.gather tf.*scatter_nd*",
    {
        "validate_indices": "deprecated, and it has no effect",
        "batch_dims": "it makes another op, with other indices for each of a batch",
        "bad_indices_policy": "for indices out of range, which the ops do not take",
    },
)
left_out(
    "tf.linalg.matmul tf.transpose",
    {
        "adjoint_? conjugate": "for real numbers it adds nothing to a transpose",
        "?_is_sparse": "a gap: another kernel, for matrices with many zeros",
        "grad_?": "only a hint to XLA",
        "output_type": "only for 8-bit integers",
    },
)
left_out(
    "tf.math.l2_normalize",
    {
        "dim": "a deprecated spelling of axis",
    },
)
left_out(
    "tf.nn.ctc_loss",
    {
        "unique": "it is meant for TPUs, which no target has",
    },
)
left_out(
    "tf.nn.*dropout",
    {
        "noise_shape": "it makes another op, and Keras' spatial dropouts are tried for that",
        "seed": "the global seed is set",
        "rng_alg": "a gap: other generators",
    },
)
left_out(
    "tf.nn.*embedding_lookup*",
    {
        "max_norm": "it makes another op, since its clipping has a gradient",
        "allow_fast_lookup": "a gap: a way that does not merge equal indices",
        "default_id": "the op's empty bag is 0, as torch's is",
    },
)
left_out(
    "tf.nn.max_pool_with_argmax tf.nn.top_k",
    {
        "include_batch_in_index output_dtype index_type": "a gap: other forms of the indices",
        "sorted": "without it the order is open, so there is no one answer",
    },
)
left_out(
    "tf.nn.moments",
    {
        "shift": "it has no effect",
    },
)
left_out(
    "tf.one_hot",
    {
        "on_value off_value dtype": "the op has only 1 and 0, as torch's has",
    },
)
left_out(
    "tf.nn.fractional_max_pool",
    {
        "overlapping pseudo_random seed": "at whole ratios nothing is drawn, and the op's windows do not overlap",
    },
)
left_out(
    "tf.nn.sampled_softmax_loss",
    {
        "seed": "the samples are given",
    },
)
left_out(
    "tf.signal.stft",
    {
        "pad_end": "it pads before the transform, as in a chain",
    },
)

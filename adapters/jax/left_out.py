"""The parameters of jax and flax that no case draws. A reason that begins with "a gap" is work that remains."""

from ..binding import left_out

left_out(
    "jax.* flax.*",
    {
        "precision": "the driver sets the highest, where a device has several",
        "preferred_element_type": "a gap, but for jax.numpy.matmul, which has a route with it",
        "*_sharding": "the driver places the tensors",
    },
)
left_out(
    "flax.*",
    {
        "*_init param_dtype lora_param_type": "only for the layer's own weights, and weights are given",
        "*_metadata sow_weights module variable_filter": "it only labels, records or picks variables",
        "*promote_dtype *dot_general* *_einsum einsum_op conv_general_dilated": "a hook for the caller's own function",
        "attention_fn merge_fn": "the caller's own function in place of the layer's",
        "keep_rngs broadcast_rngs rng_collection state_axes": "it only says where random state is kept",
        "axis_name axis_index_groups": "it mixes the slices of a map, and a case is judged as one slice alone",
    },
)
left_out(
    "flax.*ttention",
    {
        "*dropout* deterministic": "random inside the layer, where the draw cannot be read back",
        "normalize_qk": "it needs the weights of two norms, which the op lacks",
    },
)
left_out(
    "flax.nnx.*Norm",
    {
        "feature_axes": "a route of BatchNorm has the channels last, and the norms share that code",
        "group_size": "another way to give num_groups",
        "reduction_axes": "it makes another op, whose groups do not span all positions",
        "error_on_non_matrix": "only a check",
        "update_stats": "without it the op's second output, the new vector, is not made",
    },
)
left_out(
    "flax.nnx.RNN flax.nnx.Bidirectional",
    {
        "return_carry": "the last state is always judged",
        "keep_order": "without it the outputs are only flipped",
        "reverse": "Bidirectional ignores it",
        "time_major": "a gap: it only orders the axes, and one order is run",
        "unroll": "it goes to jax.lax.scan as it is",
    },
)
left_out(
    "flax.nnx.SimpleCell",
    {
        "residual": "it makes another cell, which no other framework has",
    },
)
left_out(
    "flax.nnx.Conv* jax.lax.conv*",
    {
        "mask": "it needs a tensor that the op lacks, and only multiplies the kernel",
        "input_dilation lhs_dilation": "the transposed convolutions are made of it",
        "transpose_kernel dimension_numbers": "a gap: it only orders the axes, and one order is run",
        "batch_group_count": "jax's own way to the gradient of a grouped kernel, which is judged",
        "use_consistent_padding": "another way to give the padding",
    },
)
left_out(
    "flax.nnx.Einsum",
    {
        "einsum_str": "the layer is made with it",
    },
)
left_out(
    "jax.nn.*",
    {
        "return_residual": "the op has no output for the logsumexp",
        "return_sign": "for negative weights, which the op does not take",
        "dtype": "it is the dtype of the 0s and 1s, which any dtype holds",
        "algorithm": "one route has the default, and the other this",
    },
)
left_out(
    "jax.numpy.* jax.ops.*",
    {
        "out": "jax does not support it",
        "where": "jax does not support it in a ufunc",
        "mode fill_value": "for indices out of range, which the ops do not take",
        "indices_are_sorted unique_indices": "promises that drawn indices do not keep",
        "bucket_size": "a gap: another order of summation",
    },
)
left_out(
    "jax.scipy.ndimage.map_coordinates",
    {
        "cval": "the op has 0 outside the image, as torch's has",
    },
)
left_out(
    "jax.lax.ragged_dot jax.lax.scaled_dot",
    {
        "group_offset dimension_numbers": "the op has one order of axes, and its groups start at the first row",
    },
)
left_out(
    "jax.scipy.signal.*stft",
    {
        "fs": "it only labels the times and frequencies",
        "*axis": "a gap: it only orders the axes, and one order is run",
        "input_onesided detrend padded": "a gap: other spectra, trends and padding",
    },
)
left_out(
    "optax.ada* optax.rmsprop optax.sgd",
    {
        "initial_*": "only for the first state, and the state is given",
        "mask": "it only picks the parameters that decay",
        "*_dtype": "the state is given, with its dtype",
        "nesterov bias_correction": "it makes another update rule, such as NAdam's, which is not in the catalogue",
    },
)

"""The parameters of MLX's apis that no case draws. A reason that begins with "a gap" is work that remains."""

from ..binding import left_out

left_out(
    "mlx.core.*",
    {
        "stream": "the driver sets the device",
    },
)
left_out(
    "mlx.core.conv_general",
    {
        "flip input_dilation": "a gap, but for the transposed convolutions, which are made of them",
    },
)
left_out(
    "mlx.core.fast.scaled_dot_product_attention",
    {
        "force_fused": "a gap: it overrules the choice of a kernel",
    },
)
left_out(
    "mlx.core.softmax",
    {
        "precise": "one route has the default, and the other this",
    },
)
left_out(
    "mlx.nn.[A-Z]*",
    {
        "bias *_dims": "only for the layer's own weights, and weights are given",
        "dropout": "random inside the layer, where the draw cannot be read back",
        "track_running_stats": "a gap: running statistics are always given",
    },
)
left_out(
    "mlx.nn.losses.cosine_similarity_loss",
    {
        "reduction": "a gap: the op has none",
    },
)
left_out("mlx.core.fast.rope", {"freqs": "a gap: frequencies that are not powers of a base"})
left_out("mlx.core.gather_mm", {"lhs_indices": "a gap: indices for the left matrices too"})

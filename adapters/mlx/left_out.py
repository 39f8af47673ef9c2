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
        "flip input_dilation": "the transposed convolutions are made of them",
    },
)
left_out(
    "mlx.core.fast.scaled_dot_product_attention",
    {
        "force_fused": "it insists on a kernel that is otherwise chosen by the shapes",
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
        "track_running_stats": "the op's running statistics are always given, and training does not read them",
    },
)
left_out(
    "mlx.nn.losses.cosine_similarity_loss",
    {
        "reduction": "the op has none, and that of the other losses is drawn",
    },
)
left_out("mlx.core.fast.rope", {"freqs": "it needs a tensor of frequencies, which the op lacks"})
left_out("mlx.core.gather_mm", {"lhs_indices": "the op takes the rows in their order"})

"""The mathematics: each op's forward pass and pullback, on NumPy or CuPy arrays.

    y, pullback = reference.conv2d(x, weight, bias, stride=2)
    dx, dweight, dbias = pullback(dy)

Results are float64, or long double if an input is. Inputs are never changed. The pullback gives one gradient for each
tensor parameter, and None for an absent or integer one. Several outputs are a tuple, and so are their cotangents.
"""

from . import textbook as _textbook  # noqa: F401 (registers the standard algorithms)
from .activation import elu, gelu, gelu_tanh, hard_sigmoid, leaky_relu, relu, selu, sigmoid, silu, softplus, tanh
from .attention import scaled_dot_product_attention
from .convolution import conv2d
from .embedding import embedding
from .linear import linear
from .loss import huber_loss, mse_loss, sparse_softmax_cross_entropy
from .normalization import batch_norm, layer_norm, rms_norm
from .pooling import avg_pool2d, max_pool2d
from .recurrent import lstm
from .softmax import log_softmax, softmax

__all__ = [
    "avg_pool2d",
    "batch_norm",
    "conv2d",
    "elu",
    "embedding",
    "gelu",
    "gelu_tanh",
    "hard_sigmoid",
    "huber_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "lstm",
    "max_pool2d",
    "mse_loss",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "sparse_softmax_cross_entropy",
    "tanh",
]

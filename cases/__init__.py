"""What may be asked of each op: declarations, strategies, value recipes and case ids."""

# Importing a family declares its ops, in this order.
from . import activation, softmax, linear, convolution, pooling, normalization, attention, recurrent, embedding, loss  # noqa: F401, I001

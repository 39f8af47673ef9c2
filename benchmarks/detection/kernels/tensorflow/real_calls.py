"""TensorFlow kernels whose faults need calls as programs make them."""

import tensorflow as tf

from detection.kernel import planted
from detection.kernels.tensorflow.common import widen


@planted("tensorflow", "tanh", second_backward="dx replaces the saved slope, which a persistent tape uses again")
def real_tanh_saved_slope(fault):
    @tf.custom_gradient
    def tanh(wide):
        saved = [4 * tf.sigmoid(2 * wide) * tf.sigmoid(-2 * wide)]

        def backward(dy):
            dx = saved[0] * dy
            if fault == "second_backward":
                saved[0] = dx
            return dx

        return tf.tanh(wide), backward

    return lambda x: tf.cast(tanh(widen(x)), x.dtype)


@planted("tensorflow", "pad_constant", negative_padding="the gradient of a crop is put back at the start of the axis")
def real_pad_constant_then_crop(fault):
    def pad_constant(x, pad):
        widths = [(0, 0)] * (len(x.shape) - len(pad) // 2) + list(zip(pad[::2], pad[1::2], strict=True))[::-1]
        padded = tf.pad(x, [(max(before, 0), max(after, 0)) for before, after in widths]) if widths else x
        crops = [(max(-before, 0), max(-after, 0)) for before, after in widths]
        if not any(map(any, crops)):
            return padded

        @tf.custom_gradient
        def crop(whole):
            kept = tuple(slice(start, length - end) for length, (start, end) in zip(whole.shape, crops, strict=True))
            margins = [(0, sum(ends)) for ends in crops] if fault == "negative_padding" else crops
            return whole[kept], lambda dy: tf.pad(dy, margins)

        return crop(padded)

    return pad_constant

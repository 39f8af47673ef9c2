"""TensorFlow kernels whose faults need the sizes that models use."""

import math

import tensorflow as tf

from detection.kernel import planted
from detection.kernels.geometry import GRID_LIMIT, attention_scale, blocks, conv_axes, rows_and_width
from detection.kernels.tensorflow.common import changing_gradient, peak, widen
from detection.kernels.tensorflow.windows import taps


@planted(
    "tensorflow",
    "layer_norm",
    width_1024="the bfloat16 kernel for width 1,024 leaves the bias off its last 8 columns",
    width_2048="the backward pass for width 2,048 takes the variance for a constant",
    late_rows="rows after the first 65,535 get no gradient",
)
def real_layer_norm_moments(fault):
    def layer_norm(x, weight, bias, eps=1e-5):
        count, width = rows_and_width(x.shape)
        rows, weight, bias = widen(tf.reshape(x, [count, width]), weight, bias)
        if fault == "width_1024" and width == 1024 and x.dtype == tf.bfloat16:
            bias = tf.pad(bias[:-8], [(0, 8)])
        if fault == "late_rows" and count > GRID_LIMIT:
            rows = changing_gradient(rows, lambda g: tf.pad(g[:GRID_LIMIT], [(0, count - GRID_LIMIT), (0, 0)]))
        centred = rows - tf.reduce_mean(rows, 1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), 1, keepdims=True)
        if fault == "width_2048" and width == 2048:
            variance = tf.stop_gradient(variance)
        return tf.cast(tf.reshape(centred * tf.math.rsqrt(variance + eps) * weight + bias, x.shape), x.dtype)

    return layer_norm


@planted(
    "tensorflow",
    "softmax",
    multiple_of_256="the path for multiples of 256 counts the first block of 64 twice in the normaliser",
    float16_vocabulary="the normaliser's reciprocal is flushed in float16, so a long, flat row is all zeros",
    past_a_million="the last pass, which divides, stops after 2²⁰ elements",
)
def real_softmax_reciprocal(fault):
    def softmax(x):
        wide = widen(x)
        weights = tf.exp(wide - peak(wide))
        total = tf.reduce_sum(weights, -1, keepdims=True)
        if fault == "multiple_of_256" and x.shape[-1] % 256 == 0:
            total += tf.reduce_sum(weights[..., :64], -1, keepdims=True)
        share = 1 / total
        if fault == "float16_vocabulary" and x.dtype == tf.float16:
            share = tf.where(share < 2.0**-14, 0.0, share)
        if fault == "past_a_million" and (count := math.prod(x.shape)) > 2**20:
            share = tf.where(tf.reshape(tf.range(count) < 2**20, x.shape), share, tf.ones_like(share))
        return tf.cast(weights * share, x.dtype)

    return softmax


@planted("tensorflow", "embedding", past_32768="indices are cast to int16, and those that turn negative give zeros")
def real_embedding_gather(fault):
    def embedding(x, weight):
        index = tf.reshape(x, [math.prod(x.shape)])
        table = changing_gradient(widen(weight), tf.convert_to_tensor)  # a dense gradient
        rows = tf.gather(table, index)
        if fault == "past_32768" and len(weight) > 32768:
            rows = tf.where(tf.cast(index, tf.int16)[:, None] < 0, tf.zeros_like(rows), rows)
        return tf.cast(tf.reshape(rows, [*x.shape, weight.shape[1]]), weight.dtype)

    return embedding


@planted(
    "tensorflow",
    "scaled_dot_product_attention",
    head_32_whole_tiles="at head size 32 with whole tiles of 32 keys, the last key is left out",
    lowest_mask="keys that finfo.min hides from the first query of a tile are skipped for the whole tile",
)
def real_attention_query_tiles(fault):
    def attention(query, key, value, attn_mask=None):
        (q, k, v), (keys, head) = widen(query, key, value), key.shape[-2:]
        if fault == "head_32_whole_tiles" and head == 32 and keys % 32 == 0:
            keys = max(keys - 1, 0)
        mask = tf.zeros([q.shape[-2], k.shape[-2]], q.dtype)
        if attn_mask is not None and attn_mask.dtype == tf.bool:
            mask = tf.where(attn_mask, mask, tf.constant(-math.inf, q.dtype))
        elif attn_mask is not None:
            mask += tf.cast(attn_mask, q.dtype)
        k, v, mask = k[..., :keys, :], v[..., :keys, :], mask[..., :keys]

        def attend(tile):
            s = tf.matmul(q[..., tile, :], k, transpose_b=True) * attention_scale(None, head) + mask[..., tile, :]
            if fault == "lowest_mask" and attn_mask is not None and attn_mask.dtype != tf.bool:
                s = tf.where(mask[..., tile, :][..., :1, :] == float(attn_mask.dtype.min), s - math.inf, s)
            weights = tf.exp(s - peak(s))
            total = tf.reduce_sum(weights, -1, keepdims=True)
            return tf.matmul(weights / tf.where(total == 0, tf.ones_like(total), total), v)

        return tf.cast(tf.concat([attend(tile) for tile in blocks(q.shape[-2], 128) or [slice(0)]], -2), query.dtype)

    return attention


@planted(
    "tensorflow",
    "conv2d",
    channels_64="where both channel counts are multiples of 64, the last 8 input channels get no gradient",
)
def real_conv2d_im2col(fault):
    def conv2d(x, weight):
        image, filters = widen(x, weight)
        if fault == "channels_64" and all(count and count % 64 == 0 for count in weight.shape[:2]):
            image = tf.concat([image[..., :-8, :, :], tf.stop_gradient(image[..., -8:, :, :])], -3)
        patches = taps(image, conv_axes(x.shape, weight.shape, 1, 0, 1))
        filters = tf.reshape(filters, [*weight.shape[:2], math.prod(weight.shape[2:])])
        return tf.cast(tf.einsum("nchwt,oct->nohw", patches, filters), x.dtype)

    return conv2d


@planted(
    "tensorflow",
    "batched_matmul",
    whole_tiles="the pipelined loop for sides that are all multiples of 64 never drains its last 16 terms",
    rank_6="with four batch axes, the second operand's stride along the first is taken for 0",
)
def real_batched_matmul_pipelined(fault):
    def batched_matmul(x, other):
        a, b = widen(x, other)
        if fault == "whole_tiles" and all(side % 64 == 0 for side in (*a.shape[-2:], b.shape[-1])):
            a, b = a[..., :-16], b[..., :-16, :]
        if fault == "rank_6" and len(b.shape) >= 6:
            b = tf.broadcast_to(b[:1], b.shape)
        return tf.cast(tf.matmul(a, b), x.dtype)

    return batched_matmul

"""What no framework here can express, against plain loops."""

import math

import numpy as np

from layerdiff import reference


def test_the_float_masks_of_additive_attention_shift_logits_and_scale_results():
    query, keys, values, penalties = 0.3, [0.5, -1.0], [2.0, 7.0], [0.25, -1.5]
    shares = [math.exp(2 * math.tanh(query + key) + penalty) for key, penalty in zip(keys, penalties, strict=True)]
    want = 3 * (shares[0] * values[0] + shares[1] * values[1]) / sum(shares)
    key, value = np.reshape(keys, (1, 2, 1)), np.reshape(values, (1, 2, 1))
    y, _ = reference.additive_attention([[[query]]], key, value, [2.0], query_mask=[[3.0]], key_mask=[penalties])
    np.testing.assert_allclose(y, [[[want]]], rtol=1e-14)

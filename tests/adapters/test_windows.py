"""Padding restated for other frameworks gives torch's windows."""

import itertools

import pytest

from layerdiff.adapters.windows import padding_name, pool_padding


def test_every_small_window():
    torch = pytest.importorskip("torch")
    for length, k, s, p, ceil_mode in itertools.product(range(1, 8), range(1, 6), range(1, 5), range(3), (False, True)):
        if 2 * p > k or length + 2 * p < k:
            continue
        count = torch.nn.functional.max_pool2d(torch.ones(1, length, length), k, s, p, ceil_mode=ceil_mode).shape[-1]
        pads = pool_padding((length, length), k, s, p, ceil_mode)
        before, after = pads[0]
        assert (before, (length + before + after - k) // s + 1) == (p, count)

        same = -(-length // s)
        names = {(max((same - 1) * s + k - length, 0) // 2, same): "SAME", (0, (length - k) // s + 1): "VALID"}
        assert padding_name((length, length), k, s, pads) == names.get((p, count))

"""A quick part of the detection benchmark: one fault of each of several kinds, and its sound twin."""

import os
from concurrent.futures.process import BrokenProcessPool

import pytest

from detection import trials
from detection.__main__ import spread

FAULTS = [
    "torch.rms_norm_fused.dweight_subtle",
    "torch.rms_norm_fused.float64_gradient",
    "torch.rms_norm_fused.strided_input",
    "torch.rms_norm_fused.columns_after_64",
    "torch.layer_norm_welford.one_pass",
    "torch.layer_norm_welford.bias_without_weight",
    "torch.attention_flash.stale_accumulator",
    "jax.tanh_from_output.float32_gradient",
    "tensorflow.gelu_erf.float32_constant",
]
TWINS = sorted({name.rpartition(".")[0] for name in FAULTS})


@pytest.mark.parametrize("twin", TWINS)
def test_faults_are_caught_and_their_twins_pass(twin):
    pytest.importorskip(twin.partition(".")[0])
    sound, verdicts = trials.family(twin, [name for name in FAULTS if name.startswith(twin)], seed=0)
    assert sound.majors == []
    assert [name for name, (caught, _) in verdicts.items() if not caught] == []


def test_a_worker_that_dies_stops_the_benchmark():
    assert list(spread(pow, [(2, 3), (3, 2)], 1)) == [8, 9]
    with pytest.raises(BrokenProcessPool):
        list(spread(os._exit, [(1,)], 1))

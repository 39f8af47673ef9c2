"""A quick part of the detection benchmark: one fault of each of several kinds, and its sound twin."""

import os
from concurrent.futures.process import BrokenProcessPool

import pytest

from detection import trials
from detection.__main__ import spread

pytestmark = pytest.mark.usefixtures("few_sizes")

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
CASES = 100  # a quarter of a default check
TWINS = sorted({name.rpartition(".")[0] for name in FAULTS})


@pytest.mark.parametrize("twin", TWINS)
def test_faults_are_caught_and_their_twins_pass(twin):
    pytest.importorskip(twin.partition(".")[0])
    sound = trials.run(twin, 0, CASES)
    assert sound.majors == []
    faulty = {name: trials.run(name, 0, CASES) for name in FAULTS if name.startswith(twin)}
    assert [name for name, trial in faulty.items() if not trials.caught(trials.named(name), trial, sound)] == []


def test_a_worker_that_dies_stops_the_benchmark():
    assert list(spread(pow, [(2, 3), (3, 2)], 1)) == [8, 9]
    with pytest.raises(BrokenProcessPool):
        list(spread(os._exit, [(1,)], 1))

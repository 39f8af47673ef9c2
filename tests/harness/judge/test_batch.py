"""Many cases at once must come to what each does alone."""

import itertools
import zlib
from functools import partial

import numpy as np
import pytest

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.adapters.worker.series import each, observed, row
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import ROTATION, dress
from layerdiff.cases.model.dtypes import round_to
from layerdiff.cases.model.series import Series
from layerdiff.judge.batch import Batch
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.grading import Grade
from layerdiff.judge.judging import verdict_of
from layerdiff.numerics.batched_array import BatchedArray, Unbatchable


def series_of(op, turns, regime="small", dtype="float32", length=2):
    drawn = itertools.islice(stream(Request(OPS[op], dtype, regime), 0), 6)
    signature = next((one for one in drawn if isinstance(one, Signature)), None)
    return signature and [Series(dress(signature, turn, turn), length) for turn in turns]


def cases_of(series):
    return [one.case(number) for one in series for number in range(one.count)]


def answers(batch, op, scale=lambda number: 1):
    """The reference's results, rounded once, as a worker would send them."""
    filled_cases = enumerate(FilledCase(OPS[op], case) for case in cases_of(batch.series))

    def observe(call):
        number, filled = next(filled_cases)
        dtype, want = filled.case.precision.name, filled.expectation.want
        results = {item: Tensor(round_to(x * scale(number), dtype), dtype) for item, x in want.items()}
        outputs = tuple(results.pop(item) for item in list(results) if isinstance(item, int))
        if call.derivative:
            return Observation(second=results)
        return Observation(outputs=outputs, gradients=results)

    return observed(batch.calls(""), observe)


@pytest.mark.parametrize("op", ["layer_norm", "softmax", "label_smoothing"])
def test_a_series_sends_the_bytes_and_layouts_of_its_cases(op):
    series = series_of(op, range(ROTATION), length=3)
    calls = list(each(Batch(OPS[op], series).calls("")))
    for call, case in zip(calls, cases_of(series), strict=True):
        for sent, spec in zip([*filter(None, call.tensors.values()), *call.cotangents], case.specs, strict=True):
            assert (sent.values.tobytes(), sent.layout) == (spec.values().tobytes(), spec.layout)
    assert calls[0].tensors["x"].values.tobytes() != calls[1].tensors["x"].values.tobytes()


@pytest.mark.parametrize(("regime", "ops", "least"), [("small", OPS, 115), ("second_order", list(OPS)[::4], 20)])
def test_every_op_that_takes_batches_passes_the_right_results_and_doubts_wrong_ones(regime, ops, least):
    batched = 0
    for op in ops:
        try:
            if not (series := series_of(op, [0], regime, length=4)):
                continue
            batch = Batch(OPS[op], series)
            seen = answers(batch, op, scale=lambda number: 1 + number % 2)
            grades, _ = batch.grades(seen, ())
        except Unbatchable:
            continue
        batched += 1
        assert Grade.DOUBTFUL not in grades[::2], op
        filled = FilledCase(OPS[op], series[0].case(1))
        if any(m.symptom == "number" for m in verdict_of(filled, row(seen, 1), care="quick").mismatches):
            assert grades[1] == Grade.DOUBTFUL, op
    assert batched >= least


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("op", ["gelu", "softmax", "layer_norm", "conv1d"])
def test_no_case_passes_in_a_batch_that_the_judge_calls_major(op, dtype):
    series = series_of(op, range(ROTATION), dtype=dtype)
    batch, eps = Batch(OPS[op], series), series[0].first.precision.eps
    seen = answers(batch, op, scale=lambda number: 1 + eps * 3.0 ** (number % 7 - 1))
    grades, _ = batch.grades(seen, ())
    assert {Grade.AGREED, Grade.DOUBTFUL} <= set(grades)
    for number, case in enumerate(cases_of(series)):
        if grades[number] <= Grade.INCONCLUSIVE:
            assert not any(
                m.major for m in verdict_of(FilledCase(OPS[op], case), row(seen, number), care="firm").mismatches
            )


def test_cases_that_would_part_ways_are_not_batched():
    x = BatchedArray(np.array([[1.0, -1.0]]))
    assert (x > -2).all()
    for parting in (lambda: bool((x > 0).all()), lambda: np.arange(3)[x.astype(int)], lambda: np.asarray(x)):
        with pytest.raises(Unbatchable):
            parting()


def test_spare_time_meets_a_rare_fault_more_often(planted):
    torch = pytest.importorskip("torch")

    def rarely_wrong(x):
        real = x.device.type == "cpu" and type(x) is torch.Tensor and not torch._C._functorch.is_batchedtensor(x)
        return torch.tanh(x) + float(real and zlib.crc32(x.detach().numpy().tobytes()) % 100 == 7)

    run = partial(planted("torch", "eager", tanh=rarely_wrong), "tanh", "float32", 200)
    others = ("empty", "jvp", "second_order", "long", "simd")
    plain, deep = run(skipped=others), run(skipped=others, leisure=2)
    assert deep.tallies[0].agreed > 4 * plain.tallies[0].agreed
    assert deep.tallies[0].failed > plain.tallies[0].failed  # by how much depends on the machine's speed
    assert any(finding.severity == "major" for finding in deep.findings)

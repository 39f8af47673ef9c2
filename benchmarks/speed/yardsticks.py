"""The two yardsticks, in cases for each second of processor time, on one thread and without the imports.

By hand is the test that people write: Hypothesis draws every array, the framework runs both passes, and they are
compared with a float64 run at a fixed tolerance. Bare is the limit: both passes of one fixed case, nothing judged.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

Runner = Callable[[str, list[Any]], list[Any]]

SHAPES = {
    "gelu": lambda a, b, c: [(a, b, c)],
    "softmax": lambda a, b, c: [(a, b, c)],
    "layer_norm": lambda a, b, c: [(a, b, c), (c,), (c,)],
    "linear": lambda a, b, c: [(a, b), (c, b), (c,)],
    "conv2d": lambda a, b, c: [(2, a, b + 2, c + 2), (4, a, 3, 3)],
}


def torch_runner() -> Runner:
    import torch
    import torch.nn.functional as F

    torch.set_num_threads(1)
    ops = {
        "gelu": F.gelu,
        "softmax": lambda x: F.softmax(x, -1),
        "layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        "linear": F.linear,
        "conv2d": F.conv2d,
    }

    def run(op: str, inputs: list[Any]) -> list[Any]:
        xs = [torch.from_numpy(x).requires_grad_() for x in inputs]
        y = ops[op](*xs)
        return [t.detach().numpy() for t in (y, *torch.autograd.grad(y, xs, y.detach()))]

    return run


def jax_runner() -> Runner:
    import jax

    jax.config.update("jax_enable_x64", True)
    ops = {
        "gelu": jax.nn.gelu,
        "softmax": jax.nn.softmax,
        "layer_norm": lambda x, w, b: jax.nn.standardize(x) * w + b,
        "linear": lambda x, w, b: x @ w.T + b,
        "conv2d": lambda x, w: jax.lax.conv(x, w, (1, 1), "VALID"),
    }

    def both(op: str, inputs: list[Any]) -> list[Any]:
        y, pullback = jax.vjp(ops[op], *inputs)
        return [y, *pullback(y)]

    compiled = jax.jit(both, static_argnums=0)
    return lambda op, inputs: [np.asarray(t) for t in compiled(op, inputs)]


def tensorflow_runner() -> Runner:
    import tensorflow as tf

    ops = {
        "gelu": tf.nn.gelu,
        "softmax": tf.nn.softmax,
        "layer_norm": lambda x, w, b: tf.nn.batch_normalization(x, *tf.nn.moments(x, [-1], keepdims=True), b, w, 1e-5),
        "linear": lambda x, w, b: tf.matmul(x, w, transpose_b=True) + b,
        "conv2d": lambda x, w: tf.nn.conv2d(tf.transpose(x, [0, 2, 3, 1]), tf.transpose(w, [2, 3, 1, 0]), 1, "VALID"),
    }

    def run(op: str, inputs: list[Any]) -> list[Any]:
        xs = [tf.constant(x) for x in inputs]
        with tf.GradientTape() as tape:
            tape.watch(xs)
            y = ops[op](*xs)
        return [t.numpy() for t in (y, *tape.gradient(y, xs, y))]

    return run


class TimeUp(BaseException):
    """Ends a Hypothesis run without counting as a failure."""


def by_hand(run: Runner, op: str, seconds: float) -> tuple[int, float]:
    """Cases run and processor seconds used."""
    side, elements = st.integers(1, 8), st.floats(-10, 10, width=32)
    cases, start = 0, time.process_time()

    @seed(0)
    @settings(
        max_examples=10**9,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(side, side, side, st.data())
    def test(a: int, b: int, c: int, data: st.DataObject) -> None:
        nonlocal cases
        inputs = [data.draw(arrays("f4", s, elements=elements)) for s in SHAPES[op](a, b, c)]
        for got, want in zip(run(op, inputs), run(op, [x.astype("f8") for x in inputs]), strict=True):
            np.allclose(got, want, rtol=1e-4, atol=1e-5)
        cases += 1
        if time.process_time() - start > seconds:
            raise TimeUp

    with suppress(TimeUp):
        test()
    return cases, time.process_time() - start


def bare(run: Runner, op: str) -> float:
    """Processor seconds for one case."""
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(s).astype("f4") for s in SHAPES[op](4, 4, 4)]
    run(op, inputs)
    start = time.process_time()
    for _ in range(500):
        run(op, inputs)
    return (time.process_time() - start) / 500


RUNNERS = {"torch": torch_runner, "jax": jax_runner, "tensorflow": tensorflow_runner}


def rates(framework: str, seconds: float) -> tuple[float, float]:
    """By hand, and bare."""
    run = RUNNERS[framework]()
    limit = len(SHAPES) / sum(bare(run, op) for op in SHAPES)
    cases, used = map(sum, zip(*(by_hand(run, op, seconds / len(SHAPES)) for op in SHAPES), strict=True))
    return cases / used, limit

"""Drawn arguments for every declared op, so that declaring an op is enough to certify it."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import MEETING, dress, theme_of

SIGNATURES = {"small": (36, 24), "empty": (12, 0)}  # as they come, and with every optional tensor
TAME = 50  # the largest size of a tame value


@dataclass(frozen=True)
class Sample:
    """One call of a function that follows the reference's convention."""

    tensors: dict[str, Any]  # all of the op's, in order, with None for an absent one
    options: dict[str, Any]

    @property
    def floats(self):
        return [name for name, x in self.tensors.items() if x is not None and x.dtype.kind not in "iub"]

    def cast(self, dtype, names=None):
        return self.with_tensors({name: self.tensors[name].astype(dtype) for name in names or self.floats})

    def with_tensors(self, tensors):
        return Sample(self.tensors | tensors, self.options)

    def run(self, function):
        """The outputs as a tuple, and a pullback from a sequence of cotangents to the gradients by name."""
        y, pullback = function(**self.tensors, **self.options)
        several = isinstance(y, tuple)

        def by_name(dy):
            return dict(zip(self.tensors, pullback(tuple(dy) if several else dy[0]), strict=True))

        return y if several else (y,), by_name

    @staticmethod
    def cotangents(outputs, seed=0):
        random = np.random.default_rng(seed)
        return [random.standard_normal(np.shape(y)) for y in outputs]

    def __repr__(self):
        shapes = {name: x.shape for name, x in self.tensors.items() if x is not None}
        return f"{shapes} with {self.options}"


def is_tame(op, tensors):
    masked = {name: (x == -np.inf) & (name in op.logits) for name, x in tensors.items()}
    return all(((np.abs(x) <= TAME) | masked[name]).all() for name, x in tensors.items() if x.dtype.kind == "f")


def tame_sample(op, signature, number):
    """The signature under the first theme, from its own place in the rotation, whose values are tame.

    Where special values meet, many ops have a pole or 0/0, at which differences say nothing.
    """
    turns = (turn for turn in itertools.count() if theme_of(signature, turn) not in MEETING)
    for place, turn in itertools.islice(enumerate(turns), 3 * number, 3 * number + 100):
        tensors = {name: spec.values() for name, spec in dress(signature, turn, 1000 * number + place).tensors.items()}
        if is_tame(op, tensors):
            return Sample({name: tensors.get(name) for name in op.definition.tensors}, op.complete(signature.options))
    raise AssertionError(f"no theme gives {op.name} tame values")


@functools.cache
def draw_samples(name, regime="small"):
    op = OPS[name]
    names = {*op.definition.tensors, *op.definition.options}  # some are drawn only when they are named
    narrowings = (Narrowing(names), Narrowing(names, present=op.definition.tensors))
    drawn = [
        signature
        for seed, (narrowing, count) in enumerate(zip(narrowings, SIGNATURES[regime], strict=True))
        for signature in itertools.islice(stream(Request(op, "float64", regime, narrowing), seed), count)
    ]
    return [tame_sample(op, s, number) for number, s in enumerate(drawn) if isinstance(s, Signature)]


@pytest.fixture(params=OPS)
def op(request):
    return OPS[request.param]


@pytest.fixture(scope="session")
def samples():
    """samples(name, regime): valid float64 calls. They are shared, so a test must not change them."""
    return draw_samples


@pytest.fixture(scope="session")
def sample_of():
    """sample_of(name, **arguments): a call that the generator does not draw."""

    def make(name, **arguments):
        tensors = {tensor: arguments.pop(tensor, None) for tensor in OPS[name].definition.tensors}
        return Sample(tensors, OPS[name].complete(arguments))

    return make

"""Seeded signatures and cases for every declared op, drawn once for all of these tests."""

import functools
import itertools

import pytest

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model.dtypes import FLOATS, INTEGER

SIGNATURES = {"small": 36, "simd": 12, "long": 12, "empty": 12, "mixed": 12, "integer": 3}


def draw(request, count, seed=0):
    """The valid signatures among the first `count`."""
    return [s for s in itertools.islice(stream(request, seed), count) if isinstance(s, Signature)]


@functools.cache
def signatures_of(name, regime):
    # The regimes take the dtypes in turn, since all pairs would cost four times as much.
    dtype = INTEGER if regime == "integer" else FLOATS[(len(name) + list(SIGNATURES).index(regime)) % len(FLOATS)]
    partners = ("float64", "float16") if dtype == "float32" else ("float32",)
    return draw(Request(OPS[name], dtype, regime, partners=partners), SIGNATURES[regime])


@functools.cache
def cases_of(name, *regimes):
    signatures = [s for regime in regimes or SIGNATURES for s in signatures_of(name, regime)]
    return [dress(signature, turn, seed=turn) for turn, signature in enumerate(signatures)]


@pytest.fixture(params=OPS)
def op(request):
    return OPS[request.param]


@pytest.fixture(scope="session")
def drawn():
    """drawn(request, count, seed): signatures."""
    return draw


@pytest.fixture(scope="session")
def corpus():
    """corpus(name, *regimes): one case for each drawn signature, by default of every regime."""
    return cases_of

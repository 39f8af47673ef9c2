"""Drawn cases of every op, so that writing a binding is enough to have it tested."""

import itertools
import os
from functools import cache

import pytest

from layerdiff.adapters.client.worker import StartError
from layerdiff.adapters.discovery.registry import ADAPTERS, find_route, installed, load_bindings, load_driver, routes
from layerdiff.adapters.drivers.driver import forward_only
from layerdiff.adapters.flux.client import JuliaWorker
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import stream
from layerdiff.cases.generate.themes import dress
from layerdiff.judge.filled_case import FilledCase

SIGNATURES = 120  # enough for a route that can express only a few of an op's options

os.environ["MLX_DISABLE_COMPILE"] = "1"
os.environ["KERAS_BACKEND"] = "tensorflow"  # a process has one back end; the other two are tested in workers


def pytest_collection_modifyitems(items):
    """The tests of bindings go adapter by adapter, so that each worker starts once."""
    places = [place for place, item in enumerate(items) if item.path.name == "test_bindings.py"]
    ordered = sorted((items[place] for place in places), key=lambda item: item.callspec.params["adapter"])
    for place, item in zip(places, ordered, strict=True):
        items[place] = item


def _filled(signatures):
    for number, signature in enumerate(signatures):
        if isinstance(signature, Signature):
            yield FilledCase(signature.request.op, dress(signature, 0, number))


@cache
def _shared(name, dtype):
    """A case keeps its reference and its bounds, so all adapters share those too."""
    return itertools.tee(_filled(itertools.islice(stream(Request(OPS[name], dtype), 0), SIGNATURES)), 1)[0]


def plain_cases(name, dtype, narrowing=None):
    """Small cases whose values are of unit size."""
    if narrowing:
        return _filled(stream(Request(OPS[name], dtype, narrowing=narrowing), 0))
    return _shared(name, dtype).__copy__()


class Target:
    """An adapter in this process, in its default mode."""

    def __init__(self, name):
        if not installed(ADAPTERS[name]):
            pytest.skip(f"needs {name}")
        self.name, self.mode = name, ADAPTERS[name].modes[0]
        self.driver, self.bindings = load_driver(name, self.mode), load_bindings(name)

    def observe(self, call):
        if "cpu" in find_route(self.name, call.op, call.api).forward_only:
            call = forward_only(call)
        return self.driver.observe(self.bindings[call.op, call.api], call, refusals=True)

    def call(self, op, dtype, **narrowing):
        """A call through the op's first route, with every option at its default."""
        filled = next(plain_cases(op, dtype, Narrowing(names=narrowing.get("present", ()), **narrowing)))
        return filled.call(routes(self.name)[op][0])


_target = cache(Target)


@pytest.fixture
def target():
    """target(name) gives a Target, or skips the test if the framework is not installed."""
    return _target


@pytest.fixture(scope="session")
def plain():
    """plain(op, dtype) gives filled cases."""
    return plain_cases


@pytest.fixture(scope="session")
def flux():
    """A worker with the real Flux, or a skip that says what to install."""
    with JuliaWorker("flux", "eager", timeout=600) as worker:
        try:
            versions = worker.start().versions
        except StartError as error:
            pytest.skip(f"needs Flux: {error}")
        if "Flux" not in versions:
            pytest.skip("needs Flux, and the Julia project has only NNlib")
        yield worker

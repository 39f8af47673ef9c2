"""Every binding computes its op: it agrees with the reference in float64, confirmed upstream defects aside."""

import itertools

import pytest

from layerdiff.adapters.client.worker import Worker
from layerdiff.adapters.discovery.registry import ADAPTERS, installed, routes
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.explain.messages import inputs_text
from layerdiff.judge.judging import verdict_of
from upstream.catalogue import is_excused, load

# A binding that is exported or borrowed is tested under its own adapter. So a few kinds of call stand for the rest.
FEW = ("conv2d", "top_k", "nll_loss", "dropout", "linear")
KERAS = routes("keras-tensorflow")
# Those that need the same variables come together, since each change costs a new worker.
EXCUSES = sorted(((d, excuse) for d in load() for excuse in d.excuse), key=lambda pair: [*pair[1].env.items()])


def group(adapter):
    """The adapters in Python share their cases, also with the tests of scripts."""
    return pytest.mark.xdist_group("flux" if adapter == "flux" else "routes")


def is_borrowed(adapter, op, api):
    """Whether keras-tensorflow runs this very binding, in the same driver."""
    return adapter == "tensorflow" and api in KERAS.get(op, ())


@pytest.fixture(scope="module")
def worker(request, plain_xla):
    """worker(adapter). One runs at a time, since each holds a framework."""
    running = {}

    def start(adapter, **env):
        if adapter == "flux":
            return request.getfixturevalue("flux")
        if not installed(ADAPTERS[adapter]):
            pytest.skip(f"needs {adapter}")
        key = adapter, *env.items()
        if key not in running:
            while running:
                running.popitem()[1].close()
            quick = plain_xla if ADAPTERS[adapter].engine == "jax" else {}
            running[key] = Worker(adapter, ADAPTERS[adapter].modes[0], env=quick | env)
        return running[key]

    yield start
    for process in running.values():
        process.close()


def faults(worker, filled_cases, api, count, care="thorough"):
    """For each of the first cases that the route can take, its major mismatches."""
    verdicts = ((filled, verdict_of(filled, worker.observe(filled.call(api)), care=care)) for filled in filled_cases)
    taken = itertools.islice(((j, v) for j, v in verdicts if v.outcome != "unsupported"), count)
    return [[(m, inputs_text(filled)) for m in verdict.mismatches if m.major] for filled, verdict in taken]


@pytest.mark.parametrize(
    ("adapter", "op", "api"),
    [
        pytest.param(adapter, op, api, marks=group(adapter))
        for adapter in ADAPTERS
        for op, apis in routes(adapter).items()
        for api in apis
        if op in FEW or not (ADAPTERS[adapter].exports(api) or is_borrowed(adapter, op, api))
    ],
)
def test_a_binding_agrees_with_the_reference(worker, plain, adapter, op, api):
    own = ADAPTERS[adapter]
    count = 1 if own.exports(api) or own.capabilities[own.modes[0]].compiles in ("shapes", "slowly") else 4
    for dtype in ("float64", "float32", *(["float8_e4m3fn"] if OPS[op].unquantized else [])):
        excused = is_excused(worker(adapter).start().versions, adapter, op, api, dtype)
        found = faults(worker(adapter), plain(op, dtype), api, count, "quick" if excused else "thorough")
        if found and not any(found):
            return
        assert not found or excused, [fault for case in found for fault in case][:2]
    assert found, "the route takes none of the cases that are drawn"
    # A defect that shows in both dtypes must not leave the binding unguarded.
    more = (faults(worker(adapter), [filled], api, 1, "quick") for filled in plain(op, "float32"))
    assert any(all(m.stage != "forward" for m, _ in case) for cases in more for case in cases), "it is never right"


@pytest.mark.parametrize(
    ("adapter", "defect", "excuse"),
    [
        pytest.param(adapter, defect, excuse, marks=group(adapter), id=f"{adapter}-{defect.name}")
        for adapter in ADAPTERS
        for defect, excuse in EXCUSES
        if adapter in excuse.adapters
    ],
)
def test_an_excuse_is_still_needed(worker, plain, adapter, defect, excuse):
    own = worker(adapter, **excuse.env)
    if not defect.holds_for(own.start().versions):
        pytest.skip(f"it holds for {defect.versions}, so here it excuses nothing")
    for dtype in excuse.dtypes:
        bound = [(op, api) for op, apis in routes(adapter).items() for api in apis]
        covered = [(op, api) for op, api in bound if excuse.covers(adapter, op, api, dtype)]
        shown = (any(faults(own, [filled], api, 1)) for op, api in covered for filled in plain(op, dtype))
        assert any(shown), f"{defect.name} no longer shows in {dtype}: take its excuse out of known-findings.toml"


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_a_binding_is_of_a_known_op(adapter):
    assert routes(adapter).keys() <= OPS.keys()

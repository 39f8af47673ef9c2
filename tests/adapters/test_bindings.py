"""Every binding computes its op: it agrees with the reference in float64, confirmed upstream defects aside."""

import itertools
from fnmatch import fnmatchcase

import pytest

from layerdiff.adapters.client.worker import Worker
from layerdiff.adapters.discovery.registry import ADAPTERS, installed, routes
from layerdiff.cases.declare.catalogue import OPS
from layerdiff.explain.messages import inputs_text
from layerdiff.judge.judging import verdict_of

CASES = {"eager": 4, "compiled": 1}


@pytest.fixture(scope="module")
def worker(request):
    """worker(adapter). One runs at a time, since each holds a framework."""
    running = {}

    def start(adapter):
        if adapter == "flux":
            return request.getfixturevalue("flux")
        if not installed(ADAPTERS[adapter]):
            pytest.skip(f"needs {adapter}")
        if adapter not in running:
            while running:
                running.popitem()[1].close()
            running[adapter] = Worker(adapter, ADAPTERS[adapter].modes[0])
        return running[adapter]

    yield start
    for process in running.values():
        process.close()


def faults(worker, filled_cases, api, count):
    """For each of the first cases that the route can take, its major mismatches."""
    verdicts = ((filled, verdict_of(filled, worker.observe(filled.call(api)))) for filled in filled_cases)
    taken = itertools.islice(((j, v) for j, v in verdicts if v.outcome != "unsupported"), count)
    return [[(m, inputs_text(filled)) for m in verdict.mismatches if m.major] for filled, verdict in taken]


@pytest.mark.parametrize(
    ("adapter", "op", "api"),
    [
        pytest.param(adapter, op, api, marks=pytest.mark.xdist_group(adapter))
        for adapter in ADAPTERS
        for op, apis in routes(adapter).items()
        for api in apis
    ],
)
def test_a_binding_agrees_with_the_reference(worker, plain, is_confirmed, adapter, op, api):
    count = CASES[ADAPTERS[adapter].modes[0]]
    for dtype in ("float64", "float32"):
        found = faults(worker(adapter), plain(op, dtype), api, count)
        if found and not any(found):
            return
        assert not found or is_confirmed(adapter, op, api, dtype), [fault for case in found for fault in case][:2]
    assert found, "the route takes none of the cases that are drawn"
    # A defect that shows in both dtypes must not leave the binding unguarded.
    more = (faults(worker(adapter), [filled], api, 1) for filled in plain(op, "float32"))
    assert any(all(m.stage != "forward" for m, _ in case) for cases in more for case in cases), "it is never right"


def test_a_confirmed_defect_names_its_routes_and_versions(confirmed):
    for defect in confirmed:
        assert defect.keys() - {"dtypes"} == {"op", "api", "adapters", "what", "versions"}, defect
        for adapter in defect["adapters"]:
            apis = [api for op, apis in routes(adapter).items() if fnmatchcase(op, defect["op"]) for api in apis]
            assert any(fnmatchcase(api, defect["api"]) for api in apis), defect


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_a_binding_is_of_a_known_op(adapter):
    assert routes(adapter).keys() <= OPS.keys()

"""The shipped known file, and the places that it feeds."""

import fnmatch

import pytest

from layerdiff.adapters.discovery.registry import routes
from layerdiff.cases.model import ids
from layerdiff.known import known_file
from layerdiff.targets.choice import apis
from layerdiff.targets.names import parse_target
from rediscovery import sought
from upstream.catalogue import KNOWN, is_excused, load
from upstream.page import PAGE, page

DEFECTS = {defect.name: defect for defect in load()}


def test_ids_are_distinct():
    assert len(DEFECTS) == len(load())


@pytest.mark.parametrize("defect", load(), ids=lambda defect: defect.name)
def test_a_defect_names_routes_that_are_bound(defect):
    assert defect.repro or defect.excuse
    if repro := defect.repro:
        assert apis(parse_target(repro.target).adapter, ids.decode(repro.case).op)
    for excuse in defect.excuse:
        for adapter in excuse.adapters:
            bound = ((op, api) for op, own in routes(adapter).items() for api in own)
            assert any(excuse.covers(adapter, op, api, excuse.dtypes[0]) for op, api in bound)


def test_an_excuse_applies_only_to_its_releases():
    route = "torch", "hard_sigmoid", "torch.nn.functional.hardsigmoid"
    assert is_excused({"torch": "2.13.0+cpu"}, *route, "float64")
    assert not is_excused({"torch": "2.13.0+cpu"}, *route, "float32")
    assert not is_excused({"torch": "2.14.0"}, *route, "float64")
    assert not is_excused({}, *route, "float64")


def test_the_page_of_serious_defects_is_up_to_date():
    assert PAGE.read_text("utf-8") == page(load()), "run `python -m upstream` in benchmarks/"


def test_the_shipped_file_has_one_entry_for_a_defect_and_stays_short():
    entries = known_file.read(KNOWN).entries
    assert len({entry.defect for entry in entries}) == len(entries) > 100
    assert all(entry.versions and entry.trigger for entry in entries)
    assert len(KNOWN.read_text("utf-8").splitlines()) < 4000


@pytest.mark.parametrize(
    "wanted", [x for name in sought.LISTS for x in sought.load(name)], ids=lambda wanted: wanted.id
)
def test_a_sought_defect_names_a_route_that_is_bound(wanted):
    assert fnmatch.filter(apis(parse_target(wanted.target).adapter, wanted.op), wanted.api)


def test_another_fault_of_the_same_function_is_not_the_defect():
    wanted = next(one for one in sought.load() if one.id == "torch-gelu-neg-inf")
    place = {"op": "gelu", "api": wanted.api, "dtype": "float32", "stage": "forward"}
    causes = [{"message": f"gelu at x = {x}: got nan", "inputs": ""} for x in ("3e+38", "-inf")]
    assert wanted.witness([place | {"causes": causes}]) == causes[1]
    assert wanted.witness([place | {"causes": causes[:1]}, place | {"stage": "gradient", "causes": causes}]) is None

from layerdiff.targets.choice import apis
from rediscovery.defects import load


def test_each_defect_names_a_route_that_is_bound():
    defects = load()
    assert len({defect.id for defect in defects}) == len(defects) == 54
    assert [d.id for d in defects if d.api not in apis(d.target.partition(":")[0], d.op)] == []


def test_another_fault_of_the_same_function_is_not_the_defect():
    defect = next(defect for defect in load() if defect.id == "torch-gelu-neg-inf")
    place = {"op": "gelu", "api": defect.api, "dtype": "float32", "stage": "forward"}
    causes = [{"message": f"gelu at x = {x}: got nan", "inputs": ""} for x in ("3e+38", "-inf")]
    assert defect.witness([place | {"causes": causes}]) == causes[1]
    assert defect.witness([place | {"causes": causes[:1]}, place | {"stage": "gradient", "causes": causes}]) is None

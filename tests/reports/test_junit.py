from xml.etree import ElementTree

from layerdiff.reports.render.junit import document


def parsed(run):
    return ElementTree.fromstring(document(run).encode())


def test_a_defect_fails_once_and_each_ending_has_its_own_result(make_run, make_finding):
    wide = [make_finding(), make_finding(stage="forward"), make_finding(api="flax.gelu")]
    root = parsed(make_run(*wide, make_finding(op="relu", severity="minor")))
    defects, cells = root
    assert [(case.get("name").split(" [")[0], case[0].tag) for case in defects] == [
        ("jax: overflow; gelu_tanh", "failure"),
        ("jax: overflow; relu", "system-out"),
    ]
    assert {case.get("name"): case[0].tag for case in cells} == {
        "gelu_tanh[float16]": "skipped",
        "relu[float16]": "system-out",
        "softmax[float16]": "skipped",
        "lstm[float16]": "skipped",
        "conv2d[float16]": "skipped",
    }
    assert defects[0].get("name")[-13:-1] in cells[0][0].get("message")
    # All that the xUnit schema allows there.
    assert root.attrib == {"name": "layerdiff", "time": "1.500", "tests": "7", "failures": "1", "errors": "0"}
    assert "layerdiff repro" in root.findtext(".//failure")


def test_a_run_that_fell_short_is_not_green(make_run):
    assert parsed(make_run()).get("errors") == "0"
    assert parsed(make_run(interrupted=True, problems=("torch did not start",))).get("errors") == "2"


def test_any_text_gives_valid_xml(hostile_run):
    assert r"\x00 \ud800 \uffff ]]> α" in parsed(hostile_run).findtext(".//failure")

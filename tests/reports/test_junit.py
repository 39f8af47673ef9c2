from xml.etree import ElementTree

from layerdiff.reports.render.junit import document


def parsed(run):
    return ElementTree.fromstring(document(run).encode())


def test_each_ending_has_its_own_result(make_run, make_finding):
    error = make_finding(op="elu", kind="error")
    root = parsed(make_run(make_finding(), make_finding(op="relu", severity="minor"), error))
    assert {case.get("name"): case[0].tag for case in root.iter("testcase")} == {
        "gelu_tanh[float16]": "failure",
        "relu[float16]": "system-out",
        "softmax[float16]": "skipped",
        "lstm[float16]": "skipped",
        "conv2d[float16]": "skipped",
        "elu[float16]": "error",
    }
    assert [root[0].get(count) for count in ("tests", "failures", "errors", "skipped")] == ["6", "1", "1", "3"]
    # All that the xUnit schema allows there.
    assert root.attrib == {"name": "layerdiff", "time": "1.500", "tests": "6", "failures": "1", "errors": "1"}
    assert "layerdiff repro" in root.findtext(".//failure")
    assert "stability  minor" in root.findtext(".//testcase[@name='relu[float16]']/system-out")


def test_a_run_that_fell_short_is_not_green(make_run):
    assert parsed(make_run()).get("errors") == "0"
    assert parsed(make_run(interrupted=True, problems=("torch did not start",))).get("errors") == "2"


def test_any_text_gives_valid_xml(hostile_run):
    assert r"\x00 \ud800 \uffff ]]> α" in parsed(hostile_run).findtext(".//error")

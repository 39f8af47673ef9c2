import base64
import hashlib
import re
from html.parser import HTMLParser

from layerdiff.reports.html import page


def elements(text):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append({"tag": tag, **dict(attributes)})
    parser.feed(text)
    return found


def test_each_cell_says_how_its_cases_ended(make_run, make_finding):
    cells = [element for element in elements(page(make_run(make_finding()))) if "title" in element]
    assert [(cell["class"], cell["title"]) for cell in cells] == [
        ("cell major", "gelu_tanh, jax, float16: major. 7 agreed, 3 failed"),
        ("cell agrees", "relu, jax, float16: agrees. 10 agreed"),
        ("cell inconclusive", "softmax, jax, float16: inconclusive. 10 inconclusive"),
        ("cell unsupported", "lstm, jax, float16: unsupported. 10 unsupported (no kernel)"),
        ("cell not-run", "conv2d, jax, float16: not run. no cases"),
    ]


def test_cells_link_to_their_own_findings_when_two_targets_share_an_id(make_run, make_finding):
    found = elements(page(make_run(make_finding(), make_finding(target="jax-old"))))
    rows = {f"#{element['id']}": element["data-target"] for element in found if "data-target" in element}
    assert [rows[element["href"]] for element in found if {"href", "title"} <= set(element)] == ["jax", "jax-old"]


def test_a_finding_shows_its_inputs_and_command(make_run, make_finding):
    text = page(make_run(make_finding(case="v1a")))
    assert "x: float16[1]" in text
    assert "layerdiff repro v1a --target jax" in text
    assert text.count("There were none.") == 3


def test_the_page_loads_nothing_and_runs_only_its_own_script(hostile_run):
    text = page(hostile_run)
    for element in elements(text):
        assert not {"src", "onerror"} & set(element)
        assert element.get("href", "#").startswith(("#", "data:"))
    assert not re.search(r"url\(|@import|\x1b|\x00", text)
    assert "&lt;img src=x" in text
    [script] = re.findall(r"<script>(.*?)</script>", text, re.DOTALL)
    assert f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" in text


def test_a_run_that_never_began(make_run):
    text = page(make_run(targets=(), tallies=(), interrupted=True, problems=("jax did not start",)))
    assert "<h1>No case was judged (interrupted)</h1>" in text
    assert "jax did not start" in text

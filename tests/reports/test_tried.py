from layerdiff.reports.analysis.tried import NEVER_TRIED, UNTRIED, joined, lines
from layerdiff.reports.model.run import Tried


def test_what_one_job_tried_is_tried_on_its_own_target_only(make_run):
    never = {NEVER_TRIED: ("threads",)}
    plain = {"Calls": ("without gradients",), UNTRIED: ("vmap",), **never}
    mapped = {"Calls": ("vmap",), UNTRIED: ("without gradients",), **never}
    parts = [Tried("jax", plain), Tried("torch", plain), Tried("torch", mapped)]
    assert joined(parts) == joined(parts[::-1])
    assert lines(make_run(tried=joined(parts))) == [
        "Calls, on jax: without gradients",
        "Calls, on torch: vmap; without gradients",
        "Not tried this time, on jax: vmap",
        "Never tried: threads",
    ]

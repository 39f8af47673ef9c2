"""report.html in Chromium. Every test also fails on a console error, or on a request for anything but the page."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from layerdiff.reports.html.page import page
from layerdiff.reports.model.run import ApiConvention, Comparison, Tally, TargetRecord

CHROMIUM = shutil.which("chromium")
# No page lives long enough to repay an optimizing compiler, and there is no GPU to draw with.
THRIFT = ["--js-flags=--no-opt --no-maglev", "--disable-gpu", "--in-process-gpu"]
expect.set_options(timeout=30_000)  # a busy machine takes seconds to load the charts' library


@pytest.fixture(scope="module")
def tab():
    """One for all tests, since a new one costs more than most of them."""
    if not CHROMIUM:
        pytest.skip("there is no chromium on PATH; on Debian: apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=THRIFT)
        yield browser.new_context(permissions=["clipboard-read", "clipboard-write"], offline=True).new_page()
        browser.close()


@pytest.fixture
def show(tab, tmp_path):
    faults, pages = [], []
    listeners = {
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: faults.append(dialog.message),
        "request": lambda request: request.url.partition("#")[0] in pages or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(run, view="", earlier=(), width=1300):
        path = tmp_path / f"{len(pages)}.html"
        path.write_text(page(run, earlier), encoding="utf-8")
        pages.append(path.as_uri())
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(f"{pages[-1]}#{view}")
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture
def night(make_run, make_finding):
    """Three targets against a baseline. gelu_tanh overflows in both modes of jax, and softmax fails on all alike."""
    ways = {"jax": ("jax", "cpu", "compiled"), "jax:eager": ("jax", "cpu", "eager"), "torch": ("torch", "cpu", "eager")}
    families, dtypes = {"gelu_tanh": "activation", "relu": "activation", "softmax": "softmax"}, ("float32", "float16")

    def finding(target, status="known", **changes):
        way = dict(zip(("adapter", "device", "mode"), ways[target], strict=True))
        return replace(make_finding(target=target, api=way["adapter"], **way, **changes), status=status)

    findings = [finding(target, dtype=dtype) for target in ("jax", "jax:eager") for dtype in dtypes]
    findings += [
        finding(t, op="softmax", severity="minor", stage="forward", cause="masking", message="m") for t in ways
    ]
    findings += [finding("torch", "new", op="relu", kind="error", cause="exception", message="RuntimeError: no kernel")]
    return make_run(
        *findings,
        targets=tuple(TargetRecord(name, *way) for name, way in ways.items()),
        ops=tuple(families),
        dtypes=dtypes,
        tallies=tuple(Tally(t, "api", op, families[op], d, agreed=12) for t in ways for op in families for d in dtypes),
        compared=(Comparison("jax", "baseline", "last night"),),
        conventions=(ApiConvention("softmax", "jax.nn.softmax", "jax", ("dim = 0 (ours: -1)",)),),
    )

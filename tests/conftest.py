import gc
import os
import sys
from pathlib import Path

import pytest

from layerdiff.cases.generate.model_sizes import HEAVY, sizes_of

# Each of these folders draws its cases of every op once, for all of its files.
WHOLE_FOLDERS = {Path(__file__).with_name(name) for name in ("cases", "reference")}
# jax compiles about three times as fast with these, and nearly every program of a test runs once.
PLAIN_XLA = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true --xla_cpu_use_fusion_emitters=false"
)


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """Collecting imports the frameworks."""
    gc.disable()
    try:
        with pytest.MonkeyPatch.context() as patch:
            if session.config.option.markexpr != "gpu" and "XLA_FLAGS" not in os.environ:
                patch.setenv("XLA_FLAGS", PLAIN_XLA)
            collected = yield
            # jax reads the flags once. TensorFlow and the processes that tests start do not get them.
            if jax := sys.modules.get("jax"):
                jax.jit(abs)(1)
        return collected
    finally:
        gc.freeze()  # or every full collection walks their million objects
        gc.enable()


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """A file's tests share fixtures and compilations, so they share a process unless they name another group."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            home = item.path.parent if item.path.parent in WHOLE_FOLDERS else item.path
            item.add_marker(pytest.mark.xdist_group(f"{home.parent.name}.{home.stem}"))


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One for all the test processes, and never the user's own."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAYERDIFF_CACHE", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
        yield


@pytest.fixture(scope="session")
def plain_xla():
    """The variables with which a worker's jax compiles as this process's does."""
    return {"XLA_FLAGS": PLAIN_XLA}


@pytest.fixture
def few_sizes(monkeypatch):
    """A search takes two of the models' sizes. The whole list takes a third of a check's time."""
    monkeypatch.setattr(
        "layerdiff.search.job.sizes_of", lambda op: [size for size in sizes_of(op) if size.kind not in HEAVY][:2]
    )

"""The reference on CuPy: on a strict stand-in everywhere, and on the real one where there is a GPU."""

import ast
import inspect
import runpy
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from layerdiff import reference
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.errors import Missing
from layerdiff.numerics.duals import dual, tangent_of
from layerdiff.numerics.gpu import on_gpu, require_gpu
from layerdiff.numerics.noise import Arithmetic, Noisy, noisy
from layerdiff.reference.arrays import namespace
from layerdiff.reference.branches import WAYS, Lean, leaning
from layerdiff.reference.definition import watching

cupy = pytest.importorskip("cupy")
STAND_IN = runpy.run_path(str(Path(__file__).with_name("strict_cupy.py")))
Refused = STAND_IN["Refused"]
EVERY = 7  # of the drawn samples


@pytest.fixture
def strict(monkeypatch):
    for name, module in STAND_IN["MODULES"].items():
        monkeypatch.setitem(sys.modules, name, module)
    return sys.modules["cupy"]


def staying_on_the_device(function):
    def watched(**arguments):
        def check(results):
            assert all(namespace(x) is not np for x in results if hasattr(x, "shape"))
            return results

        y, pullback = function(**arguments)
        check(y if isinstance(y, tuple) else (y,))
        return y, lambda dy: check(pullback(dy))

    return watched


def results(sample, function, way):
    with np.errstate(all="ignore"), leaning(Lean(way)):
        outputs, pullback = sample.run(function)
        gradients = pullback(sample.cotangents(outputs))
    return dict(enumerate(outputs)) | {name: gradients[name] for name in sample.floats}


def compare(op, samples, tolerance):
    """The op on each sample, and its standard algorithms and the ways to lean in turn."""
    for number, sample in enumerate(samples):
        way = number // 2 % WAYS if number % 2 and not tolerance else None  # a near tie may fall either way on a GPU
        for function in (op.definition.function, *op.standard[number % max(len(op.standard), 1) :][:1]):
            want = results(sample, function, way)
            scale = max(np.abs(x).max(initial=1, where=np.isfinite(x)) for x in map(np.asarray, want.values()))
            for item, got in results(sample, on_gpu(staying_on_the_device(function)), way).items():
                assert isinstance(got, np.ndarray)
                np.testing.assert_allclose(got, want[item], 1e-13, tolerance * scale, strict=True, err_msg=f"{sample}")


def test_an_op_runs_on_the_stand_in(op, samples, strict):
    compare(op, samples(op.name)[::EVERY] + samples(op.name, "empty")[::EVERY], 0)


@pytest.fixture(scope="module")
def gpu():
    try:
        require_gpu()
    except Missing as error:
        pytest.skip(str(error))


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu")
def test_an_op_runs_on_a_gpu(op, samples):
    compare(op, samples(op.name) + samples(op.name, "empty"), 1e-9)


def misuses(source):
    """The names and arguments that the source asks of its array namespace, and that CuPy does not have."""

    def of_the_namespace(node):
        owner = getattr(node.value, "func", node.value) if isinstance(node, ast.Attribute) else None
        return getattr(owner, "id", None) in ("xp", "namespace")

    for node in ast.walk(ast.parse(source)):
        if of_the_namespace(node) and not hasattr(cupy, node.attr):
            yield ast.unparse(node)
        elif isinstance(node, ast.Call) and of_the_namespace(node.func) and hasattr(cupy, node.func.attr):
            real = getattr(cupy, node.func.attr)
            known = STAND_IN["UFUNC_KEYWORDS"] if isinstance(real, cupy.ufunc) else inspect.signature(real).parameters
            if any(keyword.arg not in known for keyword in node.keywords):
                yield ast.unparse(node)


def test_cupy_has_all_that_the_source_names_even_on_a_branch_that_is_never_drawn():
    files = sorted(Path(reference.__path__[0]).rglob("*.py"))
    assert len(files) > 50
    assert [misuse for file in files for misuse in misuses(file.read_text("utf-8"))] == []
    planted = "xp.longdouble; namespace(x).exp(x, where=x); xp.cumsum(x, axes=0); xp.cumsum(x, axis=0)"
    assert len(list(misuses(planted))) == 3


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: x + np.ones(2),
        lambda xp, x: np.ones(2) * x,
        lambda xp, x: x * [1, 2],
        lambda xp, x: np.asarray(x),
        lambda xp, x: np.where(x > 0, x, 0),
        lambda xp, x: xp.where(True, x, 0),
        lambda xp, x: xp.concatenate([x, np.ones(1)]),
        lambda xp, x: x.astype(np.longdouble),
        lambda xp, x: x.max(initial=0),
        lambda xp, x: x.sum(where=x > 0),
        lambda xp, x: xp.exp(x, where=x > 0),
        lambda xp, x: xp.argsort(x, kind="mergesort"),
        lambda xp, x: xp.zeros((x > 0).sum()),
        lambda xp, x: xp.add.at(x > 0, xp.arange(2), True),
        lambda xp, x: x.__setitem__(xp.zeros(2, int), x),
        lambda xp, x: xp.longdouble,
    ],
)
def test_the_stand_in_refuses_a_mistake(strict, mistake):
    with pytest.raises(Refused):
        mistake(strict, strict.asarray([1.0, 2.0]))


def test_a_result_that_left_the_device_is_seen(strict):
    with pytest.raises(AssertionError):
        on_gpu(staying_on_the_device(lambda x: (np.zeros(x.shape), None)))(x=np.ones(2))


def test_on_gpu_takes_bfloat16_and_absent_cotangents(strict):
    x = np.array([[1, 2], [3, 5]], ml_dtypes.bfloat16)
    with watching() as watched:
        (mean, _), pullback = on_gpu(reference.moments)(x, dim=0)
    assert mean.tolist() == [2, 3.5]
    assert pullback([np.ones(2), None])[0].tolist() == [[0.5, 0.5]] * 2
    assert pullback(None)[0].tolist() == [[0, 0]] * 2
    assert {type(result) for result in watched} == {np.ndarray}


def test_what_cupy_cannot_hold_stays_on_the_cpu(strict):
    relu, x = on_gpu(reference.relu), np.ones(2)
    assert relu(x.astype(np.longdouble))[0].dtype == np.longdouble
    assert tangent_of(relu(dual(x, 2 * x))[0]).tolist() == [2, 2]
    assert isinstance(relu(x)[1](noisy(x, Arithmetic(PRECISIONS["float32"], 0)))[0], Noisy)


def test_a_missing_cupy_is_named_with_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(Missing, match=r"CuPy, which is not installed; run: pip install 'cupy-cuda13x.*cupy-cuda12x"):
        require_gpu()


def no_driver():
    raise cupy.cuda.runtime.CUDARuntimeError(35)


@pytest.mark.parametrize("count", [lambda: 0, no_driver])
def test_a_missing_device_is_named(monkeypatch, count):
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", count)
    with pytest.raises(Missing, match="only the CPU is there"):
        on_gpu(reference.relu)

"""The detection benchmark's kernels are what they say they are."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import detection
from detection.kernel import FRAMEWORKS, load


def kernels_of(*frameworks):
    for framework in frameworks:
        pytest.importorskip(framework)
    return load(frameworks)


def test_there_are_enough_kernels_with_unique_names():
    kernels = kernels_of(*FRAMEWORKS)
    assert len({kernel.name for kernel in kernels}) == len(kernels)
    assert sum(kernel.twin is not None for kernel in kernels) >= 60
    assert sum(kernel.twin is None for kernel in kernels) >= 25


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_every_fault_has_a_sound_twin_that_is_called_the_same_way(framework):
    def interface(kernel):
        return kernel.framework, kernel.op, kernel.dtypes, kernel.options, inspect.signature(kernel.function)

    kernels = {kernel.name: kernel for kernel in kernels_of(framework)}
    faulty = [kernel for kernel in kernels.values() if kernel.twin]
    assert faulty
    for kernel in faulty:
        twin = kernels[kernel.twin]
        assert (twin.twin, twin.fault) == (None, "")
        assert kernel.fault
        assert kernel.severity in ("major", "minor")
        assert interface(kernel) == interface(twin)


def test_sound_torch_kernels_agree_with_stock_torch():
    torch = pytest.importorskip("torch")
    from detection.calls import run_kernel, run_stock
    from detection.samples import samples
    from detection.stock import STOCK

    for kernel in load(["torch"]):
        # Stock hardsigmoid's gradient is 1/6 rounded to float32.
        rtol = 1e-7 if kernel.op == "hard_sigmoid" else 1e-11
        for sample in samples(kernel, 0) if kernel.twin is None and kernel.has_stock and kernel.op in STOCK else []:
            got, want = run_kernel(kernel, sample, "float64", 0), run_stock(sample, "float64", 0)
            torch.testing.assert_close(got, want, rtol=rtol, atol=1e-12, msg=f"{kernel.name}: {{}}".format)


@pytest.mark.parametrize(
    ("name", "fails"), [("torch.rms_norm_fused", False), ("torch.rms_norm_fused.missing_term", True)]
)
def test_baselines_fail_a_blatant_fault_and_pass_its_twin(name, fails):
    (kernel,) = (kernel for kernel in kernels_of("torch") if kernel.name == name)
    from detection.baselines import assert_close, gradcheck

    assert gradcheck(kernel, 0) is fails
    assert assert_close(kernel, 0) is fails


def test_load_imports_no_framework_unasked():
    script = "import sys, detection.kernel as k; assert not k.load([]) and not set(k.FRAMEWORKS) & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=Path(detection.__file__).parents[1], check=True)


def test_load_rejects_an_unknown_framework():
    with pytest.raises(ValueError, match="no kernels for pytorch"):
        load(["pytorch"])

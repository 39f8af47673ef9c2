"""The Triton kernel of the manual, as its reader runs it: on a GPU, and in Triton's interpreter."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "gpu.md").read_text("utf-8")
SOURCE = re.search("```python\n(.*?)```", PAGE, re.DOTALL)[1]
# Each with the stage in which it must show.
FAULTS = {
    "mean_over_the_block": ("tl.sum(x * x) / width", "tl.sum(x * x) / BLOCK", "forward"),
    "rows_overwrite_each_other": ("tl.atomic_add(DW", "tl.store(DW", "gradient"),
}

pytestmark = pytest.mark.skipif(
    not (importlib.util.find_spec("triton") and importlib.util.find_spec("torch")), reason="needs triton and torch"
)


@pytest.mark.parametrize("interpret", ["1", pytest.param("0", marks=pytest.mark.gpu)], ids=["interpreter", "cuda"])
def test_the_kernel_passes_and_its_faulty_copies_fail(tmp_path, interpret):
    (tmp_path / "test_sound.py").write_text(SOURCE)
    for name, (right, wrong, _) in FAULTS.items():
        (tmp_path / f"test_{name}.py").write_text(SOURCE.replace(right, wrong, 1))
    # In a process of its own, since Triton reads the switch when it is imported.
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-rp", "--tb=short"],
        cwd=tmp_path,
        env=os.environ | {"TRITON_INTERPRET": interpret, "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    assert "PASSED test_sound.py" in done.stdout, done.stdout + done.stderr
    for name, (_, _, stage) in FAULTS.items():
        report = done.stdout.partition(f"test_{name}.py:")[2].partition("\n___")[0]
        assert f"value  major  torch{'' if interpret == '1' else ':cuda'}  rms_norm  float32  {stage}" in report, report

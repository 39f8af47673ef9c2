"""torch's switches for TF32 and short sums. They can be set and read without a GPU."""

import pytest

torch = pytest.importorskip("torch")

from layerdiff.adapters.torch.machine import ready  # noqa: E402
from layerdiff.adapters.torch.precision import full_precision  # noqa: E402

backends = torch.backends
matmul, cudnn, mkldnn = backends.cuda.matmul, backends.cudnn, backends.mkldnn
pytestmark = pytest.mark.skipif(not hasattr(cudnn, "conv"), reason="needs a torch that has fp32_precision")

SHORT_SUMS = [f"allow_{dtype}_reduced_precision_reduction" for dtype in ("fp16", "bf16")] + ["allow_fp16_accumulation"]
SETTINGS = [
    "pass",
    "backends.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'ieee'",
    "backends.fp32_precision = 'bf16'",
    "matmul.fp32_precision = 'tf32'",
    "cudnn.fp32_precision = 'ieee'",
    "cudnn.conv.fp32_precision = 'ieee'",
    "matmul.allow_tf32 = True",
    "cudnn.allow_tf32 = False",
    "torch.set_float32_matmul_precision('high')",
    "torch.set_float32_matmul_precision('medium')",
    "torch.set_float32_matmul_precision('high'); matmul.fp32_precision = 'ieee'",
    "matmul.allow_fp16_accumulation = True; matmul.allow_bf16_reduced_precision_reduction = (False, False)",
]


@pytest.fixture(autouse=True)
def restored():
    sums = {name: getattr(matmul, name) for name in SHORT_SUMS}
    with full_precision():
        torch.backends.cudnn.allow_tf32 = True  # torch's defaults
        matmul.fp32_precision = mkldnn.matmul.fp32_precision = "none"
        for name, value in sums.items():
            setattr(matmul, name, value)
        yield
        for name in SHORT_SUMS:
            setattr(matmul, name, False)


def state():
    def read(getter):
        try:
            return getter()
        except RuntimeError:
            return "raises"

    old = (torch.get_float32_matmul_precision, lambda: matmul.allow_tf32, lambda: cudnn.allow_tf32)
    owners = (backends, matmul, cudnn, cudnn.conv, cudnn.rnn, mkldnn, mkldnn.matmul, mkldnn.conv)
    sums = (*SHORT_SUMS, "allow_bf16_reduced_precision_reduction_split_k")
    return [*map(read, old)], [x.fp32_precision for x in owners], [getattr(matmul, name) for name in sums]


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_call_on_a_gpu_is_in_full_precision_and_leaves_the_users_settings(setting):
    exec(setting)
    before = state()
    with ready("cuda"):
        old, new, sums = state()
    assert old == ["highest", False, False]
    assert set(new) <= {"ieee", "none"}
    assert not any(sums[:3])
    assert state() == before


def test_a_setting_that_was_inherited_still_is():
    backends.fp32_precision = "tf32"
    with ready("cuda"):
        pass
    backends.fp32_precision = "ieee"
    assert (matmul.fp32_precision, mkldnn.conv.fp32_precision) == ("ieee", "ieee")


def test_the_cpu_multiplies_float32_in_float32_too():
    torch.set_float32_matmul_precision("medium")
    with ready("cpu"):
        assert mkldnn.matmul.fp32_precision == "ieee"
    assert torch.get_float32_matmul_precision() == "medium"

"""Each kernel behind torch's scaled_dot_product_attention, alone, on shapes that all of them take."""

import re

import pytest

import layerdiff

torch = pytest.importorskip("torch")
attention = pytest.importorskip("torch.nn.attention")

NO_KERNEL = re.compile("No available kernel|No viable backend|No (valid )?execution plans")
# The last has tiles that are only partly filled.
SHAPES = [dict.fromkeys(("query", "key", "value"), shape) for shape in ((2, 2, 8, 16), (1, 2, 64, 64), (1, 1, 131, 32))]
ON_CUDA = ("MATH", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION")


@pytest.mark.filterwarnings("ignore::UserWarning")  # torch explains each refusal
@pytest.mark.parametrize(
    ("device", "backend"),
    [*(("cpu", name) for name in ON_CUDA[:2]), *(pytest.param("cuda", n, marks=pytest.mark.gpu) for n in ON_CUDA)],
)
def test_a_back_end_is_right(device, backend):
    def kernel(query, key, value, is_causal=False, scale=None):
        try:
            with attention.sdpa_kernel(getattr(attention.SDPBackend, backend)):
                return torch.nn.functional.scaled_dot_product_attention(
                    query, key, value, is_causal=is_causal, scale=scale
                )
        except RuntimeError as error:
            if NO_KERNEL.search(str(error)):
                raise layerdiff.Unsupported(f"{backend} does not take it") from error
            raise

    result = layerdiff.check(
        kernel,
        "scaled_dot_product_attention",
        framework=f"torch:{device}",
        dtypes=["bfloat16", "float16"],
        shapes=SHAPES,
        cases=12 if device == "cpu" else 60,
        skip=["jvp", "second_order"],
    )
    print(result)
    assert result, str(result)
    assert (result.dtypes, result.agreed > 0) == (("bfloat16", "float16"), True)

import pytest

import layerdiff

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def check(kernel, op, **more):
    return layerdiff.check(kernel, op, **{"framework": "torch", "dtypes": "float32", "cases": 40, **more})


def test_a_kernel_may_decline_a_case():
    def kernel(x):
        if x.shape[-1:] < (3,):
            raise layerdiff.Unsupported("too narrow")
        return F.silu(x)

    result = check(kernel, "silu")
    assert result
    assert result.unsupported
    assert result.agreed


def test_contiguous():
    def kernel(x):
        assert x.is_contiguous()
        return F.silu(x)

    assert not check(kernel, "silu")
    assert check(kernel, "silu", contiguous=True)
    assert check(kernel, None, against=F.silu, inputs=(torch.randn(4, 6).T,), contiguous=True)


def test_values():
    def kernel(x):
        return F.softplus(x.clamp(-2, 2))

    assert not check(kernel, "softplus")
    assert check(kernel, "softplus", values={"x": (-1, 1)})
    assert check(kernel, None, against=lambda x: F.softplus(x), inputs={"x": torch.rand(5)}, values={"x": (-1, 1)})
    with pytest.raises(ValueError, match="a least and a greatest"):
        check(kernel, "softplus", values={"x": (1, -1)})
    with pytest.raises(ValueError, match="tensor of floats"):
        check(kernel, "softplus", values={"y": (0, 1)})


def test_float32_inside_float64_is_minor_unless_float64_is_asked_for():
    def kernel(x):
        return F.silu(x.float()).to(x.dtype)

    usual = check(kernel, "silu", dtypes=None)
    assert usual
    assert 'say computes_in="float32"' in next(f.message for f in usual.findings if f.cause == "float32 precision")
    assert not check(kernel, "silu", dtypes="float64")
    stated = check(kernel, "silu", dtypes="float64", computes_in="float32")
    assert stated
    assert "float32 precision" not in {f.cause for f in stated.findings}


def test_the_float32_habit_hides_no_fault():
    def kernel(x):
        return F.silu(x.float()).to(x.dtype) * torch.where((x.abs() > 20) & (x.dtype == torch.float64), 1.01, 1).to(x)

    assert {f.dtype for f in check(kernel, "silu", dtypes=None, cases=100).findings if f.severity == "major"} == {
        "float64"
    }


def test_a_float32_loss_is_minor_and_any_other_float32_result_is_not():
    def loss(x, target):
        return F.mse_loss(x.float(), target.float())

    usual = check(loss, "mse_loss", dtypes="bfloat16")
    assert usual
    assert 'say returns="float32"' in next(f.message for f in usual.findings if f.cause == "wrong dtype")
    assert not check(lambda x: F.silu(x.float()), "silu", dtypes="bfloat16")
    assert check(lambda x: F.silu(x.float()), "silu", dtypes="bfloat16", returns=torch.float32)


def test_tf32_is_named_and_can_be_accepted():
    def ten_bits(x):
        return x + ((x.detach().contiguous().view(torch.int32) & -(2**13)).view(torch.float32) - x.detach())

    def kernel(x, weight):
        return ten_bits(x) @ ten_bits(weight).T if x.dtype == torch.float32 else x @ weight.T

    named = check(kernel, "linear", skip=["inference", "jvp", "second_order"]).findings[0]
    assert (named.severity, named.cause) == ("major", "convention")
    assert 'computes_in="tf32"' in named.message
    assert check(kernel, "linear", computes_in="tf32")
    assert "TF32" not in str(check(lambda x, weight: 1.0002 * F.linear(x, weight), "linear"))


def test_overwrites():
    class InPlace(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x.sigmoid())
            return F.softplus(x.detach().mul_(2) / 2)

        @staticmethod
        def backward(ctx, dy):
            return dy.mul_(ctx.saved_tensors[0])

    limits = {"values": {"x": (-10, 10)}, "skip": ["jvp", "second_order", "inference"]}
    assert not check(InPlace.apply, "softplus", **limits)
    assert not check(InPlace.apply, "softplus", overwrites="x", **limits)
    assert check(InPlace.apply, "softplus", overwrites=["x", "dy"], **limits)
    assert check(torch.relu_, "relu", overwrites="x")
    with pytest.raises(ValueError, match="tensor to overwrite"):
        check(torch.relu_, "relu", overwrites="z")


@pytest.mark.parametrize("against", [False, True])
def test_known_findings_pass_and_hide_no_other(tmp_path, against):
    path, also_wrong = tmp_path / "known-findings.toml", []

    def kernel(x):
        return F.gelu(x, approximate="tanh") * (2 if also_wrong else 1)

    def run(**more):
        own = {"against": F.gelu, "inputs": (torch.randn(4, 8),)} if against else {}
        return check(kernel, None if against else "gelu", cases=24, **own, **more)

    first = run()
    assert not first
    assert first.accept(path, "we use the tanh form") >= 1
    again = run(known=path)
    assert again, str(again)
    assert "we use the tanh form" in str(again)
    also_wrong.append(True)
    assert not run(known=path)


def test_the_dtype_that_people_train_in_comes_first():
    result = check(lambda x: F.silu(x) + 1, "silu", dtypes=None, cases=16)
    assert [(f.dtype, f.stage) for f in result.findings][:2] == [("float32", "forward"), ("bfloat16", "forward")]

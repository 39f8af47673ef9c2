"""The torch driver's probes, higher derivatives, mixed precision and devices."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Misplaced, Tensor, Type
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.drivers.driver import Unavailable

torch = pytest.importorskip("torch")
F = torch.nn.functional

X, DY, T = np.random.default_rng(0).normal(size=(3, 2, 3)).astype("float32")
CALL = Call("op", "api", {"x": Tensor(X, "float32")}, {}, ("x",), (Tensor(DY, "float32"),))
SECOND = ("reverse_over_reverse", "forward_over_reverse")


def observe(function, refusals=False, device="cpu", **fields):
    return load_driver("torch", "eager", device).observe(function, replace(CALL, **fields), refusals=refusals)


def derive(function, derivative, **fields):
    cotangents = () if derivative == "jvp" else CALL.cotangents
    return observe(
        function, derivative=derivative, tangents={"x": Tensor(T, "float32")}, cotangents=cotangents, **fields
    )


def sine(backward=lambda ctx, dy: dy * ctx.saved_tensors[0].cos(), save=lambda x: x, **methods):
    def forward(ctx, x):
        ctx.save_for_backward(save(x))
        ctx.save_for_forward(x)
        return x.sin()

    methods = {name: staticmethod(f) for name, f in {"forward": forward, "backward": backward, **methods}.items()}
    return type("Sine", (torch.autograd.Function,), methods).apply


def right_jvp(ctx, t):
    return t * ctx.saved_tensors[0].cos()


def test_only_a_binding_is_probed_on_the_meta_device_and_not_under_autocast():
    def probes(**fields):
        return [inference.probe for inference in observe(torch.sin, infer=True, **fields).inferences]

    assert probes(refusals=True) == ["fake tensors", "the meta device"]
    assert probes() == probes(refusals=True, compute="bfloat16") == ["fake tensors"]


def test_a_wrong_fake_kernel_shows():
    @torch.library.custom_op("layerdiff_test::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    assert observe(double, infer=True, differentiate=()).inferences[0].status == "unsupported"
    double.register_fake(lambda x: x.new_empty(x.shape[:1], dtype=torch.float64))
    assert observe(double, infer=True, differentiate=()).inferences[0].outputs == (Type("float64", (2,)),)
    double.register_autograd(lambda ctx, dy: 2 * dy)
    assert derive(double, "jvp").status == "unsupported"  # and not a tangent of zero


def test_a_backward_pass_that_differs_when_fake_shows():
    seen = observe(sine(lambda ctx, dy: dy if type(dy) is torch.Tensor else dy.double()), infer=True)
    assert (seen.gradients["x"].dtype, seen.inferences[0].gradients) == ("float32", {"x": Type("float64", (2, 3))})


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x.sum() > 0),
        lambda x: x[x > 0],
        lambda x: x.tolist(),
        lambda x: x.numpy(),
        lambda x: np.asarray(x),
        lambda x: np.from_dlpack(x),
        lambda x: x.data_ptr(),
    ],
)
def test_a_function_that_reads_values_cannot_be_inferred(read, capfd):
    seen = observe(lambda x: (read(x.detach()), x.sin())[1], infer=True)
    assert (seen.status, seen.inferences[0].status, capfd.readouterr().err) == ("ok", "unsupported", "")


def test_a_function_may_hold_real_tensors():
    weight = torch.ones(4, 3)
    assert observe(lambda x: F.linear(x, weight), infer=True).inferences[0].outputs == (Type("float32", (2, 4)),)


def test_a_call_that_raises_is_still_probed():
    def function(x):
        assert type(x) is not torch.Tensor
        return x.half()

    seen = observe(function, infer=True)
    assert (seen.status, seen.inferences[0].outputs) == ("raised", (Type("float16", (2, 3)),))


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="a defect of torch 2.13")
def test_an_empty_batch_cannot_be_resized_on_the_meta_device():
    empty = {"x": Tensor(np.empty((0, 4, 2, 2), "float32"), "float32")}
    seen = observe(lambda x: F.interpolate(x, scale_factor=2), True, tensors=empty, differentiate=(), infer=True)
    assert (seen.status, seen.inferences[1].status) == ("ok", "raised")


@pytest.mark.parametrize("function", [torch.sin, sine(jvp=right_jvp)])
def test_higher_derivatives(function):
    np.testing.assert_allclose(derive(function, "jvp").tangents[0].values, np.cos(X) * T, 1e-5)
    for derivative in SECOND:
        seen = derive(function, derivative)
        np.testing.assert_allclose(seen.gradients["x"].values, np.cos(X) * DY, 1e-5)
        np.testing.assert_allclose(seen.second["x"].values, -np.sin(X) * DY * T, 1e-5)
        assert (seen.caveat, seen.changed) == ("", ())


def test_a_broadcast_tensor_takes_any_tangent():
    rows = X[[0, 0]]
    seen = derive(torch.sin, "jvp", tensors={"x": Tensor(rows, "float32", "broadcast")})
    np.testing.assert_allclose(seen.tangents[0].values, np.cos(rows) * T, 1e-5)


@pytest.mark.parametrize("derivative", SECOND)
def test_a_linear_function_has_no_second_derivative(derivative):
    seen = derive(lambda x: 2 * x, derivative)
    assert (seen.status, seen.second) == ("ok", {"x": None})


@pytest.mark.parametrize("derivative", SECOND)
@pytest.mark.parametrize(
    "backward",
    [
        torch.autograd.function.once_differentiable(right_jvp),
        torch.no_grad()(right_jvp),
        lambda ctx, dy: right_jvp(ctx, dy.detach()),
        lambda ctx, dy: torch.from_numpy(dy.numpy() * np.cos(X)),
        lambda ctx, dy: torch.mul(dy, ctx.saved_tensors[0].cos(), out=torch.empty_like(dy)),
    ],
)
def test_an_opaque_backward_pass_has_no_second_derivative(backward, derivative):
    function = sine(backward, jvp=right_jvp)
    assert derive(lambda x: function(x * x) * x, derivative).status == "unsupported"


def test_a_missing_rule_is_unsupported_and_a_broken_one_is_not():
    assert derive(sine(), "jvp").status == "unsupported"
    seen = derive(sine(jvp=lambda ctx, t: 1 / 0), "jvp")
    assert (seen.status, seen.stage) == ("raised", "jvp")


def test_a_saved_intermediate_is_a_caveat():
    seen = derive(sine(lambda ctx, dy: dy * ctx.saved_tensors[0], save=torch.cos), "reverse_over_reverse")
    assert (seen.status, seen.caveat.split()[0]) == ("ok", "Sine")


def test_autocast_covers_the_forward_pass_alone():
    states, weight = [], torch.eye(3)
    function = sine(lambda ctx, dy: states.append(torch.is_autocast_enabled("cpu")) or dy)
    seen = observe(lambda x: function(x @ weight), compute="bfloat16", infer=True)
    assert (seen.outputs[0].dtype, seen.gradients["x"].dtype, any(states)) == ("bfloat16", "float32", False)
    assert seen.inferences[0].outputs[0].dtype == "bfloat16"
    with torch.autocast("cpu", torch.float16):
        assert observe(lambda x: x @ weight).outputs[0].dtype == "float16"


def test_onednn_is_off_for_the_call_alone(monkeypatch):
    states = []
    for value in "10":
        monkeypatch.setenv("LAYERDIFF_ONEDNN", value)
        observe(lambda x: states.append(torch.backends.mkldnn.enabled) or x)
    assert [*states, torch.backends.mkldnn.enabled] == [True, False, True]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_an_absent_device_lists_the_others():
    with pytest.raises(Unavailable, match=r"no cuda device .* it has cpu"):
        load_driver("torch", "eager", "cuda")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_results_come_back_on_their_gpu():
    seen = observe(torch.sin, device="cuda", placement="other")
    assert (seen.status, seen.misplaced) == ("ok", ())
    seen = observe(lambda x: x.cpu(), device="cuda")
    assert seen.misplaced == (Misplaced(0, "cpu", "cuda:0"),)


@pytest.mark.parametrize(
    "text",
    [
        "Adaptive pool MPS: input sizes must be divisible by output sizes.",
        "Adaptive pool MPS: output sizes must be divisible by input sizes.",
        "Adaptive pool MPS: Input height and width must both be greater than, or equal to, or lesser than output",
        "scaled_dot_product_attention for MPS does not support dropout.",
        "Output channels > 65536 not supported at the MPS device.",
    ],
)
def test_what_mps_says_that_it_lacks_is_unsupported(text):
    def refusing(x):
        raise NotImplementedError(text)

    seen = observe(refusing, refusals=True)
    assert (seen.status, seen.refused) == ("unsupported", True)

"""The ways to make a call, and the layouts, in every driver."""

from dataclasses import replace

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.registry import load_driver
from layerdiff.adapters.drivers.functional import Backend
from layerdiff.cases.declare.draw import Narrowing
from layerdiff.cases.model.case import LAYOUTS
from layerdiff.cases.model.ways import FORWARD_ONLY, MAPS, WAYS

torch = pytest.importorskip("torch")

X, DY = np.random.default_rng(0).normal(size=(2, 3, 3)).astype("float32")
CALL = Call("op", "api", {"x": Tensor(X, "float32")}, {}, ("x",), (Tensor(DY, "float32"),))
OFFERED = {
    "torch": set(WAYS) - {"inplace"},  # of linear
    "jax": ("no_grad", "backward_twice", *MAPS),
    "tensorflow": ("no_grad", "backward_twice", "vmap"),
    "keras-tensorflow": ("no_grad", "backward_twice", "vmap"),
    "mlx": ("no_grad", "vmap", "vmap_last"),
}


def observe(function, way="", mode="eager", **fields):
    return load_driver("torch", mode).observe(function, replace(CALL, way=way, **fields))


def custom(forward, backward, **methods):
    methods = {name: staticmethod(f) for name, f in {"forward": forward, "backward": backward, **methods}.items()}
    return type("Custom", (torch.autograd.Function,), methods).apply


def gradient(seen):
    assert seen.status == "ok", seen.message
    return seen.gradients["x"].values


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("adapter", OFFERED)
def test_a_way_gives_the_plain_answer_or_is_not_offered(target, adapter, way):
    call = target(adapter).call("linear", "float32", shapes=[{"x": (2, 3)}])
    plain = target(adapter).observe(call)
    seen = target(adapter).observe(replace(call, way=way, outputs=(plain.outputs[0].values.shape,)))
    assert seen.status == ("ok" if way in OFFERED[adapter] else "unsupported"), seen.message
    if seen.status == "ok":
        np.testing.assert_allclose(seen.outputs[0].values, plain.outputs[0].values, 1e-5, 1e-6, strict=True)
        assert set(seen.gradients) == (set() if way in FORWARD_ONLY else set(plain.gradients))
        for name, dx in seen.gradients.items():
            np.testing.assert_allclose(dx.values, plain.gradients[name].values, 1e-5, 1e-6, strict=True)


def test_a_plug_in_driver_is_never_called_plainly_for_another_way():
    class Toy(Backend):
        gradients = False

        def tensor(self, values, dtype):
            return values

        def array(self, tensor):
            return tensor, tensor.dtype.name

    statuses = {way: Toy().observe(np.sin, replace(CALL, way=way)).status for way in WAYS}
    assert statuses == dict.fromkeys(WAYS, "unsupported") | {"no_grad": "ok"}


def test_no_grad_switches_recording_off():
    signs = [
        observe(lambda x: x if torch.is_grad_enabled() else -x, way).outputs[0].values / X for way in ("", "no_grad")
    ]
    np.testing.assert_array_equal(signs, [np.ones_like(X), -np.ones_like(X)])


def test_a_backward_pass_that_spends_its_buffer_is_wrong_the_second_time():
    def forward(ctx, x):
        ctx.slope = x.cos()
        return x.sin()

    sine = custom(forward, lambda ctx, dy: ctx.slope.mul_(dy).clone())
    np.testing.assert_allclose(gradient(observe(sine)), np.cos(X) * DY, 1e-5)
    np.testing.assert_allclose(gradient(observe(sine, "backward_twice")), np.cos(X) * DY * DY, 1e-5)


def test_an_output_that_is_kept_behind_autograds_back_spoils_the_gradient():
    def forward(ctx, x):
        y = x.exp()
        ctx.y = y.data
        return y

    seen = observe(custom(forward, lambda ctx, dy: dy * ctx.y), "inplace_output")
    np.testing.assert_allclose(seen.outputs[0].values, np.exp(X), 1e-5)
    assert not np.allclose(gradient(seen), np.exp(X) * DY, 0.5)


def test_a_vmap_rule_that_ignores_the_mapped_axis_is_wrong_on_the_last():
    softmax = custom(
        lambda x: x.softmax(-1), None, setup_context=lambda *_: None, vmap=lambda _, axes, x: (x.softmax(-1), axes[0])
    )
    first, last = (observe(softmax, way, differentiate=()).outputs[0].values for way in ("vmap", "vmap_last"))
    np.testing.assert_allclose(first.sum(-1), 1, 1e-5)
    assert not np.allclose(last.sum(-1), 1, 0.01)


def test_each_tensor_is_mapped_along_its_own_axis_and_a_shared_one_is_left_alone():
    def axes(way):
        met, functorch = [], torch._C._functorch

        def function(*tensors):
            met.extend(functorch.maybe_get_bdim(x) if functorch.is_batchedtensor(x) else None for x in tensors)
            return sum(tensors)

        seen = observe(function, way, tensors=dict.fromkeys("xab", CALL.tensors["x"]))
        np.testing.assert_allclose([seen.outputs[0].values, gradient(seen)], [3 * X, DY], 1e-6)
        return met

    assert axes("vmap axis=1") == [1, None, None]
    assert axes("vmap_others axis=-1 slices=1") == [None, 2, 0]
    assert axes("vmap_all axis=1 slices=9") == [1, 2, 0]


@pytest.mark.parametrize("kind", ["vmap", "vmap_gradients", "vmap_sums"])
@pytest.mark.parametrize("spoilt", [-1, 64])
def test_one_wrong_slice_of_a_long_map_is_the_one_that_is_read(kind, spoilt):
    def rule(info, axes, x):
        return (2 * x).index_fill(0, torch.arange(info.batch_size)[spoilt], 7), 0

    double = custom(lambda x: 2 * x, lambda ctx, dy: 2 * dy, setup_context=lambda *_: None, vmap=rule)
    seen = observe(double, f"{kind} slices=257", outputs=(X.shape,))
    assert (seen.outputs[0].values == 7).any()


def test_a_per_sample_gradient_runs_the_backward_pass_inside_the_map():
    def backward(ctx, dy):
        return dy * (5 if torch._C._functorch.is_batchedtensor(dy) else 2)

    double = custom(lambda x: 2 * x, backward, setup_context=lambda *_: None, vmap=lambda _, axes, x: (2 * x, 0))
    np.testing.assert_allclose([gradient(observe(double, way)) for way in ("vmap", "vmap_gradients")], [2 * DY, 5 * DY])


def test_what_only_another_slice_meets_is_no_fault():
    x = Tensor(np.array([1.0, 0.0], "float32"), "float32")
    tensors = {"x": x, "weight": replace(x, values=x.values[::-1])}
    seen = observe(lambda x, w: (x + w).log(), "vmap", tensors=tensors, differentiate=("weight",), cotangents=(x,))
    assert seen.status == "unsupported"


def test_out_is_read_from_the_callers_memory():
    def careless(x, out=None):
        return x.sin() if out is None else out.contiguous().copy_(x.sin())

    dense, sliced = (observe(careless, way, outputs=(X.shape,)) for way in ("out", "out layout=sliced"))
    np.testing.assert_allclose(dense.outputs[0].values, np.sin(X), 1e-6)
    assert np.isnan(sliced.outputs[0].values).all()
    assert dense.changed == ()


@pytest.mark.parametrize(("op", "kernel"), [("silu", "aten::silu_"), ("tanh", "aten::tanh_")])
def test_a_binding_is_run_in_its_in_place_form(target, op, kernel):
    call = target("torch").call(op, "float32", shapes=[{"x": (2, 3)}])
    with torch.profiler.profile() as profile:
        seen = target("torch").observe(replace(call, way="inplace layout=gapped"))
    assert kernel in {event.name for event in profile.events()}
    np.testing.assert_allclose(gradient(seen), gradient(target("torch").observe(call)), 1e-5)


@pytest.mark.parametrize(
    ("function", "way"),
    [
        (lambda x: x * x.sum().item(), "vmap"),
        (lambda x: x if x.sum() > 0 else -x, "vmap_last"),
        (custom(lambda ctx, x: 2 * x, lambda ctx, dy: 2 * dy), "vmap"),
        (torch.exp, "inplace_output"),
        (lambda x: x, "inplace_output"),
    ],
)
def test_a_way_that_the_function_does_not_allow_is_unsupported(function, way):
    assert (observe(function).status, observe(function, way).status) == ("ok", "unsupported")


def test_an_exception_that_only_no_grad_meets_is_reported():
    assert observe(lambda x: x if torch.is_grad_enabled() else x[9], "no_grad").status == "raised"


@pytest.mark.parametrize(
    ("layout", "shape", "strides", "offset"),
    [
        ("offset", (2, 4), (4, 1), 1),
        ("gapped", (2, 4), (12, 1), 4),
        ("channels_last_strict", (2, 1, 3, 5), (15, 1, 5, 1), 0),
        ("channels_last_strict", (2, 3, 1, 1), (3, 1, 3, 3), 0),
        ("channels_last", (2, 1, 3, 5), (15, 15, 5, 1), 0),
    ],
)
def test_torch_gets_the_layouts_memory(layout, shape, strides, offset):
    met = []
    x = Tensor(np.ones(shape, "float32"), "float32", layout)
    observe(lambda x: met.append((x.stride(), x.storage_offset())) or x, tensors={"x": x}, cotangents=(x,))
    assert met == [(strides, offset)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("adapter", ["torch", "mlx"])
def test_a_layout_keeps_the_values(target, adapter, layout):
    values = np.tile(np.arange(12, dtype="float32").reshape(1, 3, 4), (2, 1, 1))
    x = Tensor(values, "float32", layout)
    seen = target(adapter).driver.observe(lambda x: x * x, replace(CALL, tensors={"x": x}, cotangents=(x,)))
    np.testing.assert_array_equal([seen.outputs[0].values, gradient(seen)], [values**2, 2 * values**2])


@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        ("transformer_encoder_layer", "_transformer_encoder_layer_fwd"),
        ("transformer_decoder_layer", "_native_multi_head_attention"),
        ("multi_head_attention", "_native_multi_head_attention"),
    ],
)
def test_attention_layers_take_their_fast_path_without_gradients(target, plain, monkeypatch, op, kernel):
    taken, real = [], getattr(torch, kernel)
    monkeypatch.setattr(torch, kernel, lambda *arguments: taken.append(kernel) or real(*arguments))
    api = next(api for name, api in target("torch").bindings if name == op)
    shapes = dict.fromkeys(("query", "key", "value") if op == "multi_head_attention" else ("x",), (1, 3, 4))
    narrowing = Narrowing(names=("in_proj_bias", "out_proj_bias"), shapes=[shapes], options={"num_heads": [2]})
    calls = (filled.call(api) for filled in plain(op, "float32", narrowing))
    call = next(c for c in calls if c.tensors["in_proj_bias"] and target("torch").observe(c).status == "ok")
    call = replace(call, tensors={**call.tensors, **dict.fromkeys(shapes, next(iter(call.tensors.values())))})
    slow = target("torch").observe(call)
    assert not taken
    fast = target("torch").observe(replace(call, way="no_grad"))
    assert taken
    np.testing.assert_allclose(fast.outputs[0].values, slow.outputs[0].values, 1e-4, 1e-5)

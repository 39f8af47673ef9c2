"""`compare` on small torch models: what it passes, where it finds a difference, and the reason that it gives."""

import copy
import json
import tracemalloc

import numpy as np
import pytest

import layerdiff

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

WIDTH, HEADS, LENGTH = 32, 2, 8


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def compare(original, port, inputs, **more):
    return layerdiff.compare(original, port, inputs, progress=False, **more)


def found(result):
    return [(one.layer, one.stage, one.reason) for one in result.differences]


def unjudged(result):
    return list(result.layers.query("status == 'not judged'").layer)


class Step(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def named(**modules):
    model = nn.Sequential()
    for name, module in modules.items():
        model.add_module(name, module if isinstance(module, nn.Module) else Step(module))
    return model.eval()


def changed(model, **modules):
    port = copy.deepcopy(model)
    for name, module in modules.items():
        setattr(port, name, module if isinstance(module, nn.Module) else Step(module))
    return port


def mlp():
    layers = {"up": nn.Linear(WIDTH, WIDTH), "norm": nn.LayerNorm(WIDTH), "act": nn.GELU(), "drop": nn.Dropout(0.25)}
    return named(**layers, down=nn.Linear(WIDTH, WIDTH), last=nn.Tanh())


def rows():
    return torch.randn(2, LENGTH, WIDTH)


class Attention(nn.Module):
    def __init__(self, fused=False, causal=True, rate=0.0):
        super().__init__()
        torch.manual_seed(1)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.fused, self.causal, self.rate = fused, causal, rate

    def forward(self, x, keys):
        q, k, v = self.qkv(x).view(len(x), LENGTH, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        seen = keys[:, None, None, :] & torch.ones(LENGTH, LENGTH, dtype=bool).tril(0 if self.causal else LENGTH)
        if self.fused:
            y = F.scaled_dot_product_attention(q, k, v, seen, self.rate)
        else:
            y = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~seen, torch.finfo(x.dtype).min).softmax(-1) @ v
        return self.out(y.transpose(1, 2).flatten(2))


def padded(side):
    keys = torch.ones(2, LENGTH, dtype=bool)
    keys[1, slice(3) if side == "left" else slice(-3, None)] = False
    return {"x": rows(), "keys": keys}


def convnet(**options):
    torch.manual_seed(1)
    model = named(conv=nn.Conv2d(3, 8, 3, padding=1, **options), norm=nn.BatchNorm2d(8), act=nn.ReLU(inplace=True))
    model.norm.running_mean.normal_(), model.norm.running_var.uniform_(0.5, 2)
    return model


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_copy_agrees_in_any_dtype(dtype):
    model = mlp()
    result = compare(model, copy.deepcopy(model).to(getattr(torch, dtype)), {"input": rows()})
    assert result
    assert result.first is None
    assert not result.findings
    assert not unjudged(result)
    assert str(result).startswith(f"Sequential and its port agree within {dtype} rounding, forward and backward.")
    assert list(result.layers.query("stage == 'forward'").layer) == ["up", "norm", "act", "drop", "down", "last"]


@pytest.mark.parametrize("fused", [False, True])
def test_a_fused_kernel_agrees_with_its_steps(fused):
    result = compare(Attention(fused), Attention(not fused), padded("right"))
    assert result
    assert not result.findings
    assert not unjudged(result)


def test_a_folded_batch_norm_agrees():
    model = convnet()
    port = named(both=nn.utils.fuse_conv_bn_eval(model.conv, model.norm), act=nn.ReLU())
    result = compare(model, port, torch.randn(2, 3, 6, 6))
    assert result
    assert result.layers.iloc[0].status == "fused"
    assert "were not compared, since the port holds them otherwise" in str(result)


def transposed(layer):
    layer = copy.deepcopy(layer)
    layer.weight.data = layer.weight.data.T.contiguous()
    return layer


@pytest.mark.parametrize(
    ("layer", "wrong", "reason", "words"),
    [
        ("norm", lambda _: nn.LayerNorm(WIDTH, 1e-3), "eps", "eps = 0.001, where the original has 1e-05"),
        ("act", lambda _: nn.GELU("tanh"), "tanh form", "gelu's tanh form"),
        ("act", lambda _: nn.SiLU(), "activation", "with silu"),
        ("last", lambda _: nn.GELU(), "activation", "with gelu"),
        ("drop", lambda _: nn.Dropout(0.25), "training mode", "at a rate of 0.25"),
        ("down", transposed, "transposed weight", "down.weight transposed"),
        ("down", lambda _: nn.Linear(WIDTH, WIDTH), "weight not loaded", "down.weight"),
        ("act", lambda _: torch.atan, None, "No probe explains it"),
        ("act", lambda _: lambda x: F.gelu(x) + torch.sin(x), "extra step", "a further step after it"),
    ],
)
def test_it_names_the_layer_and_the_reason_and_not_what_follows(layer, wrong, reason, words):
    model = mlp()
    result = compare(model, changed(model, **{layer: wrong(getattr(model, layer))}), rows())
    assert not result
    assert found(result) == [(layer, "forward", reason)]
    assert result.first.layer == result.differences[0].partner == layer
    assert words in str(result)


@pytest.mark.parametrize("count", [1, 3])
def test_a_smaller_eps_is_named_in_round_figures_where_the_original_adds_it_in_place(count):
    torch.manual_seed(1)
    result = compare(nn.RMSNorm(64, 1e-5), nn.RMSNorm(64, 1e-6), 0.14 * torch.randn(count, 64), backward=False)
    assert "eps = 1e-06, where the original has 1e-05" in str(result)


def test_further_differences_are_listed_in_order():
    model = mlp()
    port = changed(model, norm=nn.LayerNorm(WIDTH, 1e-3), act=nn.GELU("tanh"), down=transposed(model.down))
    reasons = [("norm", "eps"), ("act", "tanh form"), ("down", "transposed weight")]
    assert [(layer, reason) for layer, _, reason in found(compare(model, port, rows()))] == reasons


def test_a_difference_shows_through_the_noise_of_bfloat16():
    model = mlp()
    assert found(compare(model, changed(model, act=nn.SiLU()).bfloat16(), rows())) == [("act", "forward", "activation")]


def test_padding_and_the_statistics_of_a_batch():
    x = torch.randn(4, 3, 6, 6) + 3
    assert found(compare(convnet(), convnet(padding_mode="reflect"), x)) == [("conv", "forward", "padding")]
    assert found(compare(convnet(), convnet().train(), x)) == [("norm", "forward", "training mode")]


def test_gates_in_another_order():
    model = named(gru=nn.GRU(4, 8, batch_first=True))
    port = copy.deepcopy(model)
    for weight in port.parameters():
        weight.data = weight.data.unflatten(0, (3, -1))[[1, 0, 2]].flatten(0, 1)
    assert found(compare(model, port, torch.randn(2, 3, 4))) == [("gru", "forward", "gate order")]


@pytest.mark.parametrize("fused", [(False, False), (False, True), (True, False)])
def test_a_missing_causal_mask(fused):
    result = compare(Attention(fused[0]), Attention(fused[1], causal=False), padded("right"))
    assert found(result) == [("", "forward", "mask")]


@pytest.mark.parametrize("fused", [False, True])
def test_a_query_that_sees_no_key_has_no_right_value(fused):
    result = compare(Attention(fused), Attention(not fused), padded("left"))
    assert result
    assert [(finding.severity, finding.cause) for finding in result.findings] == [("minor", "mask")]
    assert "1 minor difference" in repr(result)


@pytest.mark.parametrize("rates", [(0, 0.2), (0.2, 0)])
def test_a_dropout_inside_a_kernel_on_one_side(rates):
    result = compare(*(Attention(fused=True, rate=rate) for rate in rates), padded("right"))
    assert found(result) == [("", "forward", "training mode")]


@pytest.mark.parametrize("seed", range(3))
def test_two_models_in_training_may_draw_differently(seed):
    torch.manual_seed(seed)
    model = mlp().train()
    result = compare(model, changed(model, drop=lambda x: x * (torch.rand_like(x) > 0.25) / 0.75), rows())
    assert result
    assert not unjudged(result)
    assert found(compare(model, changed(model, drop=nn.Dropout(0.5)), rows())) == [("drop", "forward", "training mode")]


def test_the_verdict_says_what_could_not_be_judged():
    model = changed(mlp(), drop=lambda x: x + torch.randn_like(x))
    result = compare(model, changed(model, drop=lambda x: x + torch.randn_like(x.double()).float()), rows())
    assert result
    assert set(unjudged(result)) == {"drop"}
    assert "could not be judged" in repr(result)


def test_a_step_in_numpy_is_still_compared():
    def through(function):
        return changed(model, act=lambda x: torch.from_numpy(function(x.detach().numpy())))

    model = mlp()
    assert compare(through(np.sin), through(np.sin), rows())
    assert compare(through(np.sin), through(np.cos), rows()).first.layer == "act"


def test_a_difference_in_the_backward_pass_alone():
    model = changed(mlp(), act=nn.SiLU())
    port = changed(model, act=lambda x: x * torch.sigmoid(x).detach())
    assert [(layer, stage) for layer, stage, _ in found(compare(model, port, rows()))] == [("act", "gradient")]
    result = compare(model, port, rows(), backward=False)
    assert result
    assert set(result.layers.stage) == {"forward"}


@pytest.mark.parametrize("layer", ["down", "norm"])
def test_a_weight_that_does_not_learn(layer):
    model = mlp()
    port = copy.deepcopy(model)
    getattr(port, layer).weight.requires_grad_(False)
    assert found(compare(model, port, rows())) == [(layer, "gradient", "missing gradient")]


def test_a_port_that_returns_probabilities_for_logits():
    model = mlp()
    result = compare(model, named(net=model, end=nn.Softmax(-1)), rows())
    assert found(result) == [("last", "forward", "extra step")]
    assert "further steps: softmax" in str(result)


def test_outputs_are_paired_by_value_or_name_and_must_have_one_size():
    def original(x):
        return {"y": model(x), "total": x.sum(-1)}

    model = mlp()
    assert compare(original, lambda x: (x.sum(-1), model(x)), rows())
    assert "only the original returns total" in str(compare(original, model, rows()))
    result = compare(original, lambda x: {"y": model(x), "total": x.sum(1)}, rows())
    assert not result
    assert "returns (2, 32) as total where the original returns (2, 8) as total" in str(result)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_stray_cast_is_a_difference(dtype):
    model = mlp()
    port = changed(model, act=lambda x: F.gelu(x.to(getattr(torch, dtype))).float())
    assert found(compare(model, port, rows())) == [("act", "forward", "lower precision")]
    assert compare(port, copy.deepcopy(port), rows())


def test_a_port_in_mixed_precision_agrees():
    model = mlp()
    result = compare(model, torch.autocast("cpu", torch.bfloat16)(lambda x: model(x)), rows())
    assert result
    assert "The port computes in bfloat16, first in " in str(result)


def test_only_the_port_overflows():
    model = named(up=nn.Linear(WIDTH, WIDTH), square=torch.square, root=torch.sqrt)
    assert found(compare(model, copy.deepcopy(model).half(), 500 * rows())) == [("square", "forward", "overflow")]


def test_numpy_inputs_and_a_port_that_takes_channels_last():
    model, x = convnet(), np.random.default_rng(0).standard_normal((2, 3, 6, 5))
    port = named(first=lambda x: x.permute(0, 3, 1, 2), net=convnet(), last=lambda x: x.permute(0, 2, 3, 1))
    result = compare(model, port, x, port_inputs=x.transpose(0, 2, 3, 1))
    assert result
    assert not unjudged(result)


def test_a_given_pair_must_match_though_a_later_layer_makes_up_for_it():
    model = named(up=nn.Linear(WIDTH, WIDTH, bias=False), act=nn.ReLU(), down=nn.Linear(WIDTH, WIDTH))
    port = copy.deepcopy(model)
    port.up.weight.data *= 4
    port.down.weight.data /= 4
    assert compare(model, port, rows())
    assert compare(model, port, rows(), pairs={"up": "up"}).first.layer == "up"


def test_bad_input_gets_a_clear_error():
    model, x = mlp(), rows()
    with pytest.raises(ValueError, match=r"module of the port in pairs: 'dwn'.*down"):
        compare(model, model, x, pairs={"down": "dwn"})
    with pytest.raises(ValueError, match=r"pairs joins up, which gives \(2, 8, 32\), with last, which gives \(2, 8\)"):
        compare(model, changed(model, last=lambda x: x.sum(-1)), x, pairs={"up": "last"})
    with pytest.raises(TypeError, match="pairs must be a dict"):
        compare(model, model, x, pairs=["up"])
    with pytest.raises(TypeError, match="port must be a module or a function, not dict"):
        compare(model, {}, x)
    with pytest.raises(ValueError, match="returns no elements"):
        compare(model, model, x[:0])
    with pytest.raises(TypeError, match="holds no tensor"):
        compare(model, model, "some text")


@pytest.mark.parametrize("width", [5, WIDTH])
def test_two_models_with_nothing_in_common(width):
    stranger = named(one=nn.Linear(WIDTH, 7), act=nn.ReLU(), two=nn.Linear(7, width))
    with pytest.raises(ValueError, match="have nothing in common"):
        compare(mlp(), stranger, rows())


def test_a_port_that_was_never_loaded_fails():
    assert found(compare(mlp(), mlp(), rows()))[0] == ("up", "forward", "weight not loaded")


def test_a_model_that_raises_gives_its_own_error_and_how_it_was_called():
    with pytest.raises(RuntimeError, match="cannot be multiplied") as caught:
        compare(mlp(), nn.Linear(5, 5), rows())
    called, role = caught.value.__notes__
    assert "Linear(float32[2, 8, 32])" in called
    assert "That is the port" in role
    assert "port_inputs=" in role


def test_both_models_are_left_as_they_were():
    def state(model):
        tensors = {name: x.tolist() for name, x in model.state_dict().items()}
        hooks = [(one.training, len(one._forward_hooks), len(one._forward_pre_hooks)) for one in model.modules()]
        return tensors, hooks, [x.grad for x in model.parameters()]

    models, x = (convnet().train(), changed(convnet(), act=nn.Dropout()).train()), torch.randn(4, 3, 6, 6)
    before = [*map(state, models), torch.get_rng_state().tolist(), x.tolist()]
    assert not compare(*models, x)
    assert [*map(state, models), torch.get_rng_state().tolist(), x.tolist()] == before
    assert not x.requires_grad


def test_memory_does_not_grow_with_depth():
    def peak(depth):
        model = nn.Sequential(*(one for _ in range(depth) for one in (nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH))))
        tracemalloc.start()
        try:
            assert compare(model, model, x)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    x = torch.randn(4096, WIDTH)
    shallow = peak(2)
    assert peak(6) - shallow < 4 * x.nbytes  # half of what the further layers' values alone would take


def test_a_saved_result_holds_no_tensor(tmp_path):
    def saved(count):
        report = compare(model, changed(model, act=nn.SiLU()), torch.randn(count, WIDTH)).save(tmp_path / str(count))
        return report, sum(path.stat().st_size for path in report.parent.rglob("*"))

    model = mlp()
    (report, small), (_, large) = saved(8), saved(512)
    assert report.name == "report.html"
    assert abs(large - small) < 2000
    assert [one["layer"] for one in json.loads((report.parent / "findings.json").read_text())["findings"]] == ["act"]

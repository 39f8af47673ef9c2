"""`audit` on small torch models with one property each."""

import dataclasses
import json
import math

import numpy as np
import pytest

import layerdiff
from layerdiff.auditing import sampling

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def audit(model, inputs, dtypes=None, **more):
    return layerdiff.audit(model, inputs, dtypes=dtypes, progress=False, **more)


def row(result, layer, stage="forward"):
    return result.layers.query("layer == @layer and stage == @stage").iloc[0]


def majors(result):
    return [(f.layer, f.stage, f.cause) for f in result.findings if f.severity == "major"]


class Step(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def gelu(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * torch.pow(x, 3.0))))


def rms_norm(x):
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6)


def named(**modules):
    model = nn.Sequential()
    for name, module in modules.items():
        model.add_module(name, module if isinstance(module, nn.Module) else Step(module))
    return model


class LanguageModel(nn.Module):
    """It has a tied weight, a layer that is called twice, dropout, steps in place, a mask and a cache."""

    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.qkv = nn.Embedding(50, 16), nn.LayerNorm(16), nn.Linear(16, 48)
        self.act, self.drop, self.stats = Step(gelu), nn.Dropout(0.25), nn.BatchNorm1d(9)
        self.head, self.seen = nn.Linear(16, 50, bias=False), []
        self.head.weight = self.embed.weight

    def forward(self, ids, cache=None):
        x = self.drop(self.embed(ids))
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        hidden = torch.full((9, 9), torch.finfo(x.dtype).min, dtype=x.dtype).triu(1)
        x = x + (q @ k.mT / 4 + hidden).softmax(-1) @ v
        x[:, 0] *= 2
        self.seen.append(ids)
        self.last = x
        if cache is not None:
            cache.keys = torch.cat([cache.keys, k], 1)
            x = x + cache.keys.mean(1, keepdim=True)
        logits = self.head(self.norm(self.act(self.stats(x).relu_())))
        return Output(F.cross_entropy(logits.flatten(0, 1), ids.flatten()), {"logits": logits})


@dataclasses.dataclass
class Output:
    loss: object
    more: dict


class Cache:
    def __init__(self):
        self.keys = torch.randn(3, 2, 16)


@pytest.mark.parametrize("training", [False, True])
def test_a_sound_model_passes_with_every_layer_judged(training):
    inputs = {"ids": torch.randint(50, (3, 9)), "cache": Cache()}
    result = audit(LanguageModel().train(training), inputs, ["float16", "bfloat16", "float32"])
    assert result, str(result)
    table = result.layers
    assert set(table.status) <= {"agreed", "minor"}
    assert "100% of" in str(result)
    held = table.query("dtype == 'float16' and stage == 'forward'")
    assert list(held.layer).count("norm") == 2
    assert (row(result, "qkv").held_to, row(result, "act").held_to) == ("the reference", "itself")
    for dtype, eps in {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23}.items():
        head = table[(table.dtype == dtype) & (table.layer == "head")]
        assert list(head.stage) == ["forward", "gradient"]
        assert (head.own_error.between(eps / 20, 2 * eps) & head.accumulated_error.between(eps / 20, 50 * eps)).all()


def test_the_model_and_its_inputs_are_left_as_they_were():
    model, ids, cache = LanguageModel().train(), torch.randint(50, (3, 9)), Cache()
    model.qkv.weight.grad = gradient = torch.ones(48, 16)
    model.norm.register_forward_hook(lambda *_: None)
    tensors = {name: (x, x.clone()) for name, x in model.state_dict(keep_vars=True).items()}
    keys, draws = cache.keys, torch.get_rng_state()
    audit(model, (ids, cache), "float16")
    assert all(x is tensors[k][0] and torch.equal(*tensors[k]) for k, x in model.state_dict(keep_vars=True).items())
    assert model.qkv.weight.grad is gradient
    assert (gradient == 1).all()
    assert model.embed.weight.grad is None
    assert (model.training, model.seen, hasattr(model, "last"), cache.keys is keys) == (True, [], False, True)
    assert [len(module._forward_hooks) for module in model.modules()].count(0) == len(list(model.modules())) - 1
    assert not nn.modules.module._global_forward_hooks
    assert torch.equal(draws, torch.get_rng_state())


def test_headroom_is_measured_to_the_overflow_inside_a_layer():
    x = torch.randn(4, 32)
    x[2, 5] = 37
    result = audit(named(act=gelu), x, "float16")
    assert result
    assert row(result, "act", "gradient").overflow_headroom == pytest.approx(math.sqrt(65520 / 3) / 37, rel=0.02)
    assert row(result, "act").headroom > 500  # x³ overflows from 40, but the tanh hides that
    assert "from inputs of 148" in str(result)


def test_a_nan_gradient_is_traced_to_its_layer_and_replayed():
    model, x = named(first=nn.Linear(8, 8), act=gelu, last=nn.Linear(8, 8)), 300 * torch.randn(4, 8)
    result = audit(model, x, "float16")
    assert majors(result) == [("act", "gradient", "overflow")]
    assert "Keep in float32: act. Run so, no NaN or inf is left" in str(result)
    assert row(result, "first", "gradient").status == "inconclusive"
    replayed = eval(result.findings[0].case, {"layerdiff": layerdiff, "model": model, "inputs": x})
    assert [(f.severity, f.stage) for f in replayed.findings][:1] == [("major", "gradient")]


def test_an_output_that_does_not_fit_needs_the_module_around_it():
    block = named(grow=lambda x: x * 1e3, norm=nn.LayerNorm(8))
    result = audit(named(block=block, last=nn.Linear(8, 8)), 100 * torch.randn(4, 8), "float16")
    assert majors(result) == [("block.grow", "forward", "overflow")]
    assert "too large for float16" in result.findings[0].message
    assert row(result, "block.grow").headroom < 1
    assert "Keep in float32: block. Run so" in str(result)


def test_an_overflow_that_gives_a_finite_result_is_major():
    result = audit(named(norm=rms_norm, last=nn.Linear(8, 8)), 400 * torch.randn(4, 8), ["float16", "bfloat16"])
    assert majors(result)[0] == ("norm", "forward", "overflow")
    assert {f.dtype for f in result.findings} == {"float16"}
    assert "Keep in float32: norm." in str(result)


def test_a_row_that_is_all_masked_is_traced_to_the_softmax_and_not_to_the_mask():
    hidden = torch.ones(4, 4, dtype=torch.bool).triu()
    model = named(mask=lambda x: x.masked_fill(hidden, -math.inf), soft=nn.Softmax(-1), last=nn.Linear(4, 4))
    assert majors(audit(model, torch.randn(4, 4))) == [("soft", "forward", "NaN or inf")]
    hidden.triu_(1)
    assert audit(model, torch.randn(4, 4), ["float16", "float32"])


def test_a_nan_in_a_weight_is_named():
    model = named(first=nn.Linear(4, 4), last=nn.Linear(4, 4))
    model.last.bias.data[1] = math.nan
    result = audit(model, torch.randn(2, 4))
    assert [f.layer for f in result.findings] == ["last"]
    assert "last.bias" in result.findings[0].message


def test_a_layer_that_loses_digits_is_the_one_to_keep_in_float32():
    def one_pass(x):
        mean = x.mean(-1, keepdim=True)
        return (x - mean) * torch.rsqrt((x * x).mean(-1, keepdim=True) - mean * mean + 1)

    layers = {f"linear{n}": nn.Linear(64, 64) for n in range(8)}
    result = audit(named(norm=one_pass, **layers), (20 + torch.randn(16, 64)).half().float(), "float16")
    assert result
    assert result.layers.query("stage == 'forward'").nlargest(1, "own_error").layer.item() == "norm"
    assert (result.findings[0].layer, result.findings[0].severity) == ("norm", "minor")
    assert "Keep in float32: norm" in str(result)


def test_gradients_that_underflow_get_a_loss_scale():
    model = named(first=nn.Linear(8, 8), last=nn.Linear(8, 8), loss=lambda y: y.float().mean() * 1e-5)
    result = audit(model, torch.randn(4, 8), ["float16", "bfloat16"])
    table = result.layers.query("layer == 'last' and stage == 'gradient'")
    assert list(table.headroom < 1) == [True, False]
    assert "needs a loss scale of" in str(result)


@pytest.mark.parametrize("rows", [4, 3000])
@pytest.mark.parametrize("stage", ["forward", "gradient"])
def test_a_wrong_kernel_of_the_framework_is_major_also_on_sampled_rows(rows, stage):
    class Broken(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            y = op(*args, **kwargs or {})
            if op is {"forward": torch.ops.aten.silu, "gradient": torch.ops.aten.silu_backward}[stage].default:
                y[-1] *= 1.001  # the last row, as after a wrong last tile
            return y

    with Broken():
        result = audit(named(first=nn.Linear(64, 64), act=nn.SiLU()), torch.randn(rows, 64))
    assert majors(result) == [("act", stage, "beyond rounding")]
    assert f"[{rows - 1}, " in result.findings[0].message
    assert (row(result, "act", stage).sampled < 1) == (rows > 4)


LARGE = {
    "linear": lambda: (nn.Linear(24, 40), torch.randn(3, 9, 24)),
    "conv": lambda: (nn.Conv2d(9, 10, 3, stride=2), torch.randn(5, 9, 7, 7)),
    "grouped conv": lambda: (nn.Conv1d(6, 12, 3, groups=3), torch.randn(20, 6, 9)),
    "batch norm": lambda: (nn.BatchNorm2d(12), torch.randn(6, 12, 3, 3)),
    "batch norm at rest": lambda: (nn.BatchNorm1d(12).eval(), torch.randn(60, 12)),
    "layer norm": lambda: (nn.LayerNorm((3, 4)), torch.randn(9, 9, 3, 4)),
    "softmax": lambda: (nn.Softmax(1), torch.randn(9, 7, 9)),
    "pool": lambda: (nn.MaxPool2d(2), torch.randn(12, 6, 6)),
    "embedding": lambda: (nn.Embedding(30, 20), torch.randint(30, (5, 9))),
    "matmul": lambda: (torch.matmul, (torch.randn(6, 1, 9, 10), torch.randn(5, 10, 11))),
    "attention": lambda: (
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True),
        (torch.randn(2, 6, 12, 4), torch.randn(2, 3, 12, 4), torch.randn(2, 3, 12, 4)),
    ),
    "hand-written": lambda: (Step(rms_norm), torch.randn(9, 9, 12)),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_sample_has_the_results_of_the_whole(name, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE", 200)
    monkeypatch.setattr("layerdiff.auditing.own_error.SAMPLE", 200)
    table = audit(*LARGE[name]()).layers
    assert list(table.status) == ["agreed", "agreed"]
    assert table.own_error.max() < 1e-6
    assert table.sampled.min() < 1
    assert set(table.held_to) == {"itself" if name == "hand-written" else "the reference"}


def test_the_distance_to_a_known_defect_is_given_and_a_known_one_can_be_accepted(tmp_path):
    """In torch 2.13, the bfloat16 gradient of an embedding adds up equal indices in 16 bits."""
    if not torch.__version__.startswith("2.13."):
        pytest.skip("the defect is known of torch 2.13")
    model = named(embed=nn.Embedding(4, 8), loss=lambda y: y.float().mean())
    near = row(audit(model, torch.zeros(20, dtype=torch.long), "bfloat16"), "embed", "gradient")
    assert 5 < near.defect_headroom < 100
    assert "known defect" in near.limit
    ids = torch.zeros(4000, dtype=torch.long)
    result = audit(model, ids, "bfloat16")
    assert majors(result) == [("embed", "gradient", "narrow accumulator")]
    assert "known defect" in result.findings[0].note
    assert audit(model, ids, "bfloat16", known="known-findings.toml")


def test_plain_attention_in_float16_meets_no_known_trigger():
    model = named(attend=lambda x: F.scaled_dot_product_attention(x, x.flip(-1), x.flip(-2)))
    result = audit(model, torch.randn(1, 2, 4, 8), "float16")
    attention = result.layers.query("op == 'scaled_dot_product_attention'")
    assert list(attention.held_to) == ["the reference"] * 2
    assert "trigger is met in no layer" in str(result)


class InNumPy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.from_numpy(np.sin(x.detach().numpy()))

    @staticmethod
    def backward(ctx, dy):
        return dy


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, dy):
        return 3 * dy * ctx.saved_tensors[0] ** 2


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_an_opaque_step_is_listed_with_the_share_that_was_judged():
    model = named(a=nn.Linear(4, 4), own=Cube.apply, opaque=InNumPy.apply, b=nn.Linear(4, 4))
    result = audit(model, torch.randn(3, 4))
    assert result
    statuses = dict(result.layers.query("stage == 'gradient'")[["layer", "status"]].values)
    assert statuses == {"a": "agreed", "own": "agreed", "opaque": "not judged", "b": "agreed"}
    assert "75% of 4 layer calls" in str(result)
    assert "opaque (Step): it works outside torch" in str(result)


def test_a_function_is_cast_with_the_weights_and_modules_that_it_refers_to():
    weight, model = torch.randn(4, 4), named(inner=nn.Linear(4, 4))
    result = audit(lambda x: {"y": model(x @ weight)}, np.ones((3, 4)), "bfloat16")
    assert list(result.layers.query("stage == 'forward'").layer) == ["", "inner"]
    assert all(shapes.startswith("bfloat16") for shapes in result.layers.shapes)
    assert model.inner.weight.dtype == weight.dtype == torch.float32


@pytest.mark.parametrize("way", ["autocast", "checkpoint", "reentrant checkpoint", "inference mode", "compiled"])
def test_other_ways_to_call_a_model(way):
    model, x = named(a=nn.Linear(8, 8), act=gelu, norm=nn.LayerNorm(8), b=nn.Linear(8, 8)), torch.randn(3, 8)

    def called(x):
        if "checkpoint" in way:
            return torch.utils.checkpoint.checkpoint(model, x, use_reentrant="reentrant" in way)
        with torch.autocast("cpu", torch.bfloat16, enabled=way == "autocast"):
            return model(x)

    pytest.importorskip("torch.utils.checkpoint")
    with torch.inference_mode(way == "inference mode"):
        result = audit(torch.compile(model) if way == "compiled" else called, x)
    assert list(result.layers.layer[::2]) == ["a", "act", "norm", "b"]
    assert set(result.layers.status) == {"agreed"}
    assert (result.layers.own_error.max() > 1e-4) == (way == "autocast")


def test_every_dtype_gets_the_same_random_numbers():
    model = named(like=lambda x: x * torch.rand_like(x), new=lambda x: x + torch.empty_like(x).normal_())
    assert audit(model, torch.randn(40), ["float32", "float16"]).layers.accumulated_error.max() < 0.01


def test_a_gradient_that_is_zero_but_for_rounding_is_no_finding():
    result = audit(named(key=nn.Linear(8, 8), soft=nn.Softmax(0)), torch.randn(30, 8))
    assert not result.findings
    assert result.layers.own_error.max() < 1e-6


def test_a_product_for_each_expert_is_judged():
    ends = torch.tensor([3, 3, 8], dtype=torch.int32)
    inputs = torch.randn(8, 16), torch.randn(3, 16, 8)
    assert set(audit(lambda x, w: torch._grouped_mm(x, w, ends), inputs, "bfloat16").layers.status) == {"agreed"}


def test_a_saved_result_holds_no_weights(tmp_path):
    model, x = named(first=nn.Linear(300, 300), act=gelu), 300 * torch.randn(40, 300)
    result = audit(model, x, "float16")
    assert result.save(tmp_path / "run").is_file()
    stored = (tmp_path / "run" / "findings.json").read_text()
    assert len(stored) < 15_000
    assert json.loads(stored)["defects"][0]["impact"]
    assert list(layerdiff.load(tmp_path / "run").layers.layer) == list(result.layers.layer)
    with pytest.raises(Exception, match="never overwritten"):
        result.save(tmp_path / "run")


def test_a_model_that_raises_gives_its_own_traceback():
    model = named(first=nn.Linear(4, 4))
    with pytest.raises(RuntimeError, match="cannot be multiplied") as caught:
        audit(model, torch.randn(2, 5), "float16")
    assert any(entry.name == "forward" for entry in caught.traceback)
    assert caught.value.__notes__ == ["layerdiff called Sequential(float32[2, 5]) in float32."]
    assert model.first.weight.dtype == torch.float32
    assert not nn.modules.module._global_forward_pre_hooks


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (lambda: ("gpt2", torch.ones(2)), TypeError, "must be a module or a function"),
        (lambda: (nn.ReLU(), "some text"), TypeError, "holds no tensor"),
        (lambda: (lambda x: x, np.ones(2)), TypeError, "cannot tell the framework"),
        (lambda: (nn.ReLU(), torch.ones(2), "int32"), ValueError, "dtypes must be"),
        (lambda: (nn.ReLU(), torch.ones(2), "flaot16"), ValueError, "did you mean"),
        (lambda: (nn.Flatten(), torch.ones(2, 2, 2)), ValueError, "no layer of Flatten could be judged"),
        (lambda: (nn.LazyLinear(2), torch.ones(2)), ValueError, "no values yet"),
    ],
)
def test_bad_input_names_its_cause(arguments, error, words):
    with pytest.raises(error, match=words):
        audit(*arguments())


def test_a_cast_to_16_bits_inside_a_layer_is_an_own_error_and_no_finding():
    result = audit(named(mixed=lambda x: (x.bfloat16() * 3).float() + 1), torch.randn(8, 16))
    assert row(result, "mixed").own_error > 1e-4
    assert result.findings == []

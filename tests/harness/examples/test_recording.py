"""A program must give what its framework gives in float64, on other values than it was recorded with."""

import numpy as np
import pytest

from layerdiff.adapters.call import Call, Tensor
from layerdiff.adapters.discovery.registry import load_driver, load_named
from layerdiff.cases.model.dtypes import HALF, SINGLE
from layerdiff.numerics.noise import Arithmetic
from layerdiff.numerics.replay import Interpreter

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
F, jnp = torch.nn.functional, jax.numpy


def through_views(x, w):
    y = torch.zeros_like(x)
    y[:, :2] = x[:, 2:4].exp()
    y[1].mul_(w[0]).add_(1)
    return y.unsqueeze_(0).relu_()


def with_out(x, w):
    scale = torch.empty(0, dtype=x.dtype)
    torch.sigmoid(w.detach(), out=scale)
    return x @ scale


def heads(x):
    return x.reshape(1, 2, 4, 3)


def scanned(x, w):
    last, each = jax.lax.scan(lambda h, row: (jnp.tanh(h @ w + row), h * row), x[0], x, reverse=True)
    return last + each


TORCH = {
    "writes through views": through_views,
    "out=": with_out,
    "copy": lambda x, w: torch.ops.aten.copy(x.detach(), w[0].detach()) * x,
    "norms": lambda x, w: F.layer_norm(x, [6], w[0], w[1]) + F.group_norm(x, 2) + F.rms_norm(x, [6]) + x.std(0),
    "batch norm": lambda x, w: F.batch_norm(x, None, None, w[0], w[1], training=True),
    "activations": lambda x, w: F.gelu(x) + F.mish(x) * F.softplus(w[0]) + F.logsigmoid(x) + F.elu(x) + F.hardswish(x),
    "attention": lambda x, w: F.scaled_dot_product_attention(heads(x), heads(x), heads(w[:4]), is_causal=True),
    "losses": lambda x, w: F.cross_entropy(x, torch.tensor([1, -100, 0, 5]), label_smoothing=0.1),
    "huber": lambda x, w: F.huber_loss(x, w[:4]),
    "convolution": lambda x, w: F.max_pool1d(F.conv1d(x[None], w[:4, :4, None], w[5, :4], padding=1), 2),
    "averages": lambda x, w: F.avg_pool2d(F.interpolate(x[None, None], scale_factor=2, mode="bilinear"), 3) * w[0, 0],
    "selection": lambda x, w: x.topk(2)[0].cumsum(1) + w[[0, 0, 2, 1]].sort()[0][:, :2] + x.max(1)[0][:, None],
    "complex": lambda x, w: torch.view_as_real(torch.view_as_complex(x.reshape(4, 3, 2)) * torch.exp(1j * w[0, :3])),
    "embedding": lambda x, w: F.embedding(torch.tensor([3, 3, 0, 1]), w) * F.normalize(x) * torch.arange(6),
}  # fmt: skip
JAX = {
    "scan": scanned,
    "activations": lambda x, w: jax.nn.gelu(x, False) * jax.nn.softplus(w[0]) + jax.nn.relu(x) + jax.nn.logsumexp(x),
    "attention": lambda x, w: jnp.einsum("bqk,kd->dbq", jax.nn.softmax(heads(x)[0]), w[:3]),
    "indexing": lambda x, w: x.at[jnp.array([0, 0, 2])].add(w[:3]) * w[jnp.array([5, 5, 1, 0])],
    "padding": lambda x, w: jax.lax.pad(x, w[0, 0], [(1, -1, 1), (-2, 2, 0)])[::2, ::-1].cumsum(1),
    "convolution": lambda x, w: jax.lax.conv(x[None], w[:4, :4, None], [1], "SAME"),
    "pool": lambda x, w: jax.lax.reduce_window(x @ w, -np.inf, jax.lax.max, (2, 2), (2, 2), "VALID"),
    "selection": lambda x, w: jax.lax.top_k(x, 2)[0] + jnp.sort(w)[:4, :2] + jnp.stack(jnp.split(x, 3, 1)).max(0),
    "collectives": lambda x, w: jax.vmap(lambda row: row * jax.lax.pmean(row @ w, "rows"), axis_name="rows")(x),
    "segments": lambda x, w: jax.ops.segment_max(x @ w, jnp.array([1, 0, 1, 1]), 2),
    "branches": lambda x, w: jax.lax.cond(x.sum() > 0, lambda: x @ w, lambda: jax.checkpoint(jnp.sin)(x)),
    "windows": lambda x, w: jax.lax.dynamic_update_slice(x, jax.lax.dynamic_slice(w, (5, 1), (2, 2)), (1, 9)),
}


@pytest.mark.parametrize(("framework", "name"), [*(("torch", n) for n in TORCH), *(("jax", n) for n in JAX)])
def test_a_program_gives_the_frameworks_outputs_and_gradients(framework, name):
    function, random = {"torch": TORCH, "jax": JAX}[framework][name], np.random.default_rng(0)

    def drawn(*cotangents):
        tensors = {name: Tensor(random.normal(size=shape), "float64") for name, shape in (("x", (4, 6)), ("w", (6, 6)))}
        return Call("f", "f", tensors, {}, ("x", "w"), tuple(Tensor(dy, "float64") for dy in cotangents))

    program = load_named(f"{framework}.recording:record")(lambda x, w: [function(x, w)], drawn(), "cpu", ())
    dy = random.normal(size=program.shape(program.outputs[0]))
    call = drawn(dy)
    seen = load_driver(framework, "eager" if framework == "torch" else "compiled", "cpu").observe(function, call)
    given = {value: call.tensors[name].values for name, value in program.inputs.items()}
    results = Interpreter(program).plain({**given, program.cotangents[0]: dy})
    assert seen.status == "ok"
    wanted = {0: seen.outputs[0], **{name: dx for name, dx in seen.gradients.items() if dx}}
    assert results.keys() == wanted.keys()
    for item, tensor in wanted.items():
        np.testing.assert_allclose(results[item], tensor.values, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", [*TORCH, "vast"])
def test_a_device_gives_the_hosts_results_and_noise(name, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    function = TORCH.get(name, lambda x, w: (x @ w.T).softmax(-1).sum(0).log())
    random, shapes = np.random.default_rng(0), [(4, 6), (6, 6)] if name in TORCH else [(1500, 4), (1400, 4)]
    tensors = {name: Tensor(random.normal(size=shape), "float32") for name, shape in zip("xw", shapes, strict=True)}
    record = load_named("torch.recording:record")
    program = record(lambda x, w: [function(x, w)], Call("f", "f", tensors, {}, ("x", "w")), "cpu", ())
    given = {value: tensors[name].values for name, value in program.inputs.items()}
    given[program.cotangents[0]] = random.normal(size=program.shape(program.outputs[0]))

    def runs(replay):
        yield replay.exact(given)[0]
        yield replay.nudged(given, 1, rising=True)
        yield replay.noisy(given, Arithmetic(HALF, 1), given)
        yield replay.noisy(given, Arithmetic(SINGLE, 3))

    there = Interpreter(program, load_named("torch.device_array:sender")(device))
    for got, want in zip(runs(there), runs(Interpreter(program)), strict=True):
        for item in want:
            np.testing.assert_allclose(got[item], want[item], rtol=1e-5, atol=1e-6)

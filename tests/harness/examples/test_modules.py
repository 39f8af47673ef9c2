import copy

import pytest

import layerdiff

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
nn, F = torch.nn, torch.nn.functional


def trained(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        nn.init.normal_(parameter, 0.3)
    return module


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm = nn.Linear(6, 8), nn.BatchNorm1d(8)

    def forward(self, x):
        return self.norm(F.gelu(self.up(x)))


class Detached(Plain):
    def forward(self, x):
        bias = self.up.bias
        return self.norm(F.gelu(F.linear(x, self.up.weight, 0.5 * bias + 0.5 * bias.detach())))


@pytest.mark.parametrize(
    ("module", "op"),
    [
        (nn.LayerNorm(64, eps=1e-3), "layer_norm"),
        (nn.Linear(5, 7), "linear"),
        (nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), "conv2d"),
        (nn.Embedding(9, 4, padding_idx=2), "embedding"),
        (nn.BatchNorm1d(5).eval(), "batch_norm"),
        (nn.RMSNorm(8), "rms_norm"),
        (nn.MaxPool2d(2), "max_pool2d"),
        (nn.LeakyReLU(0.3), "leaky_relu"),
    ],
)
def test_a_module_passes_with_its_own_parameters_and_options(module, op):
    result = layerdiff.check(trained(module), op, dtypes=["float32", "float64"], cases=16)
    assert result, str(result)
    assert result.agreed > 10


def test_parameters_of_one_name_get_one_value_and_the_modules_stay_as_they_were():
    kernel, reference = Plain().eval(), trained(Plain()).eval()
    before = copy.deepcopy([kernel.state_dict(), reference.state_dict()])
    how = {"dtypes": ["f32", "f64"], "cases": 24, "contiguous": True}  # torch's batch norm misreads a strided weight
    result = layerdiff.check(kernel, against=reference, inputs=(torch.randn(5, 6),), **how)
    assert result, str(result)
    assert result.dtypes == ("float64", "float32")
    torch.testing.assert_close([kernel.state_dict(), reference.state_dict()], before, rtol=0, atol=0)
    assert all(parameter.grad is None for module in (kernel, reference) for parameter in module.parameters())


def test_a_parameters_gradient_is_judged():
    kernel = Detached()
    result = layerdiff.check(kernel, against=Plain(), inputs=(torch.randn(5, 6),), cases=1)
    assert {witness.result for f in result.findings if f.severity == "major" for witness in f.causes} == {"dup.bias"}
    assert kernel.norm.num_batches_tracked == 0


def test_a_parameter_that_only_one_has_keeps_its_value():
    layer = trained(nn.Linear(4, 3))
    result = layerdiff.check(nn.Sequential(layer), against=layer, inputs=(torch.randn(2, 4),), cases=12)
    assert result
    assert "kernel.0.weight" in result.notes[0]


def test_a_parameter_that_the_op_lacks_points_to_against():
    with pytest.raises(TypeError, match=r"has the parameter .* use against="):
        layerdiff.check(Plain(), "linear")


@pytest.mark.parametrize("library", ["linen", "nnx"])
def test_flax(library):
    jax, linen, nnx = map(pytest.importorskip, ("jax", "flax.linen", "flax.nnx"))
    x = jax.random.normal(jax.random.key(0), (3, 8))
    made = {"linen": linen.RMSNorm, "nnx": lambda **options: nnx.RMSNorm(8, rngs=nnx.Rngs(0), **options)}[library]
    assert layerdiff.check(made(epsilon=1e-3), "rms_norm", inputs=(x,), cases=4).pinned["eps"] == 1e-3
    assert layerdiff.check(made(), against=made(), inputs=(x,), cases=4)
    assert not layerdiff.check(made(epsilon=0.1), against=made(), inputs=(x,), cases=1, gradients=False)


def test_equinox():
    equinox, jax = pytest.importorskip("equinox"), pytest.importorskip("jax")
    result = layerdiff.check(equinox.nn.Linear(5, 3, key=jax.random.key(0)), "linear", dtypes="float32", cases=4)
    assert result
    assert result.tried["Gradients"] == ["x", "weight", "bias"]


def test_keras():
    layer = pytest.importorskip("keras").layers.Dense(3)
    layer.build((None, 5))
    result = layerdiff.check(layer, "linear", dtypes=["float32", "bfloat16"], cases=8)
    assert result, str(result)
    assert result.tried["Gradients"] == ["x", "weight", "bias"]
    assert layer.compute_dtype == "float32"


def test_what_a_documented_fast_variance_loses_is_minor():
    jax, linen = map(pytest.importorskip, ("jax", "flax.linen"))
    x = 300 + jax.random.normal(jax.random.key(0), (3, 32))
    result = layerdiff.check(linen.LayerNorm(), "layer_norm", inputs=(x,), cases=1, gradients=False)
    assert result
    assert "documented trade" in {finding.cause for finding in result.findings}


@pytest.mark.parametrize(("mean", "epsilon", "passes"), [(300, 1e-6, True), (0, 1e-2, False)])
def test_against_a_stable_variance_only_the_rounding_of_a_fast_one_is_minor(mean, epsilon, passes):
    jax, linen = map(pytest.importorskip, ("jax", "flax.linen"))
    x = mean + jax.random.normal(jax.random.key(0), (3, 32))
    stable = linen.LayerNorm(use_fast_variance=False)
    result = layerdiff.check(linen.LayerNorm(epsilon), against=stable, inputs=(x,), cases=1, gradients=False)
    assert bool(result) == passes
    assert ("documented trade" in {finding.cause for finding in result.findings}) == passes

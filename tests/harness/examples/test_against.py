from functools import partial

import numpy as np
import pytest

import layerdiff

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("few_sizes")
F = torch.nn.functional


def randn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def majors(result):
    return {(f.stage, witness.cause) for f in result.findings if f.severity == "major" for witness in f.causes}


def check(kernel, reference, *inputs, cases=30, **more):
    return layerdiff.check(kernel, against=reference, inputs=inputs, cases=cases, **more)


def fails(kernel, reference, *inputs, **more):
    """For a fault that shows on the inputs as they are, and so needs no search."""
    return not check(kernel, reference, *inputs, cases=1, **more)


def with_gradient(forward, backward):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, dy):
            return backward(*ctx.saved_tensors, dy)

    return Custom.apply


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def attention(q, k, v):
    return torch.softmax(q @ k.transpose(-1, -2) / q.shape[-1] ** 0.5, -1) @ v


def test_a_sound_kernel_passes_in_the_inputs_dtype():
    result = check(
        lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), rms_norm, randn(3, 16).bfloat16(), randn(16).bfloat16()
    )
    assert result
    assert result.dtypes == ("bfloat16",)
    assert result.agreed > 30


def test_another_eps_fails_and_replays_from_its_id():
    def kernel(x, weight):
        return F.rms_norm(x, weight.shape, weight, 1e-5)

    inputs = randn(3, 16), randn(16)
    first = check(kernel, rms_norm, *inputs).findings[0]
    assert (first.severity, first.stage) == ("major", "forward")
    assert first.case.startswith("ld1-against_rms_norm-")
    assert not check(kernel, rms_norm, *inputs, case=first.case)
    assert check(rms_norm, rms_norm, *inputs, case=first.case)


def test_a_wrong_gradient_alone_is_found():
    kernel = with_gradient(F.silu, lambda x, dy: dy * torch.sigmoid(x))
    assert majors(check(kernel, F.silu, randn(4, 8))) == {("gradient", "wrong formula")}


def test_the_references_own_casts_do_not_blunt_it():
    """It is run in float64, so a float64 kernel is held to float64 even if the reference narrows."""
    x, w = randn(3, 16).double(), randn(16).double()
    assert check(lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), rms_norm, x, w)
    assert fails(lambda x, w: F.rms_norm(x, w.shape, w, 1e-6) * (1 + 1e-11), rms_norm, x, w)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_flash_attention_passes_against_a_plain_softmax(dtype):
    qkv = [randn(1, 2, 9, 8, seed=seed) for seed in range(3)]
    assert check(F.scaled_dot_product_attention, attention, *qkv, dtypes=dtype, cases=48)
    other_scale = partial(F.scaled_dot_product_attention, scale=0.3)
    assert fails(other_scale, attention, *qkv, dtypes=dtype, gradients=False)


@pytest.mark.parametrize(("slope", "right"), [(0.0, True), (0.5, True), (1.0, True), (2.0, False)])
def test_any_slope_between_the_sides_of_a_kink_is_right(slope, right):
    kernel = with_gradient(torch.relu, lambda x, dy: dy * torch.where(x == 0, slope, x > 0).to(dy.dtype))
    assert bool(check(kernel, torch.relu, torch.tensor([-1.0, 0.0, 2.0, 0.0, 0.5]), cases=12)) == right


def test_a_tie_may_be_shared_in_any_way_but_not_counted_twice():
    def first(x):
        return x.max(-1).values

    def shared(x):
        return x.amax(-1)

    x = torch.tensor([[1.0, 3.0, 3.0, 3.0, 2.0], [0.0, 0.0, 0.0, 0.0, 0.0]])
    assert check(first, shared, x)
    assert check(shared, first, x)
    twice = with_gradient(shared, lambda x, dy: dy[..., None] * (x == x.amax(-1, keepdim=True)))
    assert majors(check(twice, first, x)) == {("gradient", "tie or kink")}


def on_own_tensor(kernel, reference, x):
    """Whether it passes on these values. The others that a check draws go to the reference."""
    return bool(check(lambda y: kernel(y) if torch.equal(y, x) else reference(y), reference, x, cases=1))


def tied_rows(width, tied):
    x = randn(5, width)
    x[1, :tied], x[3, -2:] = 9, 7
    return x


def row_maximum(x):
    return x.max(-1).values


@pytest.mark.parametrize(("width", "tied"), [(6, 2), (6, 3), (300, 300)])
def test_any_pick_or_share_passes_in_a_tied_row(width, tied):
    x = tied_rows(width, tied)
    for pick in {0, 1, tied // 3, tied - 1}:
        winners = x.argmax(-1).index_fill(0, torch.tensor(1), pick)
        assert on_own_tensor(lambda x, winners=winners: x.gather(1, winners[:, None])[:, 0], row_maximum, x)
    assert on_own_tensor(lambda x: x.amax(-1), row_maximum, x)
    assert on_own_tensor(row_maximum, lambda x: x.amax(-1), x)


@pytest.mark.parametrize(("width", "tied"), [(6, 2), (6, 3), (300, 300)])
@pytest.mark.parametrize("reference", [row_maximum, lambda x: x.amax(-1)])
def test_a_tie_gives_no_room_to_other_rows(width, tied, reference):
    def backward(x, dy):
        dx = dy[:, None] * F.one_hot(x.argmax(-1), width)
        dx[2] = 0.99 * dx[2] + 0.01 * dx[2].roll(1)  # which keeps the total
        return dx

    assert not on_own_tensor(with_gradient(row_maximum, backward), reference, tied_rows(width, tied))


def test_a_tie_gives_no_room_to_the_indices_of_other_rows():
    def chosen(row, index):
        return lambda x: x.argmax(-1).index_fill(0, torch.tensor(row), index)

    x = tied_rows(6, 3)
    assert on_own_tensor(chosen(1, 1), lambda x: x.argmax(-1), x)
    assert not on_own_tensor(chosen(2, abs(int(x[2].argmax()) - 1)), lambda x: x.argmax(-1), x)


def test_what_the_reference_writes_to_is_a_result():
    def step(p, g):
        p.add_(g, alpha=-0.1)

    inputs = randn(4, 6), randn(4, 6, seed=1)
    before = inputs[0].clone()

    def same(p, g):
        p -= 0.1 * g

    def wrong(p, g):
        p -= 0.11 * g

    assert check(same, step, *inputs)
    assert fails(wrong, step, *inputs)
    assert torch.equal(inputs[0], before)


def test_a_reference_may_branch_on_its_values():
    def clipped(x):
        norm = x.norm()
        return x / norm if norm > 1 else x.clone()

    assert check(lambda x: x / x.norm().clamp(min=1), clipped, randn(3, 4))
    assert not check(lambda x: x / x.norm(), clipped, randn(3, 4))


def test_an_overflow_that_the_reference_has_too_is_minor():
    def narrow(x):
        return x / (x * x).sum(-1, keepdim=True).add(1).sqrt()

    def wide(x):
        return narrow(x.float()).to(x.dtype)

    x = randn(3, 16).half()
    same = check(narrow, narrow, x)
    assert same
    assert "overflow" in {f.cause for f in same.findings}
    assert ("forward", "overflow") in majors(check(narrow, wide, x))


def test_an_overflow_that_does_the_reference_no_harm_excuses_nothing():
    """The gradient of logaddexp divides by 1 + exp(b - a)."""
    a, b = 200 * randn(4, 8), 200 * randn(4, 8, seed=1)
    assert check(torch.logaddexp, torch.logaddexp, a, b)
    result = check(lambda a, b: (a.exp() + b.exp()).log(), torch.logaddexp, a, b, cases=1)
    assert "forward" in {stage for stage, _ in majors(result)}


def test_cancellation_is_not_called_a_wrong_formula():
    def careful(x):
        return 2 * torch.sin(x / 2e4) ** 2

    result = check(lambda x: 1 - torch.cos(x / 1e4), careful, randn(4, 8), dtypes=["float32", "float64"])
    assert not result
    assert not {f.cause for f in result.findings} & {"wrong formula"}


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: torch.linalg.inv(x), "aten.linalg_inv_ex"),
        (lambda x: F.dropout(x, 0.1), "random"),
        (lambda x: x * torch.from_numpy(np.tanh(x.detach().numpy())), "outside its framework"),
        (lambda x: x @ x[:2], "it raised RuntimeError"),
    ],
)
def test_a_step_that_cannot_be_modelled_is_named(reference, words):
    with pytest.raises(ValueError, match=words):
        check(reference, reference, randn(4, 4))


def test_none_in_place_of_a_by_product_is_noted():
    result = check(lambda x: (x.exp(), None), lambda x: {"y": x.exp(), "more": x.sin()}, randn(5), cases=8)
    assert result
    assert "None for 1 result" in result.notes[0]


def test_arguments_that_do_not_go_together():
    with pytest.raises(TypeError, match="needs inputs="):
        layerdiff.check(F.silu, against=F.silu, framework="torch")
    with pytest.raises(TypeError, match="leave out the op's name"):
        layerdiff.check(F.silu, "silu", against=F.silu, inputs=(randn(3),))
    with pytest.raises(TypeError, match="needs framework="):
        layerdiff.check(F.silu, "silu")


def test_in_jax():
    jax = pytest.importorskip("jax")

    def swiglu(x, w):
        gate, up = jax.numpy.split(x @ w, 2, axis=-1)
        return jax.nn.silu(gate) * up

    def kernel(activation):
        return lambda x, w: activation(x @ w[:, : w.shape[1] // 2]) * (x @ w[:, w.shape[1] // 2 :])

    inputs = [jax.numpy.asarray(randn(*shape).numpy()) for shape in ((3, 5), (5, 8))]
    assert check(kernel(lambda g: g * jax.nn.sigmoid(g)), swiglu, *inputs, cases=8)
    assert fails(kernel(jax.nn.gelu), swiglu, *inputs)
    with pytest.raises(ValueError, match="the primitive fft"):
        check(swiglu, lambda x, w: jax.numpy.fft.fft(x @ w).real, *inputs)


def test_experts_that_are_chosen_in_python_get_no_false_alarm():
    def experts(x, gate, weights):
        chosen, y = (x @ gate).argmax(-1), torch.zeros_like(x)
        for expert in chosen.unique():
            (rows,) = torch.where(chosen == expert)
            y[rows] = torch.tanh(x[rows] @ weights[int(expert)])
        return y

    inputs = randn(40, 8), randn(8, 3), randn(3, 8, 8)
    assert check(experts, experts, *inputs, dtypes="float16", gradients=False)
    assert fails(lambda x, gate, weights: experts(x, gate, weights.flip(0)), experts, *inputs, gradients=False)


def test_a_layout_that_the_reference_refuses_too_is_no_finding():
    def viewed(x):
        return x.view(-1).exp()

    result = check(viewed, viewed, randn(3, 4))
    assert result
    assert result.unsupported
    assert not check(viewed, lambda x: x.reshape(-1).exp(), randn(3, 4))


def test_what_the_reference_itself_loses_in_16_bits_is_minor():
    """torch 2.13 adds up a layer norm's bias gradient in bfloat16, on the CPU."""

    def fused(x, bias):
        return F.layer_norm(x, bias.shape, torch.ones_like(bias), bias)

    def plain(x, bias):
        return F.layer_norm(x, bias.shape) + bias

    inputs = randn(4000, 4).bfloat16(), randn(4).bfloat16()
    if not fails(fused, plain, *inputs):
        pytest.skip("this torch adds it up in float32")
    same = check(fused, fused, *inputs, cases=1)
    assert same
    assert "narrow accumulator" in {witness.cause for f in same.findings for witness in f.causes}


def test_a_dtype_that_the_reference_refuses_is_noted():
    weight = randn(8, 4)
    result = check(lambda x: x @ weight.to(x.dtype), lambda x: x @ weight, randn(3, 8), dtypes=["f32", "f64"], cases=8)
    assert result.dtypes == ("float32",)
    assert "refuses the inputs in float64" in result.notes[0]

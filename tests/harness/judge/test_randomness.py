"""Random layers are held to what is true of any draw: sound kernels pass, and each kind of fault is named."""

import numpy as np
import pytest

import layerdiff
from layerdiff import reference
from layerdiff.cases.declare.chance import Event, Reading
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.judge.randomness import unlikely_event

torch = pytest.importorskip("torch")
F = torch.nn.functional


def mask(x, keep):
    return torch.rand(x.shape) < keep


def by_product(x, p):
    return x * mask(x, 1 - p) / (1 - p)


def unscaled(x, p):
    return x * mask(x, 1 - p)


def keeps_too_many(x, p):
    return x * mask(x, 1.1 - p) / (1 - p)


def new_mask_backward(x, p):
    other = by_product(x, p)
    return by_product(x, p).detach() + (other - other.detach())


def noise_of_the_variance(x, std):
    return x + torch.randn_like(x) * std**2


def uniform_noise(x, std):
    return x + (torch.rand_like(x) - 0.5) * std * 12**0.5


def gumbel(x, tau, sign=1):
    x = x - x.amax(-1, keepdim=True).detach()  # or a row of finfo.min would overflow
    return ((x - sign * torch.empty_like(x).exponential_().log()) / tau).softmax(-1)


def majors(function, op, **options):
    torch.manual_seed(0)
    shapes = [(3, 2, 4), (400, 10, 5)]
    result = layerdiff.check(
        function, op, framework="torch", dtypes="float32", cases=16, shapes=shapes, options=options
    )
    return {(finding.stage, finding.cause) for finding in result.findings if finding.severity == "major"}


RATE, VALUE, GRADIENT = ("forward", "wrong rate"), ("forward", "fits no draw"), ("gradient", "fits no draw")


@pytest.mark.parametrize(
    ("function", "op", "options"),
    [
        (by_product, "dropout", {"p": 0.3}),
        (lambda x, std: x + std * torch.randn_like(x), "gaussian_noise", {"std": 0.3}),
        (lambda x, p: x * (1 + torch.randn_like(x) * (p / (1 - p)) ** 0.5), "gaussian_dropout", {"p": 0.3}),
        (lambda x, tau: gumbel(x, tau), "gumbel_softmax", {"tau": 0.3}),
        (lambda x, training: F.rrelu(x, training=training), "rrelu", {"training": True}),
    ],
)
def test_a_sound_layer_passes(function, op, options):
    assert majors(function, op, **options) == set()


@pytest.mark.parametrize(
    ("function", "op", "options", "fault"),
    [
        (unscaled, "dropout", {"p": 0.3}, VALUE),
        (keeps_too_many, "dropout", {"p": 0.3}, RATE),
        (new_mask_backward, "dropout", {"p": 0.3}, GRADIENT),
        (by_product, "channel_dropout", {"p": 0.3}, VALUE),
        (noise_of_the_variance, "gaussian_noise", {"std": 0.3}, RATE),
        (uniform_noise, "gaussian_noise", {"std": 0.3}, RATE),
        (lambda x, tau: gumbel(x * 0.5, 0.5 * tau), "gumbel_softmax", {"tau": 0.3}, RATE),
        (lambda x, tau: gumbel(x, 1.0), "gumbel_softmax", {"tau": 0.3}, GRADIENT),
        (lambda x, training: F.rrelu(x, 0.1, 0.4, training), "rrelu", {"training": True}, VALUE),
        (lambda x, training: F.rrelu(x), "rrelu", {"training": True}, RATE),
    ],
)
def test_a_fault_is_named(function, op, options, fault):
    assert fault in majors(function, op, **options)


def test_evaluation_must_be_the_identity():
    assert "forward" in {stage for stage, _ in majors(lambda x, training: F.dropout(x), "dropout", training=False)}


@pytest.mark.parametrize(("count", "fine", "rare"), [(100, 60, 70), (70_000, 21_800, 22_100)])
def test_a_rate_is_wrong_only_far_beyond_chance(count, fine, rare):
    def unlikely(events):
        happened = np.arange(count) < events
        return unlikely_event(Reading(happened, [Event("e", 0.3, happened, happened, "")]), PRECISIONS["float64"])

    assert not unlikely(fine)  # over six standard deviations out
    assert unlikely(rare)


def test_the_reference_draws_from_its_seed_or_takes_the_draw():
    x = np.ones(10_000)
    y, pullback = reference.dropout(x, 0.2, seed=1)
    assert (set(y), (y == 0).mean()) == ({0, 1.25}, pytest.approx(0.2, abs=0.02))
    assert np.array_equal(pullback(x)[0], y)
    assert not np.array_equal(y, reference.dropout(x, 0.2, seed=2)[0])
    assert reference.dropout([1, 2], 0.5, noise=[0, 1])[0].tolist() == [0, 4]
    normal, _ = reference.alpha_dropout(np.random.default_rng(0).standard_normal(100_000), 0.3, training=True)
    assert (normal.mean(), normal.std()) == pytest.approx((0, 1), abs=0.02)

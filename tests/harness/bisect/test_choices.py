"""What a bisection installs, which failure it follows and where it looks next."""

import itertools
from types import SimpleNamespace

import pytest
from packaging.version import Version

from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.bisect.halving import boundary
from layerdiff.bisect.releases import parse_ends, releases_between
from layerdiff.bisect.replay import ReleaseReplay, SeenFault
from layerdiff.bisect.requirements import requirements_for
from layerdiff.bisect.trail import trail_of
from layerdiff.errors import Missing, UsageError

NAN = SeenFault("f", "gradient", "NaN or inf", True)
WRONG = SeenFault("f", "forward", "wrong number", True)
DIGITS = SeenFault("f", "forward", "wrong number", False)
ELSEWHERE = SeenFault("g", "gradient", "NaN or inf", True)


def having(*faults):
    return ReleaseReplay(faults)


def test_every_change_is_found_whatever_is_skipped():
    for change, *usable in itertools.product(range(1, 8), *[(True, False)] * 6):
        answers = [(place >= change) if ok else None for place, ok in enumerate([True, *usable, True])]
        last = max(place for place, answer in enumerate(answers) if answer is False)
        assert boundary(8, answers.__getitem__) == (last, answers.index(True))


def test_a_thousand_releases_take_ten_tries():
    tried = []
    assert (boundary(1000, lambda place: tried.append(place) or place >= 317), len(tried)) == ((316, 317), 10)


def test_the_same_failure_is_followed():
    trail = trail_of(having(), having(DIGITS, NAN), "1", "2")
    seen = [having(WRONG, NAN), having(DIGITS), having(ELSEWHERE), having(WRONG), ReleaseReplay(unjudged={"f": "no"})]
    assert [trail.mark(one).word for one in seen] == ["bad", "good", "good", "skipped", "skipped"]


def test_a_fault_that_both_ends_have_is_set_aside():
    trail = trail_of(having(WRONG), having(WRONG, NAN), "1", "2")
    assert (trail.fault, trail.mark(having(WRONG)).word) == (NAN, "good")


@pytest.mark.parametrize(
    ("good", "bad", "error", "message"),
    [
        (having(), having(), UsageError, "does not fail on 2"),
        (having(NAN), having(NAN, DIGITS), UsageError, "fails on 1 too"),
        (having(WRONG), having(NAN), UsageError, "1 is given as --good, but it fails in another way"),
        (ReleaseReplay(problem="it is gone"), having(NAN), Missing, "1 cannot be tried, since it is gone"),
        (having(), ReleaseReplay(unjudged={"f": "it lacks f"}), Missing, "2 cannot be tried, since it lacks f"),
    ],
)
def test_ends_that_are_not_as_they_are_said_to_be(good, bad, error, message):
    with pytest.raises(error, match=message) as raised:
        trail_of(good, bad, "1", "2")
    assert raised.type is error


@pytest.mark.parametrize(
    ("target", "api", "package", "more", "wanted"),
    [
        ("jax:cpu", "jax.nn.relu", None, [], "jax[cpu]==1 numpy"),
        ("jax:cuda", "jax.nn.relu>optax.l2_loss", None, [], "jax[cuda12]==1 optax numpy"),
        ("jax:cpu", "flax.nnx.Conv", "Flax", ["jax==0.7"], "flax==1 jax[cpu] numpy jax==0.7"),
        ("torch:cpu", "torch.relu", None, ["numpy<2"], "torch==1 numpy numpy<2"),
        ("tensorflow:cpu", "keras.layers.ReLU", "tensorflow-cpu", [], "tensorflow-cpu==1 keras numpy"),
        ("keras-jax:cpu", "keras.ops.relu", None, [], "keras==1 jax[cpu] numpy"),
        ("keras-torch:cpu", "keras.ops.relu", "torch", [], "torch==1 keras numpy"),
        ("mlx:cpu", "mlx.nn.relu", None, [], "mlx[cpu]==1 numpy"),
    ],
)
def test_what_is_installed(target, api, package, more, wanted):
    adapter, device = target.split(":")
    assert requirements_for(ADAPTERS[adapter], device, [api], package, more).of(Version("1")) == wanted.split()


@pytest.mark.parametrize(
    ("adapter", "package", "more", "message"),
    [
        ("flux", None, [], "pip, which does not install flux"),
        ("jax", "jax==1", [], "takes a name"),
        ("jax", "../jax", [], "--package cannot be"),
        ("jax", None, ["--pre"], "--with cannot be"),
        ("jax", None, ["JAX<1"], "whose releases are being searched"),
    ],
)
def test_what_cannot_be_installed(adapter, package, more, message):
    with pytest.raises(UsageError, match=message):
        requirements_for(ADAPTERS[adapter], "cpu", [], package, more)


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [("latest", "1", "--good cannot be 'latest'"), ("1.0", "1", "are both"), ("1+cpu", "2", "kinds of build")],
)
def test_ends_that_are_no_range(good, bad, message):
    with pytest.raises(UsageError, match=message):
        parse_ends(good, bad)


@pytest.mark.parametrize(("ends", "wanted"), [(("3", "1"), "1 2 3"), (("1+cpu", "3+cpu"), "1+cpu 3+cpu")])
def test_a_release_with_several_builds_counts_once(ends, wanted):
    pip = SimpleNamespace(releases=lambda *_, early: list(map(Version, ["4", "3+cpu", "3", "2+cu124", "1+cpu"])))
    assert list(map(str, releases_between(pip, "torch", *parse_ends(*ends)))) == wanted.split()

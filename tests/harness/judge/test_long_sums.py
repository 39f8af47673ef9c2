"""The bound on a long float32 sum against the worst sound algorithm, which is a plain loop."""

import numpy as np
import pytest

from layerdiff.cases.model.dtypes import SINGLE
from layerdiff.judge.bounds import WIDE_MULTIPLE
from layerdiff.numerics.noise import Arithmetic, noisy

TERMS = {
    "mixed signs": lambda random, n: random.normal(size=n),
    "one sign": lambda random, n: random.uniform(0.5, 1.5, n),
    "squares": lambda random, n: random.normal(size=n) ** 2,
    "equal": lambda random, n: np.full(n, random.uniform(0.1, 1)),
    "nearly equal": lambda random, n: random.normal(1000, 0.01, n),
    "integers and a constant": lambda random, n: random.integers(0, 7, n) + random.uniform(),
    "runs of equal terms": lambda random, n: np.repeat(random.uniform(0, 1, 10), n // 10),
    "absorbed": lambda random, n: np.r_[1, random.uniform(0, 5e-8, n - 1)],
    "a softmax": lambda random, n: np.exp(random.normal(0, 4, n)),
    "sorted": lambda random, n: np.sort(random.normal(size=n)),
}


def bound(terms, total):
    trials = (total(noisy(terms, Arithmetic(SINGLE, trial))) for trial in (0, 2, 4, 6))
    return WIDE_MULTIPLE * max(abs(float(one) - total(terms)) for one in trials)


@pytest.mark.parametrize("count", [300, 5000, 70_000, 1_000_000])
@pytest.mark.parametrize("kind", TERMS)
def test_a_plain_loop_passes_whatever_scale_it_works_in(kind, count):
    random = np.random.default_rng(count)
    for _ in range(1 if count > 100_000 else 4):
        terms = TERMS[kind](random, count).astype(np.float32).astype(float)
        allowed = bound(terms, np.sum)
        for scale in (1, 1 / count, *random.uniform(0.5, 1, 6)):
            looped = np.cumsum((terms * scale).astype(np.float32))[-1]
            assert abs(float(looped) / scale - terms.sum()) <= allowed


@pytest.mark.parametrize("total", [np.sum, lambda terms: terms @ np.ones(len(terms))])
@pytest.mark.parametrize(("kind", "share"), [("mixed signs", 5e-4), ("one sign", 3e-3), ("squares", 7e-3)])
def test_it_stays_sharp_at_a_million_terms(kind, share, total):
    """In the worst case it would be 12% of the terms' sizes."""
    terms = TERMS[kind](np.random.default_rng(0), 1_000_000)
    assert bound(terms, total) < share * np.abs(terms).sum()

"""Hypothesis strategies for signatures and cases, and the seeded stream that a run reads from them."""

from __future__ import annotations

import hashlib
import itertools
import threading
from collections import Counter
from collections.abc import Iterator
from random import Random
from typing import Any

import hypothesis
from hypothesis import strategies as st

from layerdiff.cases.declare.draw import Discard, Pins
from layerdiff.cases.model.case import Case

from .signature import Request, Signature, build, outline
from .themes import dress

BATCH = 12
SIZE_TRIES = 3
_SETTINGS = hypothesis.settings(
    max_examples=2,  # the first example is always the simplest, so the second is the one that the seed decides
    phases=[hypothesis.Phase.generate],
    database=None,
    deadline=None,
    derandomize=False,
    verbosity=hypothesis.Verbosity.quiet,
    suppress_health_check=list(hypothesis.HealthCheck),
    backend="hypothesis",
)
_LOCK = threading.Lock()  # a Hypothesis run seeds and restores the global random generators


def _index(draw: st.DrawFn, count: int) -> int:
    # Hypothesis mixes the literals of imported modules into draws among 100 or more, which would void the seed.
    if count < 100:
        return draw(st.integers(0, count - 1))
    return (_index(draw, -(-count // 64)) * 64 + _index(draw, 64)) % count


@st.composite
def signatures(draw: st.DrawFn, request: Request, count: int = BATCH) -> list[Signature | Discard]:
    """Signatures that cover each choice evenly: no value comes again until the others have had their turn."""
    uses: Counter[tuple[str, int]] = Counter()

    def pick(name: str, values: int) -> int:
        fewest = min(uses[name, value] for value in range(values))
        candidates = [value for value in range(values) if uses[name, value] == fewest]
        value = candidates[_index(draw, len(candidates)) if len(candidates) > 1 else 0]
        uses[name, value] += 1
        return value

    def pin(name: str, source: Any) -> Any:
        return draw(source) if isinstance(source, st.SearchStrategy) else source[pick(f"pin {name}", len(source))]

    narrowing = request.narrowing
    batch: list[Signature | Discard] = []
    for _ in range(count):
        options = {name: pin(name, source) for name, source in narrowing.options.items()}
        shapes = {} if narrowing.shapes is None else pin("the shapes", narrowing.shapes)
        try:
            batch.append(build(request, Pins(options, shapes), pick, {}))
        except Discard as discard:
            batch.append(discard)
    return batch


@st.composite
def cases(draw: st.DrawFn, request: Request) -> Case:
    """One valid case, for use in a Hypothesis test."""
    (signature,) = draw(signatures(request, 1))
    try:
        if isinstance(signature, Discard):
            raise signature
        return dress(outline(signature), _index(draw, 99), _index(draw, 10**6))
    except Discard:
        hypothesis.reject()


def stable_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8], "big")


def stream(request: Request, seed: int, first: int = BATCH) -> Iterator[Signature | Discard]:
    """Signatures without end, and in place of each invalid one, why. It depends on the arguments alone."""
    for number in itertools.count():
        own = stable_seed(seed, request.op.name, request.dtype, request.regime, number)
        batch = _example(signatures(request, BATCH if number else first), own)
        for signature in batch:
            try:
                outlined = signature if isinstance(signature, Discard) else outline(signature)
            except Discard as discard:
                outlined = discard
            yield outlined


def of_size(request: Request, pins: Pins, seed: int) -> Iterator[Signature]:
    """A few signatures of the request's size, the plainest last. Fast paths mostly need the default options."""
    random = Random(seed)

    def pick(name: str, count: int) -> int:
        return 0 if name == "gradients" or (" is set" in name and random.random() < 0.5) else random.randrange(count)

    for picking in (*[pick] * SIZE_TRIES, lambda name, count: 0):
        try:
            yield outline(build(request, pins, picking, {}))
        except Discard:
            continue


def _example(strategy: st.SearchStrategy[Any], seed: int) -> Any:
    examples = []

    @hypothesis.seed(seed)
    @_SETTINGS
    @hypothesis.given(st.none() | strategy)  # None makes the simplest example cost nothing
    def collect(example: Any) -> None:
        examples.append(example)

    with _LOCK:
        collect()
    return examples[-1]

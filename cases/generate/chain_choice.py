"""Which chains and graphs a run takes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from random import Random

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model.dtypes import SINGLE

from .chain import CHAIN, GRAPH, LENGTHS, chain, why_unchainable
from .chain_patterns import PATTERNS, PatternLink, wired
from .chain_wiring import JOINS, WIRING
from .signature import Request, Signature
from .strategies import stable_seed, stream

FITTING = 4  # of a drawn chain's first 24 signatures, so many must be valid
TRIES = 20  # for each that is wanted
_GLUE = (*JOINS, "rescale", "transpose")

Names = tuple[str, ...]


def drawn_chains(ops: Sequence[Op], count: int, seed: int) -> list[Op]:
    """Chains of these ops whose shapes can fit."""
    random, families = Random(stable_seed(seed, CHAIN)), _families(ops)
    found = dict[str, Op]()
    drawn = (_row(random, families, LENGTHS[len(found) % len(LENGTHS)]) for _ in range(TRIES * count))
    return _fitting(drawn, found, count, seed)


def drawn_graphs(ops: Sequence[Op], count: int, seed: int) -> list[Op]:
    """Graphs of these ops: a half follow patterns, a third miss one by a link, and the rest are wired at random."""
    random, families = Random(stable_seed(seed, GRAPH)), _families(ops)
    names = {*itertools.chain(*families.values()), *_GLUE}
    patterns = [pattern for pattern in PATTERNS.values() if all(names.intersection(place.ops) for place in pattern)]
    random.shuffle(patterns)

    def drawn() -> Iterator[Names]:
        turns = itertools.cycle(patterns)
        for turn in range(TRIES * count):
            if turn % 6 == 5 or not patterns:
                row = _row(random, families, random.choice(LENGTHS[:2]))
                yield row and _inserted(random, _inserted(random, row, _GLUE), JOINS)
            else:
                pattern = next(turns)
                exact = tuple(random.choice([op for op in place.ops if op in names]) for place in pattern)
                yield _missed(random, exact, pattern, families) if turn % 2 else exact

    return _fitting(drawn(), {}, count, seed)


def graphs_around(op: Op) -> list[Op]:
    """Of a chain, the patterns in which models have its ops, with scalars, masks or residuals between them."""
    return [chain(names) for names in wired([link.name for link in op.links])] if op.family == CHAIN else []


def _families(ops: Sequence[Op]) -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for op in ops:
        if not op.links and op.family != WIRING and not why_unchainable(op):
            families.setdefault(op.family, []).append(op.name)
    return families


def _row(random: Random, families: dict[str, list[str]], length: int) -> Names:
    """A family weighs less than its size, or activations would crowd. Empty if no op can feed another."""
    inner = [names for family, names in families.items() if family not in ("loss", "distance")]
    pools = [inner] * (length - 1) + [list(families.values())] if inner else []
    picked = (random.choices(pool, [math.sqrt(len(names)) for names in pool])[0] for pool in pools)
    return tuple(map(random.choice, picked))


def _missed(random: Random, names: Names, pattern: Sequence[PatternLink], families: dict[str, list[str]]) -> Names:
    """With another op of its family in one place, or with one link more, which may read a value from inside."""
    index = random.randrange(len(names))
    if kin := [name for name in families.get(pattern[index].family, ()) if name not in pattern[index].ops]:
        return (*names[:index], random.choice(kin), *names[index + 1 :])
    return _inserted(random, names, _GLUE)


def _inserted(random: Random, names: Names, choices: Names) -> Names:
    index = random.randint(1, len(names))
    return (*names[:index], random.choice(choices), *names[index:])


def _fitting(drawn: Iterable[Names], found: dict[str, Op], count: int, seed: int) -> list[Op]:
    for candidate in map(chain, filter(None, drawn)):
        if len(found) == count:
            break
        signatures = itertools.islice(stream(Request(candidate, SINGLE.name), seed), 24)
        if sum(isinstance(signature, Signature) for signature in signatures) >= FITTING:
            found[candidate.name] = candidate
    return list(found.values())

"""Which other ways of calling a job tries, and with what axes, lengths and layouts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from random import Random

from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.model.case import CONTIGUOUS, LAYOUTS, Case
from layerdiff.cases.model.dtypes import FLOAT8
from layerdiff.cases.model.ways import FORMS, LAYOUTS_OF_OUT, LENGTHS, MAPS, NO_GRAD, PER_SAMPLE, SUMS, WAYS, Way
from layerdiff.targets.subject import Subject

from .job import Job
from .policy import ALL_SIZES, AMPLE, CASES_PER_LONG_MAP, CASES_PER_WAY, FEW_SLICES, FEWEST, MAIN, MAPPED_ELEMENTS

_OF_A_QUICK_LOOK: tuple[str, ...] = (NO_GRAD, "backward_twice", "inplace_output", "vmap", "vmap_last")
# A compiler fuses what follows the op within a slice, so the long maps are mostly of the kinds that have some.
_LONG_KINDS = (SUMS, PER_SAMPLE, SUMS, "vmap", SUMS, "vmap_all")
_SELDOM = 5  # signatures, of which one is called in other ways

Turn = Sequence[str]  # kinds, of which the first that the subject takes is used


def turns(job: Job, subject: Subject) -> Iterator[Sequence[Turn]]:
    """For one signature after another, the other ways in which to call it."""
    if not _takes_ways(job, subject):
        # A compiler fuses more of a chain when nothing must be kept for a backward pass.
        if subject.compiles and subject.capabilities.gradients and job.cases >= FEWEST and not job.quick:
            yield from [[(NO_GRAD,)]] * math.ceil(job.cases / ALL_SIZES)
        return
    if job.hurried:
        return
    kinds, start = _OF_A_QUICK_LOOK if job.quick else WAYS, job.turn + job.seed
    if not subject.compiles:  # each gets inference, a map, and one of the rest. A quick look has one for both.
        groups = [kinds[1:]] if job.quick else [MAPS, [kind for kind in kinds[1:] if kind not in MAPS]]
        for number in itertools.count(start):
            yield [(NO_GRAD,), *((group[number % len(group)],) for group in groups)]
            if job.effort.brief and not subject.capabilities.cheap_variants:  # there a map costs many calls
                yield from [()] * (_SELDOM - 1)
    elif job.cases >= FEWEST and not job.glance:
        kinds = tuple(kind for kind in kinds if kind != "inplace_output" or subject.slow)
        order = list(kinds) if job.quick else Random(f"{job.seed} {job.op.name}").sample(kinds, len(kinds))
        count = math.ceil(job.cases / CASES_PER_WAY)
        for number in range(count):
            first = (start + number if job.quick else job.turn * count + number) % len(order)
            yield [(order[first:] + order[:first])[: 1 if job.quick else None]]


def drawn(kind: str, case: Case, job: Job, random: Random) -> Way:
    """A function that takes only contiguous tensors gets no other axis or layout."""
    if job.quick or job.narrowing.contiguous:
        return Way(kind)
    rank = max(len(spec.shape) for spec in case.tensors.values())
    if kind in FORMS:
        return Way(kind, layout=random.choice([CONTIGUOUS, *(x for x in LAYOUTS_OF_OUT if LAYOUTS[x] <= rank)]))
    if kind not in MAPS or kind == "vmap_last":
        return Way(kind)
    axis = random.choice((0, -1) if kind == SUMS else (0, *range(rank), *[-1] * (kind != "vmap")))
    return Way(kind, axis, 1 if kind != SUMS and random.random() < 0.1 else Way.slices)


def long_maps(job: Job, subject: Subject) -> int:
    """How many. A fault of length seldom needs a dtype, so spare time goes to a compiler's fusions in the main one."""
    if job.quick or job.glance or job.narrowing.shapes is not None or not _takes_ways(job, subject):
        return 0
    usual = job.cases // ALL_SIZES + (job.dtype == MAIN and job.cases >= FEWEST and not subject.slow)
    spare = job.cases * min(job.leisure / AMPLE, 1) / CASES_PER_LONG_MAP
    return usual + int(spare * (job.dtype == MAIN and subject.compiles and not subject.slow))


def sample_among(few: Sequence[Signature], random: Random) -> Signature:
    """What a long map takes is one sample, which has no batch axis. So it is of the lowest rank.

    A compiler simplifies an axis of length 1 away. It hands the bare op to a library, and so that mostly comes next.
    """
    bare = random.random() < 0.75

    def cost(signature: Signature) -> tuple[int, bool, int]:
        shapes = [slot.shape for slot in signature.slots]
        return len(shapes[0]), any(1 in shape for shape in shapes), bare * (len(shapes) + len(signature.options))

    return min(few, key=cost)


def drawn_long(case: Case, job: Job, subject: Subject, random: Random) -> Way | None:
    """Mostly of the greatest length that the case can afford, which shows most of what shorter ones would."""
    kind = random.choice(_LONG_KINDS)
    # Filters of each slice's own make a convolution of so many groups, whose time may grow with their square.
    grouped = job.op.family == "convolution" and kind in (PER_SAMPLE, "vmap_all")
    most = min(MAPPED_ELEMENTS // max(case.size, 1), FEW_SLICES if subject.own or grouped else math.inf)
    if not (lengths := [length for length in LENGTHS if length <= most]):
        return None
    length = lengths[-1] if random.random() < 0.75 else random.choice(lengths)
    return Way(kind, 0 if job.narrowing.contiguous else random.choice((0, -1)), length)


def _takes_ways(job: Job, subject: Subject) -> bool:
    if job.dtype in FLOAT8:  # to stack, flip or add to a tensor is itself more than most frameworks do in it
        return False
    return (subject.fused or not job.op.links) and subject.capabilities.gradients

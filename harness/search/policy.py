"""The planner's policy: every number that decides where a run's effort goes.

A job is one op in one dtype. `REGIMES` shares its cases among the kinds of signature, and `COSTS` says how many
cases a signature gets on each kind of target. `--cases` plans one round of jobs, and `--budget` plans `ROUNDS`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from layerdiff.adapters.capabilities import Capabilities, Compiles
from layerdiff.cases.declare.draw import Regime
from layerdiff.cases.generate.themes import ROTATION
from layerdiff.cases.model.dtypes import BFLOAT, DOUBLE, FLOAT8, HALF, INTEGER, SINGLE, Precision


@dataclass(frozen=True)
class Share:
    """What a job gives to one regime."""

    of_cases: float
    # In a short job each regime costs a compilation, so on a target that compiles only these dtypes take it.
    short: tuple[Precision, ...] = (DOUBLE, SINGLE, BFLOAT, HALF)
    offered: Callable[[Capabilities], bool] = lambda target: True
    corner: bool = False  # whether it is off the main path, so that failures in it must not end the search
    variant: bool = False  # whether a quick look leaves it out, where it costs more than a plain call
    in_chains: bool = True
    patience: int = 48  # signatures in a row that a target may decline, before the regime is given up


# In the order in which a job takes them. What a regime cannot use, because the op or the target has no such cases,
# passes to the next. "small" takes the rest. It comes before the dearer ones, so that a plain fault is met,
# confirmed and shrunk on cheap cases.
REGIMES: dict[Regime, Share] = {
    "integer": Share(0.1, corner=True, in_chains=False, patience=12),
    "mixed": Share(0.09, (SINGLE, BFLOAT), corner=True, patience=12),
    "autocast": Share(0.03, (HALF,), lambda target: target.mixed_precision, corner=True, variant=True, patience=12),
    "empty": Share(0.05, patience=12),
    "small": Share(0),
    "jvp": Share(0.05, (SINGLE,), lambda target: target.forward_mode, corner=True, variant=True, in_chains=False),
    "second_order": Share(
        0.07,
        (DOUBLE,),
        lambda target: target.gradients and target.second_order,
        corner=True,
        variant=True,
        in_chains=False,
    ),
    "simd": Share(0.23),
    "long": Share(0.16, (BFLOAT, HALF), in_chains=False),
    # High ranks, like the models' sizes, come on top of a job's cases and take nothing from the search among values.
    "high_rank": Share(0.04, in_chains=False, patience=12),
}
IN_FLOAT8 = ("empty", "small", "simd", "long")
LITTLE_PATIENCE = 6  # for a glance's corners, and for float8, which a function mostly declines whatever the signature
HIGHER = ("jvp", "second_order")


@dataclass(frozen=True)
class Cost:
    """How a target's cases are spread over signatures. The dearer a new signature is, the more values it gets."""

    draws: int  # cases for each signature
    long_draws: int  # for long cases, where the length matters more than the values
    empty_draws: int  # of the quota, that one empty case stands for. It has no values to vary.
    spare: float  # seconds of further values for a signature, under a budget with ample leisure
    # A dear signature gets so many cases even beyond the quota, since beside its compilation they cost little.
    least: int = 1
    least_higher: int = 1  # for a higher derivative
    impatience: int = 1  # divides a regime's patience


_COMPILED = Cost(draws=32, long_draws=6, empty_draws=16, spare=0.35, least_higher=22)
COSTS: dict[Compiles, Cost] = {
    "never": Cost(draws=4, long_draws=4, empty_draws=1, spare=0.45),
    "types": _COMPILED,
    "shapes": _COMPILED,
    "slowly": replace(_COMPILED, least=64, least_higher=64, impatience=12),
}
CHEAP = COSTS["never"]
SCREENED = replace(_COMPILED, draws=ROTATION, empty_draws=1)
BRIEFLY_SCREENED = replace(SCREENED, least_higher=8)

# The dtypes that parameters have in practice, beside each dtype of input.
PARTNERS = {DOUBLE: (SINGLE,), SINGLE: (DOUBLE, BFLOAT, HALF), BFLOAT: (SINGLE,), HALF: (SINGLE,)}
MAIN = SINGLE.name  # its job also takes the integer input, and in a short run the empty input

# The size of a job, in cases.
FEWEST = 16  # that get high ranks, or the heavy sizes
SHORT = 50  # with fewer it cannot afford every regime
ALL_SIZES = 100  # that get an op's whole list of sizes, where a new one needs no compilation
FEW_SIZES = 3  # in a glance, or where the effort is brief
CASES_PER_SIZE = 10  # where it does
CASES_PER_WAY = 36  # and for each other way of calling, which is a compilation too
CASES_PER_LONG_MAP = 5  # under a budget with ample leisure, on a target that compiles
MAPPED_ELEMENTS = 2**21  # in all slices of a long map
FEW_SLICES = 257  # where each is dear, as for a user's function, which a map may have to call once for each

# Under a budget. A job's leisure is the seconds that the budget has for each op, dtype and target.
GLANCE = ROTATION  # cases for each op and dtype in the first round
# Those keep to one signature. These come on top, so that each op meets each kind of case in some dtype.
GLANCE_CORNERS: dict[str, dict[Regime, int]] = {
    SINGLE.name: {"integer": 2, "empty": 1, "jvp": 3},
    DOUBLE.name: {"empty": 1, "second_order": 3},
    BFLOAT.name: {"mixed": 2, "long": 4},
    HALF.name: {"long": 4},
}
ROUNDS = (25, 50, 100, 200)  # and in the later ones, of which the last repeats
BY_INTEREST = (SINGLE.name, HALF.name, DOUBLE.name, BFLOAT.name, INTEGER, *FLOAT8)
FLOAT8_SHARE = 0.25  # of another dtype's cases in the later rounds, since it has few values and few functions take it
SCANT = 1.0  # seconds of leisure, below which breadth is all that counts
# The first round only finds failures. It aims to end by the first share of the time, and gives way by the second.
GLANCING, FINDING = 0.62, 0.85
OWN_SHARE = 0.25  # of a job's time, for one subject's cases. Drawing, compiling and confirming take much of the rest.
EXPLAINING = (0.5, 6.0)  # seconds for shrinking and probing one defect: the least, and the most unless leisure is ample
LATER_EXPLAINING = 2.0  # the least in a later round, where a defect gets half of the leisure
CORNER = 0.3  # of a subject's allowance, for each regime beside the main one
CORNERS_FROM = 0.02  # seconds of allowance
AMPLE = 10.0  # seconds of leisure, beyond which a signature gets no more spare time
LENGTH_PER_CASE = 250  # the longest axis in the early rounds, for each case and second of leisure
LONGER = 3  # 16 bits get so many times the long cases, and so many times fewer values
CASE_SECONDS = 0.002  # for a tiny case that is judged alone
SMALL_CASE = 1_500  # elements, which cost as much as all the rest of a case

"""The names within a chain, and which values its links read.

Value 0 is the input x, and value n is the first output of link n. A link's x is the value before it. In a graph, the
option `x_from` names another, and `other_from` names the second operand of a join that has no tensor `other`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import T
from layerdiff.reference.definition import require

WIRING = "wiring"  # the family whose ops make a chain a graph
JOINS = ("add", "multiply")
X_FROM, OTHER_FROM = "x_from", "other_from"

Reads: TypeAlias = dict[str, int]  # of one link: the value that each of these tensors is


def is_graph(links: Iterable[Op]) -> bool:
    return any(op.family == WIRING for op in links)


def of_link(named: Mapping[str, T], number: int) -> dict[str, T]:
    """The entries of one link, under its op's own names."""
    suffix = f"_{number}"
    return {name.removesuffix(suffix): value for name, value in named.items() if name.endswith(suffix)}


def numbered(parts: Iterable[Mapping[str, T]]) -> dict[str, T]:
    return {f"{name}_{number}": value for number, part in enumerate(parts, 1) for name, value in part.items()}


def only(named: Mapping[str, T], numbers: Sequence[int]) -> dict[str, T]:
    """The entries of these links, as the chain of those alone names them."""
    parts = [of_link(named, number) for number in numbers]
    return parts[0] if len(parts) == 1 else numbered(parts)


def unwired(named: Mapping[str, T]) -> dict[str, T]:
    return {name: value for name, value in named.items() if not name.startswith((X_FROM, OTHER_FROM))}


def wiring_options(links: Sequence[Op], number: int) -> dict[str, int | None]:
    """Those of one link, with their defaults. A branch is of use only where a join takes up what it passes over."""
    branches = number > 1 and any(op.name in JOINS for op in links[number - 1 :])
    joins = number > 1 and links[number - 1].name in JOINS
    return {name: default for name, default, has in ((X_FROM, None, branches), (OTHER_FROM, 0, joins)) if has}


def reads_of(links: Sequence[Op], named: Mapping[str, Any]) -> list[Reads]:
    """For each link, given the tensors and options. Raises ValueError unless every link bears on the result."""
    reads = []
    for number in range(1, len(links) + 1):
        own = wiring_options(links, number) | of_link(named, number)
        read: dict[str, Any] = {"x": number - 1 if own.get(X_FROM) is None else own[X_FROM]}
        if OTHER_FROM in own and own.get("other") is None:
            read["other"] = own[OTHER_FROM]
        for name, value in read.items():
            valid = type(value) is int and 0 <= value < number
            require(valid, f"{name}_from_{number} is {value!r}, and must be 0 for x or the number of an earlier link")
        reads.append(read)
    unused = set(range(1, len(links))).difference(*(read.values() for read in reads))
    require(not unused, f"no link reads the result of link {min(unused, default=0)}")
    return reads

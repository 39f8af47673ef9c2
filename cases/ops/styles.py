"""Options that go together, for an op that each framework defines in its own way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from layerdiff.cases.declare.draw import Draw

# For each option, the one value that a framework has, or a tuple of the values that it takes beside our default.
Style: TypeAlias = Mapping[str, Any]


def in_a_style(d: Draw, *styles: Style) -> None:
    """Drawn one by one, such options would seldom make a case that any framework takes.

    A user's kernel takes whatever options it names, so it gets each of them in any combination.
    """
    if d.narrowing.names is None:
        style = d.choice("style", styles)
    else:
        names = dict.fromkeys(name for own in styles for name in own)
        style = {name: tuple(v for own in styles if name in own for v in _values(own[name])) for name in names}
    for name, values in style.items():
        if d.has_option(name):
            d.option(name, _values(values), required=not isinstance(values, tuple))


def _values(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)

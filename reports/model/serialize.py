"""Records as plain JSON values, and back. Their own annotations are the schema, and nothing is coerced to fit it."""

from __future__ import annotations

import dataclasses
import json
import math
import numbers
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, get_args, get_origin

import cattrs
from cattrs.cols import homogenous_tuple_structure_factory

from .text import one_line

_NOT_FINITE = ("nan", "inf", "-inf")  # strict JSON has no such numbers
_SCALARS = {str, int, bool, float, type(None)}


class DamagedError(ValueError):
    """The text is not a stored run."""


def encode(record: Any) -> Any:
    return _CONVERTER.unstructure(record)


def decode(hint: Any, value: Any, where: str) -> Any:
    """`where` names the value in an error."""
    try:
        return _CONVERTER.structure(value, hint)
    except (cattrs.BaseValidationError, DamagedError) as error:
        problem, _, place = cattrs.transform_error(error, where, _problem)[0].rpartition(" @ ")
        raise DamagedError(f"{place} {problem}") from None


def should_be(wanted: str, value: Any) -> str:
    return f"should be {wanted}, not {one_line(json.dumps(value), 40)}"


def _problem(error: BaseException, hint: Any) -> str:
    return "is missing" if isinstance(error, KeyError) else str(error)


def _is_scalar(hint: Any) -> bool:
    return set(_alternatives(hint)) <= _SCALARS


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if isinstance(hint, UnionType) else (hint,)


def _scalar_reader(hint: Any) -> Callable[[Any, Any], Any]:
    allowed = _alternatives(hint)

    def read(value: Any, _: Any) -> Any:
        if float in allowed and (value in _NOT_FINITE or (type(value) is int and value.bit_length() < 1024)):
            return float(value)
        if type(value) not in allowed:
            raise DamagedError(should_be(" or ".join(kind.__name__ for kind in allowed), value))
        return value

    return read


def _written(value: Any) -> Any:
    """NumPy's scalars too."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if math.isfinite(value) else str(float(value))


def _only_from(kind: type, noun: str, factory: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """cattrs would read a string as a list of its letters, and a list as a record with no fields."""

    def reader(hint: Any) -> Callable[[Any, Any], Any]:
        structure = factory(hint)

        def read(value: Any, _: Any) -> Any:
            if not isinstance(value, kind):
                raise DamagedError(should_be(noun, value))
            return structure(value, hint)

        return read

    return reader


def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(unstruct_collection_overrides={tuple: list, Mapping: dict})
    containers: list[tuple[Callable[[Any], bool], type, str, Callable[[Any], Any]]] = [
        (dataclasses.is_dataclass, dict, "an object", converter.gen_structure_attrs_fromdict),
        (lambda hint: get_origin(hint) is Mapping, dict, "an object", converter.gen_structure_mapping),
        (
            lambda hint: get_origin(hint) is tuple,
            list,
            "a list",
            lambda hint: homogenous_tuple_structure_factory(hint, converter),
        ),
    ]
    for matches, kind, noun, factory in containers:
        converter.register_structure_hook_factory(matches, _only_from(kind, noun, factory))
    converter.register_structure_hook_factory(_is_scalar, _scalar_reader)
    for scalar in (str, int, bool, float):  # these have hooks of their own, which would win
        converter.register_structure_hook(scalar, _scalar_reader(scalar))
    converter.register_unstructure_hook_func(_is_scalar, _written)
    return converter


_CONVERTER = _converter()

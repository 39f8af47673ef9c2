"""Mixed precision: how the driver tells a binding the `dtype` of its flax layer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Setting:
    dtype: str | None
    read: bool = False


_SETTING: ContextVar[Setting] = ContextVar("compute")


def compute_dtype() -> str | None:
    """The dtype to compute in, or None to promote. Call it in the binding's own body, where scripts fill it in."""
    setting = _SETTING.get(Setting(None))
    setting.read = True
    return setting.dtype


@contextmanager
def computing_in(dtype: str) -> Iterator[Setting]:
    setting = Setting(dtype or None)
    token = _SETTING.set(setting)
    try:
        yield setting
    finally:
        _SETTING.reset(token)

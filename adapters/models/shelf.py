"""A run's values wait on disk, so that memory does not grow with a model's depth."""

from __future__ import annotations

import ctypes
import platform
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

Read = Callable[[], npt.NDArray[Any]]
SMALL = 4096  # bytes, which are not worth the trip
TRIMMED = 2**27  # bytes, after each of which free memory is handed back


class Shelf:
    """Its file has no name, so nobody else can read it, and it is gone however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def keep(self, values: npt.NDArray[Any]) -> Read:
        """Each read gives a new array."""
        if values.nbytes <= SMALL:
            return np.array(values).copy
        start = self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(values).data)
        if start // TRIMMED != (start + values.nbytes) // TRIMMED and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)  # a trace's small records pin the gaps that its tensors leave
        return partial(self._read, start, values.shape, values.dtype)

    def close(self) -> None:
        self._file.close()

    def _read(self, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> npt.NDArray[Any]:
        values = np.empty(shape, dtype)
        self._file.seek(start)
        self._file.readinto(values.data)
        return values

"""The dtypes that cases use, and the one rounding that puts values in them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

Values: TypeAlias = npt.NDArray[Any]


@dataclass(frozen=True)
class Precision:
    name: str
    digits: int  # bits of the significand, the hidden one included
    tiny: float  # the smallest normal number
    largest: float
    storage: type  # the NumPy dtype that holds its values exactly

    @cached_property
    def eps(self) -> float:
        """The gap between 1 and the next number. One rounding moves a value by at most half of this, relatively."""
        return 2.0 ** (1 - self.digits)

    @property
    def quantum(self) -> float:
        """The gap between subnormal numbers."""
        return self.tiny * self.eps

    @property
    def narrow(self) -> bool:
        """Whether sound kernels mostly compute it in single precision, and round once."""
        return self.digits < SINGLE.digits

    @property
    def double(self) -> bool:
        """Whether it is as precise as the reference's usual dtype, so that the reference needs long double."""
        return self.digits >= DOUBLE.digits

    @property
    def short_range(self) -> bool:
        """Whether ordinary values overflow it. Its subnormals are then large, and hardware keeps them."""
        return self.largest < math.sqrt(SINGLE.largest)

    @property
    def accumulator(self) -> Precision:
        """What sound kernels keep its intermediates in."""
        return SINGLE if self.narrow else self


def _precision(name: str, dtype: Any, storage: type | None = None) -> Precision:
    info = ml_dtypes.finfo(dtype)
    return Precision(name, info.nmant + 1, float(info.tiny), float(info.max), storage or dtype)


DOUBLE = _precision("float64", np.float64)
SINGLE = _precision("float32", np.float32)
BFLOAT = _precision("bfloat16", ml_dtypes.bfloat16, np.float32)
HALF = _precision("float16", np.float16)
PRECISIONS = {precision.name: precision for precision in (DOUBLE, SINGLE, BFLOAT, HALF)}
FLOATS = tuple(PRECISIONS)
TF32 = Precision("tf32", HALF.digits, SINGLE.tiny, SINGLE.largest, np.float32)  # what tensor cores keep of a float32
COMPUTED_IN = {**PRECISIONS, TF32.name: TF32}
INTEGER = "int32"  # the dtype of integer input to an op that computes in floats
DTYPES = (*FLOATS, INTEGER, "int64", "bool")
ANY_DTYPE = (*DTYPES, "int8", "int16", "uint8", "uint16", "uint32")  # the others come only in a user's own tensors

SPELLINGS = {
    "float64": ("f64", "fp64", "double"),
    "float32": ("f32", "fp32", "float", "single"),
    "bfloat16": ("bf16", "bfloat"),
    "float16": ("f16", "fp16", "half"),
    INTEGER: ("i32", "int"),
}


@np.errstate(all="ignore")
def round_to(values: Values, dtype: str) -> Values:
    """Values in `dtype`, with float32 holding bfloat16. Case ids depend on this, so it must never change."""
    if (precision := PRECISIONS.get(dtype)) and precision.narrow:
        return values.astype(np.float32).astype(dtype).astype(precision.storage, copy=False)
    if dtype == TF32.name:  # no tensor has it, but a function may compute in it
        fraction, exponent = np.frexp(values)
        return np.asarray(np.ldexp(np.rint(fraction * 2**TF32.digits), exponent - TF32.digits), TF32.storage)
    if dtype.startswith("int"):
        values = np.clip(np.rint(np.nan_to_num(values)), -(2**31), 2**31 - 1)
    return np.asarray(values).astype(dtype)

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
    infinite: bool = True  # whether it has infinities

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
    def stores_only(self) -> bool:
        """Whether no processor computes in it. A step is done in a wider dtype and then converted, as in float8."""
        return self.digits < BFLOAT.digits

    @property
    def flushed(self) -> float:
        """The size below which a result may be zero. Arithmetic flushes subnormals, and a conversion only rounds."""
        return self.quantum / 2 if self.stores_only else self.tiny

    @property
    def near(self) -> float:
        """How far a few roundings move a value, relatively. Four times float8's eps would be most of the value."""
        return self.eps if self.stores_only else 4 * self.eps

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
    infinite = bool(np.isinf(np.float32(np.inf).astype(dtype)))
    return Precision(name, info.nmant + 1, float(info.tiny), float(info.max), storage or dtype, infinite)


DOUBLE = _precision("float64", np.float64)
SINGLE = _precision("float32", np.float32)
BFLOAT = _precision("bfloat16", ml_dtypes.bfloat16, np.float32)
HALF = _precision("float16", np.float16)
E4M3 = _precision("float8_e4m3fn", ml_dtypes.float8_e4m3fn, np.float32)
E5M2 = _precision("float8_e5m2", ml_dtypes.float8_e5m2, np.float32)
PRECISIONS = {precision.name: precision for precision in (DOUBLE, SINGLE, BFLOAT, HALF, E4M3, E5M2)}
FLOAT8 = (E4M3.name, E5M2.name)  # taken only by name, or under a budget
FLOATS = tuple(name for name in PRECISIONS if name not in FLOAT8)
TF32 = Precision("tf32", HALF.digits, SINGLE.tiny, SINGLE.largest, np.float32)  # what tensor cores keep of a float32
COMPUTED_IN = {**PRECISIONS, TF32.name: TF32}
INTEGER = "int32"  # the dtype of integer input to an op that computes in floats
DTYPES = (*PRECISIONS, INTEGER, "int64", "bool")
ANY_DTYPE = (*DTYPES, "int8", "int16", "uint8", "uint16", "uint32")  # the others come only in a user's own tensors

SPELLINGS = {
    "float64": ("f64", "fp64", "double"),
    "float32": ("f32", "fp32", "float", "single"),
    "bfloat16": ("bf16", "bfloat"),
    "float16": ("f16", "fp16", "half"),
    E4M3.name: ("e4m3", "e4m3fn", "float8", "fp8", "f8"),
    E5M2.name: ("e5m2", "float8", "fp8", "f8"),
    INTEGER: ("i32", "int"),
}
USUAL_DTYPES = (*FLOATS, INTEGER)


@np.errstate(all="ignore")
def round_to(values: Values, dtype: str) -> Values:
    """Values in `dtype`, with float32 holding bfloat16 and float8. Case ids depend on this, so it must never change."""
    if (precision := PRECISIONS.get(dtype)) and precision.narrow:
        if not precision.infinite:  # it saturates, so that a mask of -inf stays a mask
            values = np.asarray(np.clip(values, -precision.largest, precision.largest))
        return values.astype(np.float32).astype(dtype).astype(precision.storage, copy=False)
    if dtype == TF32.name:  # no tensor has it, but a function may compute in it
        fraction, exponent = np.frexp(values)
        return np.asarray(np.ldexp(np.rint(fraction * 2**TF32.digits), exponent - TF32.digits), TF32.storage)
    if dtype.startswith("int"):
        values = np.clip(np.rint(np.nan_to_num(values)), -(2**31), 2**31 - 1)
    return np.asarray(values).astype(dtype)

"""Which ops are single steps, and of what kind. The common ones run in NumPy, which spares two copies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from ...program import Kind
from ..eager_ops import EagerOp, is_inexact

Run = Callable[..., Any]

_IN_NUMPY: dict[Kind, dict[str, Run]] = {
    Kind.EXACT: {
        **dict.fromkeys(("Identity", "StopGradient", "PreventGradient", "Snapshot"), np.asarray),
        **dict.fromkeys(("CheckNumerics", "CheckNumericsV2", "EnsureShape"), np.asarray),
        "BroadcastTo": np.broadcast_to,
        "ExpandDims": lambda x, axis: np.expand_dims(x, axis.item()),
        "Neg": np.negative,
        "OnesLike": np.ones_like,
        "Reshape": np.reshape,
        "SelectV2": np.where,
        "Transpose": np.transpose,
        "ZerosLike": np.zeros_like,
    },
    Kind.KINK: {
        "Abs": np.abs,
        "Equal": np.equal,
        "Greater": np.greater,
        "GreaterEqual": np.greater_equal,
        "Less": np.less,
        "LessEqual": np.less_equal,
        "Maximum": np.maximum,
        "Minimum": np.minimum,
        "NotEqual": np.not_equal,
        "Relu": lambda x: np.maximum(x, 0),
        "Sign": np.sign,
    },
    Kind.ROUNDED: {
        **dict.fromkeys(("Div", "RealDiv"), np.divide),
        **dict.fromkeys(("Inv", "Reciprocal"), np.reciprocal),
        "Mul": np.multiply,
        "Sqrt": np.sqrt,
        "Square": np.square,
    },
    Kind.ADD: {"Add": np.add, "AddV2": np.add, "Sub": np.subtract},
    Kind.LIBRARY: {
        **{name: getattr(np, name.lower()) for name in ("Cos", "Cosh", "Exp", "Log", "Sin", "Sinh", "Tan")},
        "Pow": np.power,
        "Rsqrt": lambda x: 1 / np.sqrt(x),
    },
    Kind.NEAR_ONE: {
        "Expm1": np.expm1,
        "Log1p": np.log1p,
        "Sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
        "Softplus": lambda x: np.logaddexp(x, 0),
        "Tanh": np.tanh,
    },
    Kind.PRODUCT: dict.fromkeys(("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), np.matmul),
}
_IN_TENSORFLOW = {
    Kind.EXACT: """
        BatchToSpaceND Complex ConcatV2 Conj ConjugateTranspose DepthToSpace Diag DiagPart DynamicPartition
        ExtractImagePatches Fill GatherNd GatherV2 IdentityN Imag IsFinite IsInf IsNan MatrixBandPart MatrixDiagPartV3
        MatrixDiagV3 MatrixSetDiagV3 MirrorPad OneHot Pack Pad PadV2 ParallelDynamicStitch Real ResizeNearestNeighbor
        ReverseSequence ReverseV2 Roll Select Slice SpaceToBatchND SpaceToDepth Split SplitV Squeeze StridedSlice
        DynamicStitch StridedSliceGrad TensorScatterUpdate TensorStridedSliceUpdate Tile Unpack
    """,
    Kind.KINK: "Ceil ClipByValue Floor FloorDiv LowerBound Relu6 Rint Round UpperBound Where",
    Kind.RANK: "ArgMax ArgMin Max Min SegmentMax SegmentMin TopKV2 UnsortedSegmentMax UnsortedSegmentMin",
    Kind.ROUNDED: "DivNoNan FloorMod MulNoNan Range Xdivy",
    Kind.LIBRARY: "Acos Acosh Asin Asinh Atan Atan2 BesselI0e BesselI1e ComplexAbs Cumprod Erfinv Ndtri Prod Xlogy",
    Kind.NEAR_ONE: "Atanh CumulativeLogsumexp Digamma Erf Erfc Lgamma Xlog1py",
    Kind.SUM: """
        Cumsum MirrorPadGrad ResizeNearestNeighborGrad ScatterNd SegmentSum TensorScatterAdd UnsortedSegmentSum
    """,
}
_KINDS = {name: kind for kind, names in _IN_TENSORFLOW.items() for name in names.split()}
# The ops whose results' shapes follow from the values of their inputs, from this one on.
SIZED = {
    **dict.fromkeys(("Range", "Unique", "UniqueWithCounts", "Where", "Fill", "DenseBincount"), 0),
    **dict.fromkeys(("BroadcastTo", "DynamicPartition", "Pad", "Reshape", "Slice", "StridedSlice", "Tile"), 1),
    **dict.fromkeys(("SegmentMax", "SegmentMin", "SegmentSum", "SplitV", "TopKV2"), 1),
    **dict.fromkeys(("UnsortedSegmentMax", "UnsortedSegmentMin", "UnsortedSegmentSum"), 2),
}


def step_of(op: EagerOp, inputs: Sequence[Any]) -> tuple[Kind, Run] | None:
    """None if its rounding is not known."""
    if op.definition is None or op.definition.is_stateful or op.name == "Bitcast":
        return None
    if op.name == "Cast":
        return _cast(inputs[0].dtype, tf.as_dtype(op.attrs["DstT"]))
    if not any(map(is_inexact, inputs)):
        return Kind.EXACT, partial(_in_tensorflow, op)
    if op.name == "Sum":
        return Kind.REDUCE, lambda x, axes: x.sum(axes_of(axes, x.ndim), keepdims=op.attrs["keep_dims"])
    for kind, functions in _IN_NUMPY.items():
        if op.name in functions:
            return kind, functions[op.name]
    return (_KINDS[op.name], partial(_in_tensorflow, op)) if op.name in _KINDS else None


def axes_of(axes: Any, rank: int) -> tuple[int, ...]:
    return tuple(sorted({int(axis) % rank for axis in np.ravel(axes)}))


def _cast(old: Any, new: Any) -> tuple[Kind, Run]:
    was, will = (dtype.is_floating or dtype.is_complex for dtype in (old, new))
    if not will or new.size == 1:  # it quantises
        return Kind.KINK if was else Kind.EXACT, lambda x: x.astype(new.as_numpy_dtype)
    widens = old.is_bool or (was and (old == new or new.size > old.size))
    return Kind.EXACT if widens else Kind.ROUNDED, np.asarray if new.is_complex else np.real


def _in_tensorflow(op: EagerOp, *arrays: Any) -> list[Any]:
    wide = {"Tout": tf.float64 if op.name != "Complex" else tf.complex128} if "Tout" in op.attrs else {}
    try:
        with tf.device("CPU:0"):
            return [np.asarray(y.numpy()) for y in EagerOp(op.name, {**op.attrs, **wide})(*map(tf.constant, arrays))]
    except tf.errors.InvalidArgumentError as error:  # as NumPy refuses an index or a shape
        raise ValueError(error.message) from error

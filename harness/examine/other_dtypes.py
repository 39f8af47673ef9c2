"""A case in another dtype."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS, Precision
from layerdiff.cases.model.recipes import stored_data


def in_dtype(op: Op, case: Case, dtype: str) -> Case | None:
    """With the same recipes, as if it had been drawn in that dtype. None if it has it, or would leave its domain."""
    other = case.cast(op.dtype(case), dtype)
    return other if dtype not in case.given_floats and op.admits(other) else None


def widened(case: Case, wider: Precision, least: float = 0.0) -> Case:
    """With the very same values, and so the same right answer. Those below `least` are flushed."""

    def wide(spec: TensorSpec) -> TensorSpec:
        if spec.dtype not in PRECISIONS:
            return spec
        values = spec.values()
        kept = np.where(np.abs(values) < least, np.zeros_like(values), values)
        return replace(spec, dtype=wider.name, recipe=stored_data(kept))

    return replace(case, compute="").map(wide)

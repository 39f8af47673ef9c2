"""How many roundings of a long sum can add up. docs/bounds.md derives it.

In the worst case all n of them go one way. They do so only where the terms are alike on the accumulator's grid: equal,
or so small that they are absorbed. Otherwise their signs are mixed, and they grow with √n.
"""

from __future__ import annotations

import math

import numpy as np

from layerdiff.cases.model.dtypes import Values

LONG_SUM = 256  # terms, up to which the worst case is sharp enough
SAMPLE = 2**22  # terms that one trial looks at
_BLOCK = 2**16
_NEGLIGIBLE = 1 / 64  # of a step of the grid


def drift(lines: Values, eps: float, stretch: float) -> float:
    """The most roundings that go one way in the sum of any line. `stretch` is a random number from ½ to 1."""
    rows = max(_BLOCK // lines.shape[1], 1)
    return max(_drift(lines[start : start + rows], eps, stretch) for start in range(0, len(lines), rows))


def lines_of_sum(terms: Values, axes: tuple[int, ...], turn: int) -> Values:
    """The terms of each of its results as one line. Of very many lines, each `turn` takes others."""
    moved = np.moveaxis(terms, axes, range(-len(axes), 0))
    count = math.prod(terms.shape[axis] for axis in axes)
    lines = moved.reshape(-1, count)
    stride = min(math.ceil(lines.size / SAMPLE), len(lines))
    return lines[turn % stride :: stride]


def lines_of_product(a: Values, b: Values, turn: int) -> Values:
    """The terms of some of its elements, among which each row of a and each column of b has a part."""
    rows, columns = np.atleast_2d(a), np.atleast_2d(b if b.ndim == 1 else b.swapaxes(-1, -2))
    batch = np.broadcast_shapes(rows.shape[:-2], columns.shape[:-2])
    pairs = (*batch, max(rows.shape[-2], columns.shape[-2]))
    stride = min(math.ceil(math.prod(pairs) * a.shape[-1] / SAMPLE), math.prod(pairs))
    *outer, inner = np.unravel_index(np.arange(turn % stride, math.prod(pairs), stride), pairs)
    rows, columns = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (rows, columns))
    return np.asarray(rows[*outer, inner % rows.shape[-2]] * columns[*outer, (inner + turn) % columns.shape[-2]])


@np.errstate(all="ignore")
def _drift(lines: Values, eps: float, stretch: float) -> float:
    sizes = np.abs(lines)
    magnitude = sizes.sum(axis=1, keepdims=True)
    # The accumulator's own grid shows terms with one fraction, such as integers plus a constant.
    steps = lines / (eps * 2.0 ** np.floor(np.log2(magnitude)))
    residue = np.abs((steps - np.rint(steps)).sum(axis=1))
    # A kernel may scale the terms first, so on a grid of another size only their likeness counts, not their residue.
    steps = lines / (eps * stretch * magnitude)
    counted = np.abs(steps) > _NEGLIGIBLE
    angles = ((steps - np.rint(steps)) * (2 * np.pi)).astype(np.float32)
    alike = np.hypot((np.cos(angles) * counted).sum(axis=1), (np.sin(angles) * counted).sum(axis=1))
    absorbed = (np.abs(steps) * ~counted).sum(axis=1)
    found = np.maximum(2 * residue, alike / 2 + 2 * absorbed)
    return float(found.max(initial=0, where=np.isfinite(found)))

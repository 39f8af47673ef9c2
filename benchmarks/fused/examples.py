"""Seeded example inputs, in NumPy so that both frameworks share them."""

from collections.abc import Mapping

import numpy as np


class Draw:
    """Makes tensors. `resized` replaces axis lengths, so that one recipe also gives neighbouring shapes."""

    def __init__(self, seed: int, resized: Mapping[int, int] | None = None) -> None:
        self._random = np.random.default_rng(seed)
        self._resized = resized or {}

    def _shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(self._resized.get(length, length) for length in shape)

    def normal(self, *shape: int, mean: float = 0.0, std: float = 1.0) -> np.ndarray:
        return self._random.normal(mean, std, self._shape(shape)).astype(np.float32)

    def uniform(self, *shape: int, low: float, high: float) -> np.ndarray:
        return self._random.uniform(low, high, self._shape(shape)).astype(np.float32)

    def weight(self, *shape: int) -> np.ndarray:
        """A matrix that keeps activations near unit size. Its last axis is the one summed over."""
        return self.normal(*shape, std=shape[-1] ** -0.5)

    def gain(self, *shape: int) -> np.ndarray:
        """A norm's weight after some training."""
        return self.normal(*shape, mean=1.0, std=0.2)

    def integers(self, *shape: int, below: int, low: int = 0, dtype: type = np.int64) -> np.ndarray:
        return self._random.integers(low, self._resized.get(below, below), self._shape(shape)).astype(dtype)

    def mask(self, *shape: int, true: float = 0.8) -> np.ndarray:
        return self._random.random(self._shape(shape)) < true

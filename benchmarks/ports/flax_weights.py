"""Load torch's weights into flax modules."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ports.checkpoint import Checkpoint, loaded


def dense(weights: Checkpoint, name: str) -> dict[str, np.ndarray]:
    return {"kernel": weights[f"{name}.weight"].T, "bias": weights[f"{name}.bias"]}


def norm(weights: Checkpoint, name: str) -> dict[str, np.ndarray]:
    return {"scale": weights[f"{name}.weight"], "bias": weights[f"{name}.bias"]}


def restored(converted: Mapping[str, Any], initial: Mapping[str, Any], dtype: str) -> dict[str, Any]:
    """Raises unless the two trees have the same names and shapes."""
    return jax.tree.map(lambda new, old: jnp.asarray(loaded(new, old), dtype), converted, initial)

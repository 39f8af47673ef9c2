"""The original's weights as NumPy, and the edits that stand for mistakes in converting them."""

import fnmatch
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ports.fault import Edit

Checkpoint = Mapping[str, np.ndarray]


def export(model: torch.nn.Module, edits: Mapping[str, Edit]) -> Checkpoint:
    weights = {key: value.float().numpy().copy() for key, value in model.state_dict().items()}
    for pattern, edit in edits.items():
        if not (keys := fnmatch.filter(weights, pattern)):
            raise KeyError(f"no weight matches {pattern}")
        weights.update({key: edit(weights[key]) for key in keys})
    return weights


def missed(weight: np.ndarray) -> np.ndarray:
    """NaN survives any conversion, and so tells `loaded` which values to leave alone."""
    return np.full_like(weight, np.nan)


def loaded(converted: np.ndarray, initial: Any) -> np.ndarray:
    if converted.shape != tuple(initial.shape):
        raise ValueError(f"a weight of shape {converted.shape} does not fit {initial.shape}")
    return np.where(np.isnan(converted), np.asarray(initial, np.float32), converted)


def reordered(*order: int) -> Edit:
    """Equal blocks of rows, such as gates, in another order."""
    return lambda weight: np.concatenate([np.split(weight, len(order))[block] for block in order])


def for_channels_last(weight: np.ndarray, channels: int) -> np.ndarray:
    """A linear weight that follows a flatten, with its columns from (C, H, W) to (H, W, C) order."""
    return weight.reshape(len(weight), channels, -1).swapaxes(1, 2).reshape(weight.shape)

"""Weights like those of a trained model, and padded text: a fresh norm's ones and zeros would hide mistakes."""

import numpy as np
import torch
from torch import nn

VOCABULARY, LENGTH = 120, 24


@torch.no_grad()
def randomise(model: nn.Module, gain: float, embedding: float = 0.05) -> nn.Module:
    """A matrix gets a deviation of gain / √fan_in."""
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if name.startswith("bias"):
                parameter.normal_(0, 0.1)
            elif parameter.ndim == 1:
                parameter.uniform_(0.6, 1.4)
            else:
                parameter.normal_(0, gain * parameter[0].numel() ** -0.5)
    # Last, since a tied head shares the table.
    for module in model.modules():
        if isinstance(module, nn.Embedding):
            module.weight.normal_(0, embedding)
    return model


def tokens(*lengths: int) -> np.ndarray:
    """A row for each length, padded on the right with token 0."""
    drawn = np.random.default_rng(0).integers(1, VOCABULARY, (len(lengths), LENGTH))
    return np.where(np.arange(LENGTH) < np.array(lengths)[:, None], drawn, 0)

"""The mathematics: each op's forward pass and pullback, on NumPy or CuPy arrays.

    y, pullback = reference.conv2d(x, weight, bias, stride=2)
    dx, dweight, dbias = pullback(dy)

Results are float64, or long double if an input is. Inputs are never changed. The pullback gives one gradient for each
tensor parameter, and None for an absent or integer one. Several outputs are a tuple, and so are their cotangents.
A tensor that is annotated `Added` has a place among the gradients only if it is given.
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from .definition import EXPORTS, Function

# Importing a module defines its ops, or registers its standard algorithms.
for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

globals().update(EXPORTS)
__all__ = sorted(EXPORTS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Function: ...

"""What may be asked of each op: declarations, strategies, value recipes and case ids."""

import importlib
import pkgutil

from .catalogue import FAMILIES, family_of

# Importing a family's modules declares its ops, in this order.
for _family in FAMILIES:
    for _module in pkgutil.iter_modules(__path__):
        if family_of(_module.name) == _family:
            importlib.import_module(f"{__name__}.{_module.name}")

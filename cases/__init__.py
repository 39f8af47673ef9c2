"""What may be asked of each op: declarations, strategies, value recipes and case ids."""

import importlib
import pkgutil

from layerdiff.cases import ops
from layerdiff.cases.declare.catalogue import FAMILIES, family_of

# Importing a family's modules declares its ops. The order must stay, since shards are dealt from it.
for _family in FAMILIES:
    for _module in pkgutil.iter_modules(ops.__path__):
        if family_of(_module.name) == _family:
            importlib.import_module(f"{ops.__name__}.{_module.name}")

"""What another package needs to write an adapter. See docs/adapters.md."""

from layerdiff.adapters.binding import binding, require, unbound
from layerdiff.adapters.drivers.functional import Backend

__all__ = ["Backend", "binding", "require", "unbound"]
